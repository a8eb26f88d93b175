/* Conversion between DTYPES_CONVERTIBLE, by the rules of accel_cast(). Outputs are dense. */
#ifndef ACCEL_KERNELS_CONVERT_H
#define ACCEL_KERNELS_CONVERT_H

#include <accel/tensor.h>

/* `x` has the shape of `out`, and any strides. */
void convert(accel_tensor *out, const accel_tensor *x);

/* Stores `count` values from element `first` on. */
void convert_store(accel_tensor *out, int64_t first, const double *values, int64_t count);

/* Stores the value in every element. */
void convert_fill(accel_tensor *out, double value);

/* Stores the bytes of one element in every element, for any dtype but variant. */
void convert_repeat(accel_tensor *out, const void *element);

#endif
