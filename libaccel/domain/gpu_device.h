/* GPUs as a domain's devices. The domain numbers them in a table of UUIDs, since each process has
 * its own ordinals, and may see only some of them, or have no CUDA at all. */
#ifndef ACCEL_DOMAIN_GPU_DEVICE_H
#define ACCEL_DOMAIN_GPU_DEVICE_H

#include "cuda/gpu.h"
#include "domain/context.h"

COLD struct gpu *device_gpu_first(const accel_device *device);

/* A GPU device's GPU, opened. NULL with UNAVAILABLE and the cause if this process cannot use it. */
static inline struct gpu *device_gpu(const accel_device *device)
{
    struct gpu *gpu = atomic_load_explicit(&device->gpu, memory_order_acquire);
    return likely(gpu && !cuda_is_inherited) ? gpu : device_gpu_first(device);
}

/* The device for the GPU with that ordinal, which is opened. NULL on failure. */
const accel_device *device_of_ordinal(accel_context *context, unsigned long ordinal);

/* The device for a UUID's text. If the domain has used that GPU, no driver is loaded. */
const accel_device *device_of_uuid(accel_context *context, const char *text);

#endif
