/* cuBLAS, which is loaded for the first matrix product on a GPU, and never unloaded. */
#ifndef ACCEL_KERNELS_CUDA_BLAS_H
#define ACCEL_KERNELS_CUDA_BLAS_H

#include "gpu/work.h"

/* A batch of matrices. The steps count elements. */
struct blas_matrices {
    CUdeviceptr data;
    accel_dtype dtype;
    int64_t row_step, column_step, batch_step;
};

/* c = scale * a b, plus what c held if `adds`. The dtype of c is that of a and b, or the one that
 * they compute in. The rows of c are dense. */
struct blas_product {
    int64_t rows, columns, depth, batch; /* all positive */
    double scale;
    bool adds;
    struct blas_matrices c, a, b;
};

/* Whether cuBLAS can read such a matrix where it lies: by dense rows or columns, which follow each
 * other without overlapping. */
bool blas_takes(int64_t rows, int64_t columns, int64_t row_step, int64_t column_step);

/* Queues the product. UNAVAILABLE if there is no cuBLAS. */
accel_status blas_multiply(const struct gpu_work *work, const struct blas_product *product);

#endif
