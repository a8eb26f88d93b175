/* Who has which name open, and so when a channel's side has gone. */
#ifndef ACCELD_ENDPOINTS_H
#define ACCELD_ENDPOINTS_H

#include "daemon/acceld/members.h"
#include "daemon/acceld/names.h"

struct endpoint {
    uint32_t member;
    uint32_t handle;
    uint32_t roles;
    struct name *name;
    uint32_t port; /* on a service; else 0 */
};

struct endpoints {
    struct names *names;
    struct ids ids;
    struct endpoint *table;
    void *by_handle; /* a tsearch tree */
};

/* Takes over the endpoints that the store lists, and deletes the names that are left with no use.
 */
accel_status endpoints_open(struct endpoints *endpoints, struct names *names,
                            const struct members *members);
void endpoints_close(struct endpoints *endpoints);

/* The member's endpoint of that number, or NULL. */
struct endpoint *endpoints_find(const struct endpoints *endpoints, uint32_t member,
                                uint32_t handle);

/* Adds an endpoint whose member and handle are not yet in use, and gives it a port if it needs one.
 */
accel_status endpoints_add(struct endpoints *endpoints, struct endpoint endpoint);

/* `how` is CLOSED or PEER_DIED, which the other side sees if this was its last peer. */
void endpoints_remove(struct endpoints *endpoints, struct endpoint *endpoint, accel_status how);
void endpoints_remove_member(struct endpoints *endpoints, uint32_t member, accel_status how);

/* Opens for a fork's child all that its parent has open. Parent 0 means no fork. */
accel_status endpoints_inherit(struct endpoints *endpoints, uint32_t parent, uint32_t child);

#endif
