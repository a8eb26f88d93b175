/* Addition, for the layers that come before the ops. */
#ifndef ACCEL_KERNELS_ACCUMULATE_H
#define ACCEL_KERNELS_ACCUMULATE_H

#include <accel/tensor.h>

/* True for DTYPES_NUMBER. */
bool accumulate_supports(accel_dtype dtype);

/* out = a + b, where integers wrap. All three have one supported dtype and one shape, and any
 * strides. `out` may be `a`; otherwise it overlaps neither input. INVALID_ARGUMENT if the inputs
 * are not together. */
accel_status accumulate(accel_tensor *out, const accel_tensor *a, const accel_tensor *b);

#endif
