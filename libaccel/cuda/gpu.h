/* The GPUs that this process can see, and their primary contexts, which other libraries share. */
#ifndef ACCEL_CUDA_GPU_H
#define ACCEL_CUDA_GPU_H

#include <stdatomic.h>

#include "cuda/driver.h"
#include "uapi/layout.h"

/* Lives as long as the process. */
struct gpu {
    int ordinal;
    CUdevice device;
    struct accel_shm_uuid uuid;
    _Atomic size_t nearest_plus_one; /* 0 until it is known; all find the same, so relaxed */
    /* Stored with release once the fields below are set; pairs with the load in gpu_open(). */
    atomic_bool is_open;
    CUcontext context;
    size_t granularity; /* of its segments' sizes and addresses */
};

/* Loads the driver, and lists the GPUs by ordinal. Opens none of them. */
accel_status gpu_list(struct gpu **gpus, size_t *count);

/* The GPU with that UUID, if gpu_list() has succeeded here or before a fork; else NULL. */
struct gpu *gpu_find(const struct accel_shm_uuid *uuid);

COLD accel_status gpu_open_first(struct gpu *gpu);

/* Checks that the GPU can do all that accel needs, and retains its primary context for good.
 * UNAVAILABLE in a fork's child. Comes before any other call to the driver. */
static inline accel_status gpu_open(struct gpu *gpu)
{
    if (likely(atomic_load_explicit(&gpu->is_open, memory_order_acquire) && !cuda_is_inherited))
        return ACCEL_OK;
    return gpu_open_first(gpu);
}

/* Makes an open GPU's context current on this thread, until gpu_leave() restores the caller's. */
static inline accel_status gpu_enter(const struct gpu *gpu)
{
    return unlikely(cuda_is_inherited) ? cuda_fail_inherited() : CU(CtxPushCurrent, gpu->context);
}

static inline void gpu_leave(void)
{
    CUcontext left;
    cuda.CtxPopCurrent(&left);
}

/* The position of the NUMA node that is nearest to the GPU. */
accel_status gpu_nearest_node(struct gpu *gpu, size_t *position);

/* What accel asks of cuMemCreate. */
static inline CUmemAllocationProp gpu_memory_kind(const struct gpu *gpu)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->ordinal}};
}

#endif
