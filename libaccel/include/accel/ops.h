/* Ops: each returns a new tensor, on its first input's device, and recording tapes record it.
 *
 * Inputs may have any strides. Results are row-major, except those called views, which share their
 * input's storage. Shapes broadcast as in NumPy. Dtypes never mix: convert with accel_cast(). A
 * negative axis counts from the end. "Reals" are float64, float32, float16 and bfloat16; the last
 * two compute in float32, and each result is rounded once. "Numbers" are the reals, int32 and
 * int64, which wrap on overflow.
 *
 * An op's inputs are all on the host, or all on one GPU, where it only queues its work; see
 * <accel/stream.h>. Indices and labels may be on any device. They are checked before the op
 * returns, so it waits for any that a GPU has yet to finish.
 *
 * Errors: INVALID_ARGUMENT for a device, dtype, shape, axis or index that does not fit;
 * FAILED_PRECONDITION for an input that a fork could not bring along; otherwise as
 * accel_tensor_new(). A NULL input gives NULL; in a scope, the error that caused it stays the last.
 */
#ifndef ACCEL_OPS_H
#define ACCEL_OPS_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

/* Sources. */

/* The value, converted as accel_cast() would, in a scalar or in every element. Equal scalars
 * may share their storage through a small cache, but each has its own identity. */
accel_tensor *accel_scalar(const accel_device *device, accel_dtype dtype, double value);
accel_tensor *accel_fill(const accel_device *device, accel_dtype dtype, int ndim,
                         const int64_t *shape, double value);

/* The vector start, start + step, ... up to but without stop, in any dtype that accel_cast() takes.
 * Each value is computed in float64 and then converted. INVALID_ARGUMENT unless all three are
 * finite and the step is not 0. */
accel_tensor *accel_arange(const accel_device *device, accel_dtype dtype, double start, double stop,
                           double step);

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

