/* A context, as the later layers see it. */
#ifndef ACCEL_DOMAIN_CONTEXT_H
#define ACCEL_DOMAIN_CONTEXT_H

#include <accel/device.h>

#include "base/device_name.h"
#include "base/thread.h"
#include "domain/constants.h"
#include "domain/deferred.h"
#include "domain/link.h"
#include "shm/record.h"

struct accel_device {
    accel_context *context;
    uint32_t pool;      /* its GPU, or its node with the context's placement and pinning */
    bool is_padded;     /* and so the start of a struct padded_device, and in no array */
    bool is_plain_node; /* neither that nor a GPU, in one test */
    /* Stored with release once the GPU is open and named; pairs with device_gpu(). */
    _Atomic(struct gpu *) gpu;
    /* NULL until it is needed. Its release store pairs with stream_find_current(). */
    _Atomic(struct accel_stream *) default_stream;
    _Atomic(struct accel_stream *) side_stream; /* likewise, with stream_on_the_side() */
    char name[44];                              /* see device_name() */
    char uuid[44];
};

/* One of the member's cells, with a count of the handles in this process that stand on it. So
 * sharing a tensor within a process touches no shared memory. */
struct hold {
    /* The acq_rel decrement pairs with itself, and with the acquire load of a sole handle. */
    _Atomic uint32_t handles;
    _Atomic uint32_t writers; /* see hold_was_lent() */
    uint32_t record;          /* what the cell names */
    /* The point of a stream's latest read, or 0, as it is in a free hold. Whoever stores it has a
     * handle, so the count orders that before the release. */
    _Atomic uint64_t last_read;
    accel_shm_cell *cell;
    struct hold *next_free;
};

struct hold_page {
    struct hold_page *next;
    accel_shm_cell *child_cells; /* during a fork */
    struct hold holds[ACCEL_SHM_PAGE_CELLS];
};

/* What one thread needs in order to change references; see domain/seat.h. */
struct seat {
    atomic_bool busy;
    int64_t free_count;
    struct hold *free_holds;
    int64_t charge;        /* the holds given to this seat, and other uses begun less ended on it */
    const void *next_slot; /* see seat_expect_send() */
    unsigned prefetches_left;
    unsigned replies_awaited; /* wraps */
    struct actor actor;
};

struct accel_context {
    struct region region;
    atomic_bool diverted;   /* every thread must take the shared seat */
    char *orphaned_because; /* in a child that could not become a member; else NULL */
    size_t device_count;    /* of nodes; a device for each GPU that the domain could have follows */
    accel_device *devices;
    uint16_t device_of_node[2 * ACCEL_SHM_POOL_GPU];
    /* NULL until a GPU is used. The exchange that sets it pairs with the acquire loads. */
    _Atomic(struct gpu_memory *) gpu_memory;
    _Atomic(struct accel_stream *) streams; /* see domain/streams.h */
    /* By thread number. Each is set under the lock, by its own thread. */
    struct seat *seats[THREAD_NUMBERS];

    pthread_mutex_t lock; /* guards the fields below; never held during a call to the daemon */
    struct seat shared_seat;
    struct hold_page *hold_pages;
    struct accel_shm_intents *spare_stacks;
    uint32_t spare_stack_count;
    bool is_dormant; /* as in accel_shm_member */
    bool closed;     /* and then the shared seat has every use */
    struct constant constants[CONSTANT_SLOTS];

    _Atomic uint32_t
        last_handle; /* numbers the open names; relaxed, since only uniqueness counts */
    struct accel_shm_address_space space;
    struct name_text address_space; /* the same, as text */
    struct membership child;        /* during a fork */
    accel_context *next;            /* in the process's list */
    /* The newest, or NULL. The CAS that adds one pairs with the acquire loads of readers. */
    _Atomic(struct padded_device *) padded_devices;
    struct link link;
    struct deferred deferred;
};

/* Whatever points at a context keeps it, past accel_context_close(), with this pair. */
void context_retain(accel_context *context);
void context_drop(accel_context *context);

/* Ends the membership, once the context is closed and has no uses. */
void context_destroy(accel_context *context);

/* Takes up the membership in context->link, as a new context or a fork's child. */
void context_begin_membership(accel_context *context);

COLD accel_status context_fail_orphaned(const accel_context *context);

/* Must succeed before any access to the domain's memory. */
static inline accel_status context_check(const accel_context *context)
{
    return likely(!context->orphaned_because) ? ACCEL_OK : context_fail_orphaned(context);
}

/* link_call(), after which whatever the reply refers to is accessible. */
accel_status context_call(accel_context *context, struct wire_call *call);

/* Creates the devices, whose pools have the ACCEL_SHM_POOL_* bits in `policy`. */
accel_status devices_create(accel_context *context, uint32_t policy);

/* The calling thread's node, whatever its device scope says. */
const accel_device *device_here(const accel_context *context);

/* The device "CPU:N", and the one with any local name. NULL on failure. */
const accel_device *device_of_node_number(const accel_context *context, unsigned long node);
const accel_device *device_find_local(accel_context *context, const char *name);

/* The device that a block of this bucket is on. Control blocks count as being on the first. */
static inline const accel_device *device_of_bucket(const accel_context *context, uint32_t bucket)
{
    return &context->devices[context->device_of_node[bucket % (2 * ACCEL_SHM_POOL_GPU)]];
}

static inline bool device_is_gpu(const accel_device *device)
{
    return device->pool & ACCEL_SHM_POOL_GPU;
}

/* For a GPU this loads the driver, if it can, to learn the ordinal. It keeps the last error. */
const char *device_name(const accel_device *device);

/* A GPU's nearest node, or the node itself. NULL on failure. */
const accel_device *device_nearest(const accel_device *device);

#endif
