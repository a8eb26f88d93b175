/* Batched matrix products, on the device's threads. Each fills a dense `out` of the right shape,
 * and fails only for want of memory. */
#ifndef ACCEL_KERNELS_MATMUL_H
#define ACCEL_KERNELS_MATMUL_H

#include <accel/tensor.h>

/* As accel_matmul() and accel_linear(). */
accel_status matmul(accel_tensor *out, const accel_tensor *a, const accel_tensor *b);
accel_status matmul_linear(accel_tensor *out, const accel_tensor *x, const accel_tensor *weight,
                           const accel_tensor *bias);

#endif