/* For numbers. accel_relu() keeps NaN. It and accel_abs() have gradient 0 at 0. */
accel_tensor *accel_add(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_sub(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_mul(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_neg(accel_tensor *x);
accel_tensor *accel_abs(accel_tensor *x);
accel_tensor *accel_relu(accel_tensor *x);

/* For numbers; NaN if either is. Equal operands each get half of the gradient. */
accel_tensor *accel_minimum(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_maximum(accel_tensor *a, accel_tensor *b);

/* a to the power b, for numbers. Reals follow C's pow(). With a negative integer exponent, the
 * result is 0 unless a is 1 or -1. */
accel_tensor *accel_pow(accel_tensor *a, accel_tensor *b);

/* For reals. */
accel_tensor *accel_div(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_exp(accel_tensor *x);
accel_tensor *accel_log(accel_tensor *x);
accel_tensor *accel_sqrt(accel_tensor *x);
accel_tensor *accel_tanh(accel_tensor *x);
accel_tensor *accel_sigmoid(accel_tensor *x);   /* 1 / (1 + exp(-x)) */
accel_tensor *accel_silu(accel_tensor *x);      /* x * sigmoid(x) */
accel_tensor *accel_gelu(accel_tensor *x);      /* x * (1 + erf(x / sqrt(2))) / 2 */
accel_tensor *accel_gelu_tanh(accel_tensor *x); /* its approximation by tanh, which GPT-2 uses */

/* Compare numbers, and give bool. Only accel_not_equal() is true of NaN. */
accel_tensor *accel_equal(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_not_equal(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_less(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_less_equal(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_greater(accel_tensor *a, accel_tensor *b);
accel_tensor *accel_greater_equal(accel_tensor *a, accel_tensor *b);

/* a where the bool condition is true, and b elsewhere, for any dtype but variant. All three
 * broadcast. */
accel_tensor *accel_where(accel_tensor *condition, accel_tensor *a, accel_tensor *b);

/* Converts between bool, the integers, the reals and float8. Integers wrap. Reals become integers
 * by dropping the fraction and saturating, and NaN becomes 0. Whatever is not zero is true.
 * Floating-point results are rounded to nearest, ties to even; what is too large becomes infinite,
 * or NaN in float8_e4m3fn. */
accel_tensor *accel_cast(accel_tensor *x, accel_dtype dtype);

/* A row-major copy on that device, or a sharing copy if x is there already, for any dtype but
 * variant. Unlike accel_tensor_copy(), it has a gradient, which goes back to x's device. */
accel_tensor *accel_to_device(accel_tensor *x, const accel_device *device);

/* The same value on the host: a sharing copy if it is there, and otherwise a copy on the calling
 * thread's node; for a variant, so for each item. Tapes record it. In a scope that names another
 * task, that task copies what no tape tracks. Errors: as accel_tensor_copy(). */
accel_tensor *accel_to_host(accel_tensor *x);

/* Along axes. With keep_dims, a reduced axis stays, with length 1. */

enum { ACCEL_ALL_AXES = -1 }; /* as axis_count, with axes NULL */

/* Sums numbers, or averages reals, over the distinct axes listed. The mean of nothing is NaN. Reals
 * are added up in float64. */
accel_tensor *accel_sum(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);
accel_tensor *accel_mean(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);

/* The largest or smallest number over the axes, none of which may be empty; NaN if there is one.
 * Equal extremes share the gradient evenly. */
accel_tensor *accel_max(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);
accel_tensor *accel_min(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);

/* The int64 position of the first NaN, or else of the first largest or smallest number. Positions
 * count in row-major order through the reduced axes, whatever the order of the list. */
accel_tensor *accel_argmax(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);
accel_tensor *accel_argmin(accel_tensor *x, int axis_count, const int *axes, bool keep_dims);

/* For reals, however large. */
accel_tensor *accel_softmax(accel_tensor *x, int axis);
accel_tensor *accel_log_softmax(accel_tensor *x, int axis);

/* One loss for each label: -log_softmax(logits)[label]. The logits are reals of shape [...,
 * classes], and the labels int32 or int64 of shape [...], from 0 to classes - 1. */
accel_tensor *accel_cross_entropy(accel_tensor *logits, accel_tensor *labels);

/* Normalise reals along the last axis, then multiply by the weight and add the bias. Each of those
 * is a vector of that axis's length, or NULL for none. Epsilon is finite and not negative.
 *
 *     layer norm: (x - mean(x)) / sqrt(variance(x) + epsilon), with the biased variance
 *     RMS norm:   x / sqrt(mean(x * x) + epsilon) */
accel_tensor *accel_layer_norm(accel_tensor *x, accel_tensor *weight, accel_tensor *bias,
                               double epsilon);
accel_tensor *accel_rms_norm(accel_tensor *x, accel_tensor *weight, double epsilon);

/* Products. */

/* [..., m, k] times [..., k, n] gives [..., m, n], for reals; the leading axes broadcast. A vector
 * counts as one row of a or one column of b, and the result lacks that axis. */
accel_tensor *accel_matmul(accel_tensor *a, accel_tensor *b);

/* x times the transposed weight, plus the bias, for reals: x is [..., in], the weight [out, in],
 * the bias [out] or NULL for none, and the result [..., out]. */
accel_tensor *accel_linear(accel_tensor *x, accel_tensor *weight, accel_tensor *bias);

/* softmax(q times the transposed k / sqrt(d)) times v, for reals, where no query sees a later key.
 * q is [..., tq, d], k [..., tk, d], v [..., tk, dv] and the result [..., tq, dv]; the leading axes
 * broadcast. The queries are the last tq of the tk positions, as with a key-value cache, so tq must
 * not exceed tk. */
accel_tensor *accel_causal_attention(accel_tensor *q, accel_tensor *k, accel_tensor *v);

/* Rearranging, for any dtype but variant. */

/* A sharing copy, of a variant too. Unlike accel_tensor_share(), tapes record it. */
accel_tensor *accel_identity(accel_tensor *x);

/* A sharing copy, of a variant too, that no tape tracks: no gradient flows through it. */
accel_tensor *accel_stop_gradient(accel_tensor *x);

/* The same elements in row-major order: a view if the strides of x allow one, as in NumPy. One
 * length may be -1, which stands for whatever fits. */
accel_tensor *accel_reshape(accel_tensor *x, int ndim, const int64_t *shape);

/* A view whose axis i is axis order[i] of x. `ndim` must be the rank of x. */
accel_tensor *accel_transpose(accel_tensor *x, int ndim, const int *order);

/* A view of start:stop:step along one axis, as in Python: negative bounds count from the end, and
 * bounds are clamped, so INT64_MAX and INT64_MIN mean the two ends. The step must not be 0. */
accel_tensor *accel_slice(accel_tensor *x, int axis, int64_t start, int64_t stop, int64_t step);

/* A view that repeats x to fill the shape. */
accel_tensor *accel_broadcast(accel_tensor *x, int ndim, const int64_t *shape);

/* Joins one or more tensors along an axis. They agree in dtype, rank and every other length. */
accel_tensor *accel_concat(size_t count, accel_tensor *const *inputs, int axis);

/* Picks positions along an axis, which the axes of `indices` replace. Indices are int32 or int64,
 * from 0 to the axis's length - 1. */
accel_tensor *accel_gather(accel_tensor *x, accel_tensor *indices, int axis);

/* The reverse, for numbers: x with each update added where its index points. `updates` has the
 * dtype and shape of accel_gather(x, indices, axis), and repeated indices all count. */
accel_tensor *accel_scatter_add(accel_tensor *x, accel_tensor *indices, accel_tensor *updates,
                                int axis);

ACCEL_END_DECLS

#endif
