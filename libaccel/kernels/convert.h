/* Copying, and converting by the rules of accel_cast(). Two dtypes are either the same one, which
 * may be any but variant, or both of DTYPES_CONVERTIBLE. */
#ifndef ACCEL_KERNELS_CONVERT_H
#define ACCEL_KERNELS_CONVERT_H

#include "kernels/dtypes.h"
#include "kernels/walk.h"

/* Elements that lie `step` elements apart. */
struct run {
    void *data;
    int64_t step;
    accel_dtype dtype;
};

/* On the calling thread, which may be a pool's. */
void convert_run(struct run out, struct run x, int64_t count);

/* Both have any strides, and `x` broadcasts to the shape of `out`. A dense `out` may instead
 * have any shape with as many elements. */
void convert(accel_tensor *out, const accel_tensor *x);

/* The same into a part of `out`, which has the shape of `x`. */
void convert_part(accel_tensor *out, const struct array *part, const accel_tensor *x);

/* The same from arrays[1] to arrays[0]. */
void convert_arrays(const accel_device *device, const struct array *arrays);

/* The same into memory that has room for all of `x`, in row-major order. */
void convert_out(void *out, accel_dtype dtype, const accel_tensor *x);

/* A dense copy in that dtype, which shares the storage if it can. As tensor_new(). */
accel_tensor *convert_dense(const accel_tensor *x, accel_dtype dtype);

/* The value as the dtype would hold it. */
double convert_round(accel_dtype dtype, double value);

/* For the rest, `out` is dense. */

/* Stores `count` values from element `first` on. */
void convert_store(accel_tensor *out, int64_t first, const double *values, int64_t count);

/* Stores the value in every element. */
void convert_fill(accel_tensor *out, double value);

/* Stores the bytes of one element in every element, for any dtype but variant. */
void convert_repeat(accel_tensor *out, const void *element);

#endif
