/* A group's part of the shared memory. Its name's range of the heap starts with slots, which are
 * counted as a ring's are: the result, and then each rank's offer. An accel_shm_group follows.
 *
 * Any change here needs a new ACCEL_SHM_VERSION. */
#ifndef ACCEL_UAPI_GROUP_H
#define ACCEL_UAPI_GROUP_H

#include "uapi/layout.h"

enum {
    ACCEL_SHM_GROUP_MAX_RANKS = 1 << 12,
    ACCEL_SHM_GROUP_RESULT = 0,
    ACCEL_SHM_GROUP_OFFERS = 1,
    /* To open a group is to ask for a receiver's role, with the rank above it, and for a capacity
     * of its slots. */
    ACCEL_SHM_GROUP_RANK_SHIFT = 8,
    /* An ending is a status, with the rank that caused it above. */
    ACCEL_SHM_ENDING_STATUS_MASK = 0x7f,
    ACCEL_SHM_ENDING_ALL_HOSTS = 0x80, /* the rank counts the members on every host */
    ACCEL_SHM_GROUP_CAUSE_BYTES = 400,
};

enum accel_shm_collective {
    ACCEL_SHM_BARRIER = 1,
    ACCEL_SHM_BROADCAST,
    ACCEL_SHM_ALL_REDUCE,
    ACCEL_SHM_ALL_GATHER
};

/* What a rank asks for. The fields after the fingerprint are only for messages. */
struct accel_shm_request {
    uint32_t status;      /* not ACCEL_OK if the rank could not make its offer */
    uint16_t collective;  /* accel_shm_collective */
    uint16_t dtype;       /* of what is to be reduced */
    int64_t argument;     /* the root, or the accel_reduction */
    uint64_t fingerprint; /* of the structure, dtypes and shapes to be reduced */
    uint32_t leaves;
    uint32_t ndim;
    int64_t shape[ACCEL_SHM_MAX_RANK];
};

struct accel_shm_rank {
    alignas(64) struct accel_shm_request request; /* written before the rank arrives */
    _Atomic uint32_t member;                      /* 0 until it joins; only the daemon writes it */
};

/* libaccel/collective/round.c explains the counters. */
struct accel_shm_group {
    _Atomic uint32_t ending; /* 0, or why no call can finish any more; the first stays */
    alignas(128) _Atomic uint64_t arrivals;
    alignas(128) _Atomic uint64_t chunks_claimed;
    _Atomic uint64_t chunks_done;
    alignas(128) _Atomic uint64_t phase;
    _Atomic uint64_t takers;
    uint32_t status; /* of the call that has finished */
    char cause[ACCEL_SHM_GROUP_CAUSE_BYTES];
    struct accel_shm_rank ranks[];
};

static_assert(sizeof(struct accel_shm_rank) == 192, "layout changed");
static_assert(sizeof(struct accel_shm_group) == 896, "layout changed");

/* Where the accel_shm_group starts in the range, and where the range's use ends. */
static inline uint64_t accel_shm_group_offset(uint32_t slots)
{
    const uint64_t alignment = alignof(struct accel_shm_group);
    return (slots * sizeof(accel_shm_slot) + alignment - 1) / alignment * alignment;
}

static inline uint64_t accel_shm_group_bytes(uint32_t slots)
{
    return accel_shm_group_offset(slots) + sizeof(struct accel_shm_group) +
           slots * sizeof(struct accel_shm_rank);
}

#endif
