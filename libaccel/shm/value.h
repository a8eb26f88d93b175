/* A variable's value: one slot of (version, record), which readers and writers share without
 * waiting. A writer's seq_cst CAS pairs with readers' loads, and with the arming of a bell. */
#ifndef ACCEL_SHM_VALUE_H
#define ACCEL_SHM_VALUE_H

#include "shm/record.h"

static inline uint64_t value_version(uint64_t slot)
{
    return slot / ACCEL_SHM_SLOT_STEP;
}

/* The word that follows `seen`, for that record or none. */
static inline uint64_t value_successor(uint64_t seen, uint32_t index)
{
    return (value_version(seen) + 1) * ACCEL_SHM_SLOT_STEP + index;
}

/* Takes a count on a record that a slot has named, and leaves it announced at level 0 either way.
 * A count of zero belongs to a record that is free or being torn down, and must stay zero. The
 * record may be any tensor by now, unless the slot is unchanged afterwards. */
static ALWAYS_INLINE bool value_count(struct actor *actor, struct accel_shm_record *record,
                                      uint32_t index)
{
    intent_announce_for_cas(actor, index);
    uint64_t state = atomic_load(&record->state);
    while (likely(state & ACCEL_SHM_COUNT_MASK))
        if (likely(atomic_compare_exchange_weak(&record->state, &state,
                                                (state + 1) & ~ACCEL_SHM_MARK)))
            return true;
    return false;
}

/* Takes a reference to the record of `seen`, a word that was loaded from the slot and is not empty,
 * into an empty cell. False if the slot has changed since. The caller has synced its region. */
bool value_read(struct actor *actor, const accel_shm_slot *slot, uint64_t seen,
                accel_shm_cell *into);

/* If the slot still holds `seen`, makes it `next`: any version, and a new reference to a record
 * that the caller holds. The caller has synced its region. */
bool value_replace(struct actor *actor, accel_shm_slot *slot, uint64_t seen, uint64_t next);

/* The same with the version that follows. */
static inline bool value_write(struct actor *actor, accel_shm_slot *slot, uint64_t seen,
                               uint32_t index)
{
    return value_replace(actor, slot, seen, value_successor(seen, index));
}

/* If the slot still holds `seen`, makes its next version empty. The caller has synced its region.
 */
bool value_clear(struct actor *actor, accel_shm_slot *slot, uint64_t seen);

#endif
