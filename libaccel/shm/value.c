#include "shm/value.h"

bool value_read(struct actor *actor, const accel_shm_slot *slot, uint64_t seen,
                accel_shm_cell *into)
{
    uint32_t index = slot_record(seen);
    bool counted = value_count(actor, record_at(actor->region, index), index);
    bool is_current = counted && atomic_load(slot) == seen;
    if (likely(is_current))
        cell_store(into, index);
    else if (counted)
        record_decrement(actor, 0, index); /* by now any tensor at all, and this may be its end */
    intent_retract(actor, 0);
    return is_current;
}

/* Swaps the slot's word, and gives up the reference that it held. */
static bool exchange(struct actor *actor, accel_shm_slot *slot, uint64_t seen, uint64_t next)
{
    uint32_t old = slot_record(seen);
    if (!record_exists(actor->region, old))
        return atomic_compare_exchange_strong(slot, &seen, next);
    intent_announce(actor, 1, old);
    bool exchanged = atomic_compare_exchange_strong(slot, &seen, next);
    if (exchanged)
        record_decrement(actor, 1, old);
    intent_retract(actor, 1);
    return exchanged;
}

bool value_replace(struct actor *actor, accel_shm_slot *slot, uint64_t seen, uint64_t next)
{
    uint32_t index = slot_record(next);
    intent_announce(actor, 0, index);
    record_increment(actor, index);
    bool written = exchange(actor, slot, seen, next);
    if (!written)
        record_decrement(actor, 0, index);
    intent_retract(actor, 0);
    return written;
}

bool value_clear(struct actor *actor, accel_shm_slot *slot, uint64_t seen)
{
    return exchange(actor, slot, seen, value_successor(seen, 0));
}
