/* One channel, variable, group or service, as the daemon knows it. */
#ifndef ACCELD_NAME_H
#define ACCELD_NAME_H

#include "daemon/acceld/broadcasts.h"
#include "daemon/acceld/heap.h"
#include "daemon/acceld/ports.h"
#include "shm/ring.h"

struct name {
    char text[ACCEL_SHM_NAME_BYTES]; /* first, so that a name is its own search key */
    uint32_t index;
    enum accel_shm_name_kind kind;
    uint32_t handles;
    uint32_t open[ACCEL_SHM_SIDES];
    uint32_t replica_pool; /* these two are as in `shared` */
    uint32_t original;
    bool drops_oldest;
    bool has_fifos;
    struct heap_range ring_range;
    struct ring ring;         /* a service's has tickets, not references */
    struct port_list clients; /* of a service */
    struct roster roster;     /* of a broadcast channel, or a subscription */
    struct accel_shm_name *shared;
};

/* What a message calls that kind, or NULL for what is no kind. */
const char *name_noun(uint32_t kind);

uint32_t name_most_capacity(enum accel_shm_name_kind kind);

/* Whether it has slots in the heap, and the size of their range. */
bool name_has_ring(const struct name *name);
uint64_t name_ring_bytes(const struct name *name);

/* A channel's queued tensors, 1 for an assigned variable, and otherwise 0. */
uint32_t name_length(const struct name *name);

/* Gives it a text that no request can have: for a subscription, and for a superseded group, which
 * stays until it is closed. */
void name_hide(struct name *name);
bool name_is_hidden(const struct name *name);

/* A replica has such a text too, by which its readers find it. */
void name_make_replica(struct name *name, uint32_t original, uint32_t pool);

#endif
