/* What members and accelctl say to the daemon: on a SOCK_SEQPACKET socket, one request and then one
 * reply, each of a fixed size, with unused bytes zero.
 *
 * A member that loses its daemon repeats its request to the next one, so each must be safe to
 * repeat. Any change here needs a new ACCEL_MSG_VERSION. */
#ifndef ACCEL_UAPI_MESSAGE_H
#define ACCEL_UAPI_MESSAGE_H

#include "uapi/layout.h"

#define ACCEL_MSG_MAGIC 0x6c636361U /* "accl" */
#define ACCEL_MSG_VERSION 1
#define ACCEL_MSG_DEFAULT_JOB "localhost"

/* Starts every message of every version, so that a mismatch can always be explained. */
struct accel_msg_preamble {
    uint32_t magic;
    uint16_t message_version;
    uint16_t layout_version;
};

#define ACCEL_MSG_PREAMBLE                                                                         \
    ((struct accel_msg_preamble){ACCEL_MSG_MAGIC, ACCEL_MSG_VERSION, ACCEL_SHM_VERSION})

enum accel_msg_type {
    /* These two make the connection a member's. */
    ACCEL_MSG_JOIN = 1, /* join -> joined, with the memory and the presence lock attached */
    ACCEL_MSG_RESUME,   /* resume, with the memory attached */
    /* For members. */
    ACCEL_MSG_LEAVE,   /* no reply: the daemon hangs up when it is done, or by exiting */
    ACCEL_MSG_PAGE,    /* page -> index */
    ACCEL_MSG_GROW,    /* memory: carve more blocks of that bucket and size */
    ACCEL_MSG_RESERVE, /* memory: add a segment to that pool -> range */
    ACCEL_MSG_OPEN,    /* open -> opened */
    ACCEL_MSG_CLOSE,   /* open.handle */
    ACCEL_MSG_FIFO,    /* open.handle: make that channel's FIFOs */
    ACCEL_MSG_RING,    /* open.handle: ring its bells, for a member that cannot */
    ACCEL_MSG_GPU,     /* gpu -> index: its number in the domain */
    ACCEL_MSG_FETCH,   /* window -> range, with that GPU segment attached */
    ACCEL_MSG_RESTORE, /* window, with the GPU segment attached: for a daemon that has taken over */
    ACCEL_MSG_RECALL,  /* memory.bucket: give back that GPU's idle segments */
    ACCEL_MSG_UNRESERVE,  /* window: stop keeping that GPU segment */
    ACCEL_MSG_QUARANTINE, /* record: never use its block again */
    ACCEL_MSG_TIMELINE,   /* -> index: one for a stream, until the member ends */
    ACCEL_MSG_EXPORT,     /* export -> a dma-buf and the eventfd of its release, attached */
    ACCEL_MSG_COLLECT,    /* let go of what released dma-bufs held, before replying */
    /* For anyone. */
    ACCEL_MSG_STATS,  /* -> stats */
    ACCEL_MSG_LIST,   /* list -> entry, or NOT_FOUND after the last */
    ACCEL_MSG_CHECK,  /* -> check */
    ACCEL_MSG_REMOVE, /* open.name */
    ACCEL_MSG_STOP,
    ACCEL_MSG_OBSERVE, /* -> stats, with the memory attached, though the caller is no member */
    ACCEL_MSG_TYPES
};

struct accel_msg_join {
    uint64_t quota_bytes;
    uint64_t parent_domain; /* for a fork: the domain's id */
    uint32_t parent;        /* for a fork: the member whose open names to copy; else 0 */
    /* If another member has the address space that is wanted, the default will do. */
    uint32_t is_flexible;
    /* An empty job asks for the default, and a negative task for the lowest that is free. */
    struct accel_shm_address_space wanted;
};

struct accel_msg_resume {
    uint32_t member;
    uint32_t reserved;
};

struct accel_msg_page {
    uint32_t use; /* ACCEL_SHM_OWNER_CELLS or ACCEL_SHM_OWNER_INTENTS */
    uint32_t reserved;
};

