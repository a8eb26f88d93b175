/* When to let other threads run. Getting the GIL back can take a whole switch interval, so only
 * large calls give it up. Work is counted in elements, as doubles so that products cannot overflow.
 */
#ifndef ACCEL_PYTHON_WORK_H
#define ACCEL_PYTHON_WORK_H

#include "python/src/tensor.h"

enum {
    LARGE_WORK = 1 << 16,
    CALL_WORK = 64 /* about what any op costs, however small */
};

/* By all threads since the module was loaded. From it a tape judges its backward pass. */
extern double work_done;

/* Releases the GIL if the work is large, until restore_gil(). The caller has pinned whatever it
 * will use. */
static inline PyThreadState *work_begin(double work)
{
    bool is_small = work >= 0 && work < LARGE_WORK;
    work_done += is_small ? work + CALL_WORK : LARGE_WORK;
    return release_gil_if(!is_small);
}

/* A variant counts as large, since looking inside would cost more than it saves. */
double work_of(const accel_tensor *tensor);

/* The same, but so does a tensor on a GPU, which may have to be waited for. */
double work_of_update(const accel_tensor *tensor);

/* The elements of the shape that they broadcast to. NULL entries do not count. */
double work_of_broadcast(size_t count, accel_tensor *const *tensors);

double work_of_product(const accel_tensor *a, const accel_tensor *b);

#endif
