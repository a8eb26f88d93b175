/* Loops that a device's threads share. */
#ifndef ACCEL_KERNELS_PARALLEL_H
#define ACCEL_KERNELS_PARALLEL_H

#include <accel/device.h>

#include "base/util.h"

/* Does items [begin, end). It may run on a pool's thread, so it must not allocate tensors or set
 * errors. */
typedef void parallel_fn(void *argument, int64_t begin, int64_t end);

void parallel_spread(const accel_device *device, int64_t count, int64_t grain, parallel_fn *fn,
                     void *argument);

/* Runs fn over [0, count), in pieces that start on multiples of `grain` and are at least that long.
 * Where they are cut depends on the number of threads, and results must not. A grain should be
 * worth some 5 microseconds: fewer than two run here, and touch no pool. It cannot fail. If the
 * pool is busy, with another thread's loop or an enclosing one, the caller does all the work. */
static ALWAYS_INLINE void parallel_for(const accel_device *device, int64_t count, int64_t grain,
                                       parallel_fn *fn, void *argument)
{
    if (count / 2 >= grain)
        parallel_spread(device, count, grain, fn, argument);
    else if (count > 0)
        fn(argument, 0, count);
}

#endif
