#include "shm/call.h"

bool call_swap_in(struct actor *actor, struct accel_shm_call *call, uint64_t seen, uint64_t next,
                  uint32_t index, accel_shm_cell *from)
{
    intent_announce(actor, 0, index);
    if (from)
        cell_store(from, 0);
    else
        record_increment(actor, index);
    bool swapped = call_swap(call, seen, next + index);
    if (unlikely(!swapped) && from)
        cell_store(from, index);
    else if (unlikely(!swapped))
        record_decrement(actor, 0, index);
    intent_retract(actor, 0);
    return swapped;
}

bool call_swap_out(struct actor *actor, struct accel_shm_call *call, uint64_t seen, uint64_t next,
                   accel_shm_cell *into)
{
    uint32_t index = slot_record(seen);
    intent_announce(actor, 0, index);
    bool swapped = call_swap(call, seen, next);
    if (swapped && into)
        cell_store(into, index);
    else if (swapped)
        record_decrement(actor, 0, index);
    intent_retract(actor, 0);
    return swapped;
}

bool call_abandon(struct actor *actor, struct accel_shm_call *call, uint64_t seen)
{
    if (call_phase(seen) == ACCEL_SHM_CALL_TAKEN)
        return call_swap(call, seen, call_advanced(0, ACCEL_SHM_CALL_TAKEN, call_server(seen)));
    uint32_t index = slot_record(seen);
    return index && record_exists(actor->region, index) ? call_swap_out(actor, call, seen, 0, NULL)
                                                        : call_swap(call, seen, 0);
}
