/* Groups: who may take a rank, and when one has ended. The ranks do all else among themselves. */
#ifndef ACCELD_GROUPS_H
#define ACCELD_GROUPS_H

#include "daemon/acceld/names.h"
#include "uapi/group.h"

/* For a name of that kind. Any member may have written anything there. */
static inline struct accel_shm_group *group_of(const struct name *name)
{
    return (void *)((char *)name->ring.slots + accel_shm_group_offset(name->ring.capacity));
}

/* Checks the roles and the capacity. */
accel_status group_check_request(const struct accel_msg_open *request);

/* For such a request: whether it is for a new group of the same name. */
bool group_gives_way(const struct name *name, const struct accel_msg_open *request);

/* Otherwise: whether it may join this one. */
accel_status group_check_room(const struct store *store, const struct name *name,
                              const struct accel_msg_open *request);

/* Each is safe to repeat, and to call with any roles. `how` is CLOSED or PEER_DIED. */
void group_note_arrival(const struct name *name, uint32_t roles, uint32_t member);
void group_note_departure(const struct name *name, uint32_t roles, accel_status how);

/* Releases what its slots hold, once nobody has it open. */
void group_empty(struct actor *actor, const struct name *name);

#endif
