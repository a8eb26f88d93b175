/* Strided copies on a GPU, one element at a time. */
#include "gpu/work.h"

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the rank */
accel_status gpu_gather(struct gpu_work *work, CUdeviceptr to, CUdeviceptr from, size_t size,
                        int ndim, const int64_t *shape, const int64_t *strides)
{
    if (ndim == 0)
        return CU(MemcpyDtoDAsync, to, from, size, work->stream);
    size_t row_bytes = size;
    for (int axis = 1; axis < ndim; axis++)
        row_bytes *= (size_t)shape[axis];
    accel_status status = ACCEL_OK;
    for (int64_t i = 0; i < shape[0] && status == ACCEL_OK; i++)
        status = gpu_gather(work, to + (size_t)i * row_bytes,
                            from + (CUdeviceptr)(i * strides[0] * (int64_t)size), size, ndim - 1,
                            shape + 1, strides + 1);
    return status;
}
