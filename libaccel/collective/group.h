/* A group handle and its call, shared by the files of this layer. Errors are set, not reported. */
#ifndef ACCEL_COLLECTIVE_GROUP_H
#define ACCEL_COLLECTIVE_GROUP_H

#include <accel/group.h>

#include "collective/layout.h"
#include "domain/endpoint.h"
#include "shm/bell.h"
#include "uapi/group.h"
#include "variable/leaves.h"

/* Ranks wait for a phase on the first, and the finisher waits for the ranks on the second. */
enum { RANKS_BELL = ACCEL_SHM_RECEIVERS, FINISHER_BELL = ACCEL_SHM_SENDERS };

/* What a call does next. */
enum step {
    STEP_NONE,
    STEP_AWAIT_WORK, /* these two are for all but the finisher */
    STEP_AWAIT_RESULT,
    STEP_AWAIT_RANKS,
    STEP_AWAIT_CHUNKS,
    STEP_EXCHANGE
};

/* All zero between calls, apart from the memory of `leaves` and `layout`. */
struct collective {
    enum step step;
    struct accel_shm_request request;
    struct error_trap *refusal; /* why this rank made no offer, if there was memory to keep that */
    /* For an all-reduce: the input, its dense items, and their places in a block. */
    accel_tensor *value;
    struct leaves leaves;
    struct layout layout;
    accel_tensor *block; /* the finisher's: what this host's ranks make together */
};

struct accel_group {
    struct endpoint endpoint;
    accel_shm_slot *slots;
    struct accel_shm_group *shared;
    int rank, size, local_rank, local_size;
    struct hosts *hosts; /* NULL unless there are several */
    uint64_t calls;      /* begun so far */
    unsigned forks;      /* that this process had been through when it joined */
    atomic_flag is_busy; /* its acquire and release pass the handle between threads */
    struct waiter waiter;
    struct collective call;
    struct short_text label;
};

static inline accel_context *group_context(const accel_group *group)
{
    return group->endpoint.context;
}

static inline void group_ring(const accel_group *group, int bell)
{
    bell_ring(&group->endpoint.name->bell[bell]);
}

/* For a group of `local_size` ranks in this domain, and so far no others. NULL on failure. */
accel_group *group_open(accel_context *context, const char *name, int local_rank, int local_size);

accel_status group_check_rank(int rank, int size, int most);
accel_status group_check_owner(const accel_group *group);

/* The rank, among all hosts', of one in this domain. */
int group_rank_of(const accel_group *group, int local_rank);

/* Whether no call can finish any more. The load pairs with the daemon's CAS and with group_end(),
 * which follow all that the departed rank did. */
static inline bool group_has_ended(const accel_group *group)
{
    return atomic_load(&group->shared->ending) != 0 || link_is_stopped(&group_context(group)->link);
}

/* Sets the error for that. */
COLD accel_status group_fail_ended(const accel_group *group);

/* An ending, as in uapi/group.h, that means the same on every host. */
uint32_t group_ending_by(int rank, accel_status status);

/* Ends it in this domain, unless it has ended, and returns the ending that counts, in that form. */
uint32_t group_end(const accel_group *group, uint32_t ending);

/* Lets go of all that the call holds. */
void collective_clear(struct collective *call);

#endif
