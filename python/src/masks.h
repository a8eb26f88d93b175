/* Reductions of bool, which the library leaves to a cast. Each has accel_sum()'s signature. */
#ifndef ACCEL_PYTHON_MASKS_H
#define ACCEL_PYTHON_MASKS_H

#include <accel/tensor.h>

/* As accel_sum(), but bool is counted, in int64. */
accel_tensor *sum_or_count(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);

/* Whatever is not zero is true. */
accel_tensor *any_true(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);
accel_tensor *all_true(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);

#endif
