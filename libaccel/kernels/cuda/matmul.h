/* Batched matrix products on a GPU, for the kernels that are built from them. */
#ifndef ACCEL_KERNELS_CUDA_MATMUL_H
#define ACCEL_KERNELS_CUDA_MATMUL_H

#include "kernels/cuda/operands.h"

/* A new handle on `x`, in that dtype, whose vector or matrices cuBLAS can read. It is a copy only
 * if it must be. NULL on failure. */
accel_tensor *readable_by_blas(const accel_tensor *x, accel_dtype dtype);

/* As struct blas_product, for the matrices in the last two axes of arrays c, a and b. Their other
 * axes broadcast to those of c, which has elements. The depth may be 0. */
accel_status queue_products(const struct gpu_work *work, const struct array *arrays, double scale,
                            bool adds);

void array_transpose(struct array *matrices);

#endif
