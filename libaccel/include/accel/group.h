/* Group: a fixed number of members, each with a rank, that make collective calls.
 *
 * Every rank makes the same calls in the same order, and each call waits for them all. If they
 * differ, or one has a bad argument, the call fails on every rank, and the group goes on. The ranks
 * in one domain share one result, so writing to it copies it first. No tape records these calls.
 *
 * Once a rank has closed the group or died, it has ended: calls that have not finished fail with
 * CLOSED or PEER_DIED, or with UNAVAILABLE once the domain is stopped.
 *
 * A call that fails with TIMED_OUT or INTERRUPTED is still under way, and the others may be waiting
 * for this rank. Go on with accel_group_wait(), or close the group.
 *
 * A handle takes one call at a time, and none in a fork's child, which should only close it. Both
 * are FAILED_PRECONDITION. */
#ifndef ACCEL_GROUP_H
#define ACCEL_GROUP_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_group accel_group;

enum { ACCEL_GROUP_MAX_SIZE = 1 << 12 }; /* in one domain */

/* How accel_group_all_reduce() combines elements. */
typedef enum accel_reduction {
    ACCEL_REDUCE_SUM = 1,
    ACCEL_REDUCE_MEAN = 2, /* not for integers */
    ACCEL_REDUCE_MIN = 3,  /* these two give NaN if any rank has NaN */
    ACCEL_REDUCE_MAX = 4,
    ACCEL_REDUCE_PRODUCT = 5
} accel_reduction;

/* Joins the group as one of the ranks 0 to size - 1, without waiting for the others. The caller
 * closes the result. Names are as for channels. If the group of that name has ended and has had
 * this rank, a new one takes the name, even while the old one is open elsewhere.
 *
 * Errors: INVALID_ARGUMENT for a bad name, rank or size; FAILED_PRECONDITION if the rank is taken,
 * the group has another size, or the name is no group's. */
accel_group *accel_group_open(accel_context *context, const char *name, int rank, int size);

/* Frees the handle, and ends the group. Calls that this rank has finished still succeed on the
 * others. */
void accel_group_close(accel_group *group);

/* This member's rank and the number of ranks; the same within its own domain; and the number of
 * domains that the group spans (see <accel/mpi.h>). Each is -1 on failure. */
int accel_group_rank(const accel_group *group);
int accel_group_size(const accel_group *group);
int accel_group_local_rank(const accel_group *group);
int accel_group_local_size(const accel_group *group);
int accel_group_host_count(const accel_group *group);

/* Returns once every rank has called it. */
accel_status accel_group_barrier(accel_group *group, int64_t timeout_ns);

/* A new handle on the root's value, dense or variant. Other ranks' `value` is ignored, and may be
 * NULL. Nothing is copied within the root's domain; in others it arrives in host memory.
 *
 * Errors: INVALID_ARGUMENT for a root that is no rank, or a value of another domain. */
accel_tensor *accel_group_broadcast(accel_group *group, accel_tensor *value, int root,
                                    int64_t timeout_ns);

/* Combines the ranks' values, element by element. A value is dense, or a variant whose dense items
 * are each combined, with any strides and on any device. Every rank gets the same bits, on a GPU
 * where its own input was. They depend only on the inputs and on which ranks share a domain. Half
 * precision is combined in float32 and rounded once, and integers wrap.
 *
 * Errors: INVALID_ARGUMENT unless all ranks have the same structure, shapes and dtypes, and those
 * are dtypes that accel_add() takes. */
accel_tensor *accel_group_all_reduce(accel_group *group, accel_tensor *value,
                                     accel_reduction reduction, int64_t timeout_ns);

/* A list of every rank's value, in the order of the ranks, each as if broadcast. They need not be
 * alike. Errors: as accel_variant_list(). */
accel_tensor *accel_group_all_gather(accel_group *group, accel_tensor *value, int64_t timeout_ns);

/* Goes on with the call that is under way, and fails as that does. Unless `result` is NULL, it gets
 * the call's new handle, or NULL for a barrier. FAILED_PRECONDITION if no call is under way. */
accel_status accel_group_wait(accel_group *group, accel_tensor **result, int64_t timeout_ns);

/* As accel_channel_interrupt(). */
void accel_group_interrupt(accel_group *group);

ACCEL_END_DECLS

#endif
