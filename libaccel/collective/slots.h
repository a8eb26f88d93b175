/* A group's slots. Only one rank may change a slot at a time; round.c says which. */
#ifndef ACCEL_COLLECTIVE_SLOTS_H
#define ACCEL_COLLECTIVE_SLOTS_H

#include "collective/group.h"

static inline accel_shm_slot *result_slot(const accel_group *group)
{
    return &group->slots[ACCEL_SHM_GROUP_RESULT];
}

static inline accel_shm_slot *offer_slot(const accel_group *group, int local_rank)
{
    return &group->slots[ACCEL_SHM_GROUP_OFFERS + local_rank];
}

accel_status slot_put(const accel_group *group, accel_shm_slot *slot, const accel_tensor *value);

/* For these, the caller has synced its region since the slot was filled. */

void slot_clear(const accel_group *group, accel_shm_slot *slot);

/* A new handle on what a full slot holds. */
accel_tensor *slot_get(const accel_group *group, const accel_shm_slot *slot);

/* A list of this domain's offers. */
accel_tensor *slots_list_offers(const accel_group *group);

/* Without a handle: the first element of the dense tensor in a slot, or of an item of its list. */
char *slot_data(const accel_group *group, const accel_shm_slot *slot, size_t item);

#endif
