/* The machine's GPUs, and which of them a process sees. */
#include "tests/sim/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int visible[MAX_GPUS], visible_count;

/* As with the real driver, the list ends at the first entry that names no device. */
void devices_enumerate(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    visible_count = 0;
    for (list = list ? list : "0,1,2,3";; list++) {
        char *end;
        long gpu = strtol(list, &end, 10);
        if (end == list || gpu < 0 || gpu >= settings.gpus || device_ordinal((int)gpu) >= 0)
            return;
        visible[visible_count++] = (int)gpu;
        list = end;
        if (*list != ',' || settings.is_mig)
            return;
    }
}

int devices_visible(void)
{
    return visible_count;
}

CUresult device_gpu(CUdevice ordinal, int *gpu)
{
    if (ordinal < 0 || ordinal >= visible_count)
        return CUDA_ERROR_INVALID_DEVICE;
    *gpu = visible[ordinal];
    return CUDA_SUCCESS;
}

CUdevice device_ordinal(int gpu)
{
    for (int ordinal = 0; ordinal < visible_count; ordinal++)
        if (visible[ordinal] == gpu)
            return ordinal;
    return -1;
}

/* MIG instances share one card. */
static int pci_bus(int gpu)
{
    return 0xa0 + (settings.is_mig ? 0 : gpu);
}

static int usual_attribute(CUdevice_attribute attribute, int gpu)
{
#define OF(name) [CU_DEVICE_ATTRIBUTE_##name]
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        OF(MAX_THREADS_PER_BLOCK) = MAX_BLOCK_THREADS,
        OF(MAX_BLOCK_DIM_X) = MAX_BLOCK_THREADS,
        OF(MAX_BLOCK_DIM_Y) = MAX_BLOCK_THREADS,
        OF(MAX_BLOCK_DIM_Z) = 64,
        OF(MAX_GRID_DIM_X) = INT32_MAX,
        OF(MAX_GRID_DIM_Y) = UINT16_MAX,
        OF(MAX_GRID_DIM_Z) = UINT16_MAX,
        OF(MAX_SHARED_MEMORY_PER_BLOCK) = MAX_SHARED_BYTES,
        OF(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = MAX_SHARED_BYTES,
        OF(MAX_PITCH) = INT32_MAX,
        OF(WARP_SIZE) = 32,
        OF(MULTIPROCESSOR_COUNT) = 2, /* few, so that loops over a grid go round */
        OF(MAX_THREADS_PER_MULTIPROCESSOR) = 2048,
        OF(COMPUTE_CAPABILITY_MAJOR) = settings.capability / 10,
        OF(COMPUTE_CAPABILITY_MINOR) = settings.capability % 10,
        OF(PCI_BUS_ID) = pci_bus(gpu),
        OF(CAN_MAP_HOST_MEMORY) = 1,
        OF(UNIFIED_ADDRESSING) = 1,
        OF(HOST_REGISTER_SUPPORTED) = 1,
        OF(READ_ONLY_HOST_REGISTER_SUPPORTED) = 1,
        OF(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
        OF(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) = 1,
        OF(CAN_USE_64_BIT_STREAM_MEM_OPS) = 1,
        OF(CAN_USE_STREAM_WAIT_VALUE_NOR) = 1,
        OF(HOST_NUMA_ID) = -1,
    };
    return values[attribute];
}

/* CUSIM_ATTRIBUTES is a list like "102=0,134=1". */
int device_attribute(CUdevice_attribute attribute, int gpu)
{
    for (char *list = getenv("CUSIM_ATTRIBUTES"); list && *list; list += *list == ',') {
        long number = strtol(list, &list, 10);
        if (*list != '=')
            undefined("CUSIM_ATTRIBUTES is not a list of NUMBER=VALUE");
        long value = strtol(list + 1, &list, 10);
        if (number == attribute)
            return (int)value;
    }
    return usual_attribute(attribute, gpu);
}

#define DEVICE_CALL(device, result)                                                                \
    CALL(NEEDS_INIT);                                                                              \
    int gpu;                                                                                       \
    TRY(device_gpu(device, &gpu));                                                                 \
    REQUIRE(result)

CUresult cuDeviceGetCount(int *count)
{
    CALL(NEEDS_INIT);
    REQUIRE(count);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    DEVICE_CALL(ordinal, device);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    DEVICE_CALL(device, name && length > 0);
    snprintf(name, (size_t)length, "Simulated GPU%s", settings.is_mig ? " MIG" : "");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    DEVICE_CALL(device, uuid);
    /* Zero bytes first, and the difference last, to catch comparisons that stop early. */
    *uuid = (CUuuid){{0x51, 0, (char)0xc0, (char)0xda, [14] = (char)settings.is_mig, (char)gpu}};
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device)
{
    DEVICE_CALL(device, id && length > 0);
    snprintf(id, (size_t)length, "0000:%02X:00.0", pci_bus(gpu));
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    DEVICE_CALL(device, bytes);
    *bytes = settings.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    DEVICE_CALL(device, value && attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
    /* Those from MPS_ENABLED on came after 12.0. */
    REQUIRE(attribute < CU_DEVICE_ATTRIBUTE_MPS_ENABLED || driver_version() >= 12030);
    *value = device_attribute(attribute, gpu);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    DEVICE_CALL(device, can);
    TRY(device_gpu(peer, &gpu));
    *can = device != peer && setting("CUSIM_PEERS", 1);
    return CUDA_SUCCESS;
}
