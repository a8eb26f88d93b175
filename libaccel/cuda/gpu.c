#include "cuda/gpu.h"

#include <pthread.h>
#include <string.h>

#include "topology/bus.h"

/* Guards listing and opening. A fork's child never takes it, so may inherit it locked. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu visible[ACCEL_SHM_MAX_GPUS];
static _Atomic size_t visible_count; /* stored once the list is whole; pairs with gpu_find() */

static accel_status describe(struct gpu *gpu, int ordinal)
{
    CUuuid uuid;
    static_assert(sizeof uuid == sizeof gpu->uuid, "the layout must hold a UUID");
    gpu->ordinal = ordinal;
    if (CU(DeviceGet, &gpu->device, ordinal) != ACCEL_OK ||
        CU(DeviceGetUuid, &uuid, gpu->device) != ACCEL_OK)
        return error_status();
    memcpy(&gpu->uuid, &uuid, sizeof uuid);
    return ACCEL_OK;
}

static accel_status describe_all(void)
{
    int count = 0;
    accel_status status = CU(DeviceGetCount, &count);
    count = (int)shorter(count, ACCEL_SHM_MAX_GPUS);
    for (int i = 0; i < count && status == ACCEL_OK; i++)
        status = describe(&visible[i], i);
    if (status != ACCEL_OK)
        return fail(ACCEL_UNAVAILABLE, "%s", accel_last_error());
    if (count == 0)
        return fail(ACCEL_UNAVAILABLE, "the NVIDIA driver finds no GPU; see CUDA_VISIBLE_DEVICES");
    atomic_store(&visible_count, (size_t)count);
    return ACCEL_OK;
}

accel_status gpu_list(struct gpu **gpus, size_t *count)
{
    accel_status status = cuda_load();
    if (status != ACCEL_OK)
        return status;
    pthread_mutex_lock(&lock);
    if (atomic_load(&visible_count) == 0)
        status = describe_all();
    pthread_mutex_unlock(&lock);
    *gpus = visible;
    *count = atomic_load(&visible_count);
    return status;
}

struct gpu *gpu_find(const struct accel_shm_uuid *uuid)
{
    size_t count = atomic_load(&visible_count);
    for (size_t i = 0; i < count; i++)
        if (memcmp(&visible[i].uuid, uuid, sizeof *uuid) == 0)
            return &visible[i];
    return NULL;
}

/* Registration and streams' value operations are simply tried, since each has a fallback. */
static accel_status check_capabilities(const struct gpu *gpu)
{
    static const struct {
        CUdevice_attribute attribute;
        const char *name;
    } needed[] = {
        {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, "unified addressing"},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "virtual memory management"},
        {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
         "sharing memory by file descriptor"},
    };
    int value = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(needed); i++) {
        if (CU(DeviceGetAttribute, &value, needed[i].attribute, gpu->device) != ACCEL_OK)
            return error_status();
        if (!value)
            return fail(ACCEL_UNAVAILABLE, "the GPU or its driver lacks %s", needed[i].name);
    }
    if (CU(DeviceGetAttribute, &value, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, gpu->device) != ACCEL_OK)
        return error_status();
    if (value == CU_COMPUTEMODE_PROHIBITED)
        return fail(ACCEL_UNAVAILABLE, "the GPU's compute mode prohibits its use; see nvidia-smi");
    return ACCEL_OK;
}

static accel_status retain(struct gpu *gpu)
{
    CUmemAllocationProp kind = gpu_memory_kind(gpu);
    if (check_capabilities(gpu) != ACCEL_OK ||
        CU(MemGetAllocationGranularity, &gpu->granularity, &kind,
           CU_MEM_ALLOC_GRANULARITY_MINIMUM) != ACCEL_OK ||
        CU(DevicePrimaryCtxRetain, &gpu->context, gpu->device) != ACCEL_OK)
        return fail(error_status() == ACCEL_INTERNAL ? ACCEL_UNAVAILABLE : error_status(), "%s",
                    accel_last_error());
    atomic_store_explicit(&gpu->is_open, true, memory_order_release);
    return ACCEL_OK;
}

accel_status gpu_open_first(struct gpu *gpu)
{
    if (cuda_is_inherited)
        return cuda_fail_inherited();
    pthread_mutex_lock(&lock);
    accel_status status = atomic_load(&gpu->is_open) ? ACCEL_OK : retain(gpu);
    pthread_mutex_unlock(&lock);
    return status;
}

static accel_status find_nearest_node(const struct gpu *gpu, size_t *position)
{
    char bus_id[32] = "";
    if (cuda_is_inherited)
        return cuda_fail_inherited();
    accel_status status = CU(DeviceGetPCIBusId, bus_id, sizeof bus_id, gpu->device);
    if (status != ACCEL_OK)
        return status;
    if (bus_locate_pci(bus_id, position) != ACCEL_OK || *position == NO_NODE) {
        /* A container may hide the bus. Older drivers do not know this attribute. */
        int node = -1;
        cuda.DeviceGetAttribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, gpu->device);
        *position = topology_find_node((uint64_t)node);
    }
    *position = topology_local_to_node(*position);
    return ACCEL_OK;
}

/* Finding it may read the whole PCI tree, and each staged copy asks. */
accel_status gpu_nearest_node(struct gpu *gpu, size_t *position)
{
    size_t known = atomic_load_explicit(&gpu->nearest_plus_one, memory_order_relaxed);
    *position = known - 1;
    accel_status status = known ? ACCEL_OK : find_nearest_node(gpu, position);
    if (status == ACCEL_OK && !known)
        atomic_store_explicit(&gpu->nearest_plus_one, *position + 1, memory_order_relaxed);
    return status;
}
