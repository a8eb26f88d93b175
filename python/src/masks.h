/* Making masks and reducing them, for the dtypes where the library wants a cast first. */
#ifndef ACCEL_PYTHON_MASKS_H
#define ACCEL_PYTHON_MASKS_H

#include <accel/tensor.h>

/* Applies accel_equal() or one of its kin, to bool and narrow integers too. */
accel_tensor *compare_any(accel_tensor *(*relation)(accel_tensor *a, accel_tensor *b),
                          accel_tensor *a, accel_tensor *b);

/* As accel_sum(), but bool is counted, in int64. */
accel_tensor *sum_or_count(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);

/* Whatever is not zero is true. */
accel_tensor *any_true(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);
accel_tensor *all_true(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);

#endif
