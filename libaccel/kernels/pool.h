/* A pool of threads that help one caller at a time with a loop.
 *
 * The loop is cut into pieces, and each thread is dealt a run of them, so that it meets the same
 * data in one op after another. Whoever runs out claims pieces from the others. So the caller waits
 * only for pieces that have been begun, and never for a thread to wake. */
#ifndef ACCEL_KERNELS_POOL_H
#define ACCEL_KERNELS_POOL_H

#include "kernels/parallel.h"

struct loop {
    int64_t count, grain;
    parallel_fn *fn;
    void *argument;
};

/* A pool for the node at this position, or NULL. Until it has run a loop, free() disposes of it. */
struct pool *pool_new(size_t node);

/* Runs the loop on up to `threads` threads, starting those that are missing if it can. False, with
 * nothing done, if the pool is busy. */
bool pool_try_run(struct pool *pool, const struct loop *loop, uint32_t threads);

/* For the child of a fork: forgets the threads, and the loop that they were in. */
void pool_reset(struct pool *pool);

#endif
