/* Ops: each returns a new tensor, on its first input's device, and recording tapes record it.
 *
 * Inputs may have any strides. Results are row-major, except those called views, which share their
 * input's storage. Shapes broadcast as in NumPy. Dtypes never mix: convert with accel_cast(). A
 * negative axis counts from the end. "Reals" are float32 and float64; "numbers" are those, int32
 * and int64, which wrap on overflow.
 *
 * Errors: INVALID_ARGUMENT for a dtype, shape, axis or index that does not fit; FAILED_PRECONDITION
 * for an input that a fork could not bring along; otherwise as accel_tensor_new(). A NULL input
 * gives NULL; in a scope, the error that caused it stays the last. */
#ifndef ACCEL_OPS_H
#define ACCEL_OPS_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

/* Sources. */

/* The value, converted as accel_cast() would, in a scalar or in every element. */
accel_tensor *accel_scalar(const accel_device *device, accel_dtype dtype, double value);
accel_tensor *accel_fill(const accel_device *device, accel_dtype dtype, int ndim,
                         const int64_t *shape, double value);

/* Reals from [low, high), or from a normal distribution. The same arguments give the same values,
 * which are not for cryptography. INVALID_ARGUMENT unless the parameters are finite, low is below
 * high and the deviation is not negative. */
accel_tensor *accel_random_uniform(const accel_device *device, accel_dtype dtype, int ndim,
                                   const int64_t *shape, double low, double high, uint64_t seed);
accel_tensor *accel_random_normal(const accel_device *device, accel_dtype dtype, int ndim,
                                  const int64_t *shape, double mean, double deviation,
                                  uint64_t seed);

/* The int64 values 0 to count - 1, shuffled. */
accel_tensor *accel_random_permutation(const accel_device *device, int64_t count, uint64_t seed);

/* Element by element. */

/* For numbers. accel_equal() gives bool, and accel_relu() keeps NaN. */
accel_tensor *accel_add(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_sub(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_mul(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_equal(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_neg(accel_tensor *x);
accel_tensor *accel_relu(accel_tensor *x);

/* For reals. */
accel_tensor *accel_div(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_exp(accel_tensor *x);

/* Converts between bool, the integers and the reals. Integers wrap. Reals become integers by
 * dropping the fraction and saturating, and NaN becomes 0. Whatever is not zero is true. */
accel_tensor *accel_cast(accel_tensor *x, accel_dtype dtype);

/* Along axes. With keep_dims, a reduced axis stays, with length 1. */

enum { ACCEL_ALL_AXES = -1 }; /* as axis_count, with axes NULL */

/* Sums numbers, or averages reals, over the distinct axes listed. The mean of nothing is NaN. More
 * than 256 float32 terms are added up in float64. */
accel_tensor *accel_sum(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);
accel_tensor *accel_mean(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);

/* The int64 position of the first NaN, or else of the first largest number. The axis must not be
 * empty. */
accel_tensor *accel_argmax(accel_tensor *x, int axis, bool keep_dims);

/* For reals, however large. */
accel_tensor *accel_softmax(accel_tensor *x, int axis);
accel_tensor *accel_log_softmax(accel_tensor *x, int axis);

/* One loss for each label: -log_softmax(logits)[label]. The logits are reals of shape [...,
 * classes], and the labels int32 or int64 of shape [...], from 0 to classes - 1. */
accel_tensor *accel_cross_entropy(accel_tensor *logits, accel_tensor *labels);

/* [..., m, k] times [..., k, n] gives [..., m, n], for reals; the leading axes broadcast. A vector
 * counts as one row of a or one column of b, and the result lacks that axis. */
accel_tensor *accel_matmul(accel_tensor *a, accel_tensor *b);

/* Rearranging, for any dtype but variant. */

/* A sharing copy, of a variant too. Unlike accel_tensor_share(), tapes record it. */
accel_tensor *accel_identity(accel_tensor *x);

/* The same elements in row-major order: a view if x is contiguous. One length may be -1, which
 * stands for whatever fits. */
accel_tensor *accel_reshape(accel_tensor *x, int ndim, const int64_t *shape);

/* A view whose axis i is axis order[i] of x. `ndim` must be the rank of x. */
accel_tensor *accel_transpose(accel_tensor *x, int ndim, const int *order);

/* A view of start:stop:step along one axis, as in Python: negative bounds count from the end, and
 * bounds are clamped, so INT64_MAX and INT64_MIN mean the two ends. The step must not be 0. */
accel_tensor *accel_slice(accel_tensor *x, int axis, int64_t start, int64_t stop, int64_t step);

/* A view that repeats x to fill the shape. */
accel_tensor *accel_broadcast(accel_tensor *x, int ndim, const int64_t *shape);

/* Picks positions along an axis, which the axes of `indices` replace. Indices are int32 or int64,
 * from 0 to the axis's length - 1. */
accel_tensor *accel_gather(accel_tensor *x, accel_tensor *indices, int axis);

/* The reverse, for numbers: x with each update added where its index points. `updates` has the
 * dtype and shape of accel_gather(x, indices, axis), and repeated indices all count. */
accel_tensor *accel_scatter_add(accel_tensor *x, accel_tensor *indices, accel_tensor *updates,
                                int axis);

ACCEL_END_DECLS

#endif
