/* A service's part of the domain's memory. docs/architecture.md explains the protocol.
 *
 * A service is a name whose senders are its clients, and whose receivers are its servers. Its range
 * of the heap has a ring of `capacity` slots, for submissions, and then as many calls. Each handle
 * on it has a port. Any change here needs a new ACCEL_SHM_VERSION. */
#ifndef ACCEL_UAPI_CALLS_H
#define ACCEL_UAPI_CALLS_H

#include "uapi/layout.h"

/* A call's state is one word, so that every step is one CAS. It is 0 for a free call. Otherwise it
 * has a cell in its low bits, like a slot, and these fields above that. */
enum {
    ACCEL_SHM_CALL_CLIENT_SHIFT = 24, /* 16 bits: its port, or 0 once it has given up */
    ACCEL_SHM_CALL_SERVER_SHIFT = 40, /* 16 bits: its port; 0 in an answer that the daemon made */
    ACCEL_SHM_CALL_STATUS_SHIFT = 56, /* 4 bits: the answer's accel_status */
    ACCEL_SHM_CALL_PHASE_SHIFT = 60,  /* 3 bits */
};
#define ACCEL_SHM_CALL_LISTED (UINT64_C(1) << 63) /* its answer goes in the completion ring */

enum accel_shm_call_phase {
    ACCEL_SHM_CALL_FREE,
    ACCEL_SHM_CALL_CLAIMED,  /* the client is filling it in */
    ACCEL_SHM_CALL_QUEUED,   /* the cell has the argument */
    ACCEL_SHM_CALL_TAKEN,    /* the cell is empty */
    ACCEL_SHM_CALL_ANSWERED, /* the cell has the result, or a failure's text */
};

/* Only the client writes the fields after the state. */
struct accel_shm_call {
    alignas(128) accel_shm_slot state;
    _Atomic uint64_t position; /* the cursor of its slot in the submission ring */
    _Atomic uint64_t serial;   /* counts the claims */
    _Atomic uint64_t tag;
};

/* Where a channel's slot has a record, a slot of these rings has a ticket: a call's index plus 1.
 * A ticket is only a hint, and may outlive its call. */
enum { ACCEL_SHM_PORT_SLOTS = 208 };

/* Only a client uses its port's memory. Nothing is reset for the next one, since a server may still
 * be telling the last of an answer. */
struct accel_shm_port {
    struct accel_shm_bell bell;
    _Atomic uint32_t rescan;     /* some call may have ended with no ticket in the ring */
    _Atomic uint32_t generation; /* counts its FIFOs, which are numbered after the names' */
    struct accel_shm_hot_word cursor[ACCEL_SHM_SIDES];
    accel_shm_slot completions[ACCEL_SHM_PORT_SLOTS];
};

static_assert(sizeof(struct accel_shm_call) == 128, "layout changed");
static_assert(sizeof(struct accel_shm_port) == ACCEL_SHM_PORT_BYTES, "layout changed");

/* Where the calls start in a service's range. */
static inline uint64_t accel_shm_calls_offset(uint32_t capacity)
{
    uint64_t slots_per_call = sizeof(struct accel_shm_call) / sizeof(accel_shm_slot);
    return (capacity + slots_per_call - 1) / slots_per_call * sizeof(struct accel_shm_call);
}

#endif
