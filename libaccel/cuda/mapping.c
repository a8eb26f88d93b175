#include "cuda/mapping.h"

#include <fcntl.h>

accel_status mapping_create(const struct gpu *gpu, uint64_t bytes, int *descriptor)
{
    const CUmemAllocationProp kind = gpu_memory_kind(gpu);
    CUmemGenericAllocationHandle handle;
    if (gpu_enter(gpu) != ACCEL_OK)
        return error_status();
    accel_status status = CU(MemCreate, &handle, bytes, &kind, 0);
    if (status == ACCEL_OK) {
        status = CU(MemExportToShareableHandle, descriptor, handle,
                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
        if (status == ACCEL_OK)
            fcntl(*descriptor, F_SETFD, FD_CLOEXEC);
        cuda.MemRelease(handle);
    }
    gpu_leave();
    return status;
}

static accel_status map_at(const struct gpu *gpu, CUmemGenericAllocationHandle handle,
                           CUdeviceptr address, uint64_t bytes)
{
    const CUmemAccessDesc access = {.location = gpu_memory_kind(gpu).location,
                                    .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    accel_status status = CU(MemMap, address, bytes, 0, handle, 0);
    if (status != ACCEL_OK)
        return status;
    status = CU(MemSetAccess, address, bytes, &access, 1);
    if (status != ACCEL_OK)
        cuda.MemUnmap(address, bytes);
    return status;
}

static accel_status map_anywhere(const struct gpu *gpu, CUmemGenericAllocationHandle handle,
                                 uint64_t bytes, CUdeviceptr *address)
{
    accel_status status = CU(MemAddressReserve, address, bytes, gpu->granularity, 0, 0);
    if (status != ACCEL_OK)
        return status;
    status = map_at(gpu, handle, *address, bytes);
    if (status != ACCEL_OK)
        cuda.MemAddressFree(*address, bytes);
    return status;
}

accel_status mapping_open(const struct gpu *gpu, int descriptor, uint64_t bytes,
                          CUdeviceptr *address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the number, not its address */
    void *shared = (void *)(uintptr_t)descriptor;
    CUmemGenericAllocationHandle handle;
    if (gpu_enter(gpu) != ACCEL_OK)
        return error_status();
    accel_status status =
        CU(MemImportFromShareableHandle, &handle, shared, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (status == ACCEL_OK) {
        status = map_anywhere(gpu, handle, bytes, address);
        cuda.MemRelease(handle); /* the mapping keeps the memory */
    }
    gpu_leave();
    return status;
}

/* These calls need no context, so they are worth a try even if it is broken. */
void mapping_close(const struct gpu *gpu, CUdeviceptr address, uint64_t bytes)
{
    bool is_inside = cuda.CtxPushCurrent(gpu->context) == CUDA_SUCCESS;
    if (cuda.MemUnmap(address, bytes) == CUDA_SUCCESS)
        cuda.MemAddressFree(address, bytes);
    if (is_inside)
        gpu_leave();
}
