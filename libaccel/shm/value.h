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
