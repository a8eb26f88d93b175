/* Tensors on a GPU. Their `data` is an address that no page backs: host code must not follow it. */
#ifndef ACCEL_TENSOR_GPU_H
#define ACCEL_TENSOR_GPU_H

#include "domain/padded_device.h"
#include "gpu/work.h"
#include "tensor/pack.h"

static inline bool tensor_is_on_gpu(const accel_tensor *tensor)
{
    return device_is_gpu(tensor->device);
}

static inline struct gpu_operand tensor_operand(const accel_tensor *tensor)
{
    return (struct gpu_operand){device_base(tensor->device), tensor->hold, tensor->data};
}

/* The device pointer of the first element, for work to read or write; see gpu/work.h. */
static inline CUdeviceptr gpu_read(struct gpu_work *work, const accel_tensor *tensor)
{
    return gpu_read_block(work, tensor_operand(tensor));
}

static inline CUdeviceptr gpu_write(struct gpu_work *work, const accel_tensor *tensor)
{
    return gpu_write_block(work, tensor_operand(tensor));
}

/* The same for a use that the caller orders itself. NULL on failure. */
void *tensor_gpu_address(const accel_tensor *tensor);

/* The same for the caller's own writes, which a death may leave running. */
void *tensor_gpu_expose(const accel_tensor *tensor);

/* Waits on the host until the elements are ready. */
accel_status tensor_gpu_wait(const accel_tensor *tensor, int64_t deadline);

/* The first element's device pointer, once the elements are ready and, for writing, no stream of
 * this process reads them any more. NULL on failure. */
void *tensor_gpu_data(const accel_tensor *tensor, bool for_writing);

#endif