/* The daemon cannot make a GPU segment. Where it needs one, it replies with `shortage`, and the
 * member asks again with one attached. */
struct accel_msg_memory {
    uint64_t bytes;
    uint32_t bucket; /* without its size class */
    uint32_t reserved;
    uint64_t attached_bytes; /* whole huge pages, or 0 */
};

struct accel_msg_open {
    uint32_t handle;
    uint32_t kind;  /* accel_shm_name_kind */
    uint32_t roles; /* a bit for each accel_shm_side */
    union {
        uint32_t capacity;
        uint32_t pool; /* for a replica of the variable, which is open already */
    };
    uint32_t overflow; /* accel_overflow */
    uint32_t reset;
    char name[ACCEL_SHM_NAME_BYTES];
};

/* Whole pages of a block that the member holds. */
struct accel_msg_export {
    uint32_t record;
    uint32_t is_writable;
    uint64_t offset; /* in the block */
    uint64_t bytes;
};

struct accel_msg_list {
    uint32_t from; /* the lowest index that is wanted */
    uint32_t reserved;
};

struct accel_msg_request {
    struct accel_msg_preamble preamble;
    uint32_t type;
    uint32_t reserved;
    union {
        struct accel_msg_open open; /* the largest is first, so that an initialiser zeroes all */
        struct accel_msg_join join;
        struct accel_msg_resume resume;
        struct accel_msg_page page;
        struct accel_msg_memory memory;
        struct accel_msg_list list;
        struct accel_msg_export export;
        struct accel_shm_uuid gpu;
        uint32_t window;
        uint32_t record;
    };
};

struct accel_msg_joined {
    uint32_t member;
    uint32_t intent_page;
};

struct accel_msg_opened {
    uint32_t name;
    uint32_t port; /* on a service; else 0 */
};

struct accel_msg_range {
    uint64_t offset; /* in the heap */
    uint64_t bytes;
    uint32_t segment;
    uint32_t reserved;
    uint64_t shortage; /* the best size for the GPU segment that the request needs first, or 0 */
};

struct accel_msg_stats {
    uint64_t members;
    uint64_t tensors;
    uint64_t bytes_used;
    uint64_t bytes_reserved;
    uint64_t bytes_locked;
    uint64_t bytes_huge;
    uint64_t bytes_control;
    uint64_t channels;
    uint64_t variables;
    uint64_t daemon_pid;
    uint64_t quota_bytes;
    uint64_t gpu_bytes_used;
    uint64_t gpu_bytes_reserved;
    uint64_t bytes_pinned;
    uint64_t exports;
};

/* One name; its text is the reply's. */
struct accel_msg_entry {
    uint32_t index;
    uint32_t kind;
    uint32_t open[ACCEL_SHM_SIDES];
    uint32_t capacity;
    uint32_t length; /* queued tensors, unfinished calls, or 1 for an assigned variable */
    uint64_t version;
    uint64_t dropped;
    uint64_t sent;
    uint64_t received; /* or dropped */
    /* Such a channel has its slowest subscriber's length, and counts what all have received. */
    uint32_t is_broadcast;
    uint32_t member; /* in a subscription */
};

struct accel_msg_check {
    uint64_t matched;
    uint64_t too_high;
    uint64_t too_low; /* free records that a cell names are among these */
    uint64_t busy;    /* in use throughout, and so not judged */
};

struct accel_msg_reply {
    struct accel_msg_preamble preamble;
    uint32_t status; /* accel_status; INTERRUPTED means "not ready, ask again" */
    uint32_t reserved;
    char text[400]; /* the cause of a failure */
    union {
        struct accel_msg_stats stats; /* the largest, as above */
        struct accel_msg_joined joined;
        uint32_t index;
        struct accel_msg_opened opened;
        struct accel_msg_range range;
        struct accel_msg_entry entry;
        struct accel_msg_check check;
    };
};

static_assert(sizeof(struct accel_msg_preamble) == 8, "the preamble must never change");
static_assert(sizeof(struct accel_msg_request) == 296, "messages changed");
static_assert(sizeof(struct accel_msg_reply) == 536, "messages changed");

#endif
