/* Context: this process's membership of a domain, which is a pool of memory with its names. */
#ifndef ACCEL_CONTEXT_H
#define ACCEL_CONTEXT_H

#include <accel/status.h>

ACCEL_BEGIN_DECLS

typedef struct accel_context accel_context;

/* Where the pages of host tensors go. */
typedef enum accel_placement {
    ACCEL_PLACEMENT_PREFERRED = 0,  /* on the device's NUMA node if possible, else anywhere */
    ACCEL_PLACEMENT_STRICT = 1,     /* on that node, or the allocation fails */
    ACCEL_PLACEMENT_INTERLEAVED = 2 /* 2 MiB on each of the daemon's nodes in turn, if possible */
} accel_placement;

/* Whether those pages may be swapped out. A daemon that can use /dev/accelmem pins what it locks,
 * so that they cannot move either. */
typedef enum accel_pinning {
    ACCEL_PINNING_TRY = 0,      /* locked in memory as far as the daemon's limit allows */
    ACCEL_PINNING_REQUIRED = 1, /* locked, or the allocation fails */
    ACCEL_PINNING_OFF = 2       /* never locked */
} accel_pinning;

/* Flags of accel_context_options. */
enum {
    /* Never start a daemon: for domains whose acceld runs on its own, as in another container. */
    ACCEL_CONTEXT_NO_AUTOSTART = 1
};

typedef struct accel_context_options {
    size_t size;
    uint64_t flags;            /* ACCEL_CONTEXT_* */
    accel_placement placement; /* for the tensors that this context allocates */
    accel_pinning pinning;     /* likewise */
    /* The most memory that the domain may reserve, in bytes. It takes effect in the process that
     * creates the domain; for later ones, a quota other than the domain's is an error. */
    uint64_t quota_bytes;
    /* "/job:J/replica:R/task:T", or some of those; see accel_context_address_space(). */
    const char *address_space;
} accel_context_options;

/* Joins the domain, starting its daemon if there is none. The caller closes the result.
 *
 * A name has 1 to 63 letters, digits, '_', '-' or '.', and starts with none of '-' and '.'. A named
 * domain lasts while it has members, queued tensors or assigned variables. NULL makes an anonymous
 * domain, which ends with its last member.
 *
 * The context has one background thread, with all signals blocked. So a process with an open
 * context ends by exit(), or by returning from main(), and not by the end of its last own thread.
 *
 * Errors: INVALID_ARGUMENT for a bad name or options; UNAVAILABLE if no daemon answers;
 * FAILED_PRECONDITION if the daemon is of another version or has another quota, or if a living
 * member has the task that the options name; PERMISSION_DENIED for another user's domain or an
 * unsafe runtime folder; NOT_FOUND for an anonymous domain that has ended. */
accel_context *accel_context_open(const char *domain, const accel_context_options *options);

/* Gives up the caller's handle. The process stays a member until its tensors, channels, variables
 * and tapes are gone too, and those keep working, though behind a lock. */
void accel_context_close(accel_context *context);

/* The domain's name, owned by the context. An anonymous domain has a random one that starts with
 * '@', which a child started by exec can pass to accel_context_open(). */
const char *accel_context_domain(const accel_context *context);

/* "/job:J/replica:R/task:T", unique among the domain's members. Owned by the context.
 *
 * Fields that the options leave unset are "/job:worker/replica:0/task:RANK" in a process with a
 * rank from torchrun, MPI or Slurm, and otherwise "/job:localhost/replica:0" with the lowest free
 * task. A fork's child gets that default, and so does a process whose rank is taken already, as it
 * is for one that has inherited its parent's environment. A member that is dying is waited for. */
const char *accel_context_address_space(const accel_context *context);

/* A whole domain's usage. */
typedef struct accel_domain_stats {
    size_t size; /* the caller sets this */
    uint64_t members;
    uint64_t tensors;        /* live storages and variants, in all members and queues */
    uint64_t bytes_used;     /* the blocks that those occupy */
    uint64_t bytes_reserved; /* segments taken from the system, used or not */
    uint64_t bytes_locked;   /* of those, locked in memory */
    uint64_t bytes_huge;     /* of those, on huge pages */
    uint64_t bytes_control;  /* bookkeeping outside the segments */
    uint64_t channels;
    uint64_t variables;
    uint64_t daemon_pid;  /* in the daemon's own pid namespace */
    uint64_t quota_bytes; /* 0 if there is none */
    /* As bytes_used and bytes_reserved, for all GPUs together. The others are the host's alone. */
    uint64_t gpu_bytes_used;
    uint64_t gpu_bytes_reserved;
    uint64_t bytes_pinned; /* of bytes_locked, pinned by the kernel module */
    uint64_t exports;      /* dma-bufs that have not been released */
} accel_domain_stats;

/* Asks the daemon for the whole domain's usage, and fills in as much of *stats as its size field
 * covers. Takes time linear in the number of tensors. It first empties this context's cache of up
 * to 32 scalars (see accel_scalar()); those of other members are counted. */
accel_status accel_context_stats(accel_context *context, accel_domain_stats *stats);

ACCEL_END_DECLS

#endif
