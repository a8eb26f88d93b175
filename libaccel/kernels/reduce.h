/* Kernels that work along axes. Outputs are dense, and inputs have any strides. An output may have
 * its reduced axes, with length 1, or lack them: the elements lie the same either way. */
#ifndef ACCEL_KERNELS_REDUCE_H
#define ACCEL_KERNELS_REDUCE_H

#include "kernels/walk.h"

/* Sums over the axes whose bits are set. Fails only for want of memory. */
accel_status reduce_sum(accel_tensor *out, const accel_tensor *x, unsigned axes);

/* Turns sums of DTYPES_REAL into means. */
void reduce_divide(accel_tensor *sums, double terms);

/* `out` is int64, and the axis is not empty. */
void reduce_argmax(accel_tensor *out, const accel_tensor *x, int axis);

/* Runs the loop on each lane along the axis, where `out` has the shape of `x`. */
void reduce_lanes(row_loop *loop, accel_tensor *out, const accel_tensor *x, int axis);

/* The classes lie along the last axis of `logits`. INVALID_ARGUMENT for a label out of range. */
accel_status reduce_cross_entropy(accel_tensor *out, const accel_tensor *logits,
                                  const accel_tensor *labels);

#endif
