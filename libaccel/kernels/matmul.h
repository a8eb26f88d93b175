/* Batched matrix products. */
#ifndef ACCEL_KERNELS_MATMUL_H
#define ACCEL_KERNELS_MATMUL_H

#include <accel/tensor.h>

/* As accel_matmul(), into a dense `out` of the right shape. */
void matmul(accel_tensor *out, const accel_tensor *a, const accel_tensor *b);

#endif
