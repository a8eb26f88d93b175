/* Finding entry points by name and version. */
#include "tests/sim/driver/driver.h"

#include <cudaTypedefs.h>
#include <string.h>

/* Signatures that cuda.h's plain names no longer have, and that dlsym would give for them. */
/* clang-format off */
#define FOR_EACH_OBSOLETE(X)                                                                       \
    X(cuGetProcAddress, 11030) X(cuDeviceGetUuid, 9020)                                            \
    X(cuDeviceTotalMem, 2000) X(cuDevicePrimaryCtxRelease, 7000)                                   \
    X(cuDevicePrimaryCtxReset, 7000) X(cuCtxPushCurrent, 2000)                                     \
    X(cuCtxPopCurrent, 2000) X(cuStreamDestroy, 2000)                                              \
    X(cuEventDestroy, 2000) X(cuStreamWriteValue32, 8000)                                          \
    X(cuStreamWaitValue32, 8000) X(cuStreamWriteValue64, 9000)                                     \
    X(cuStreamWaitValue64, 9000) X(cuMemGetInfo, 2000)                                             \
    X(cuMemAlloc, 2000) X(cuMemFree, 2000)                                                         \
    X(cuMemHostRegister, 4000) X(cuMemHostGetDevicePointer, 2020)                                  \
    X(cuMemcpyHtoD, 2000) X(cuMemcpyDtoH, 2000)                                                    \
    X(cuMemcpyDtoD, 2000) X(cuMemcpyHtoDAsync, 2000)                                               \
    X(cuMemcpyDtoHAsync, 2000) X(cuMemcpyDtoDAsync, 3000)                                          \
    X(cuMemcpy2DAsync, 2000)
/* clang-format on */

#define DEFINE_TRAP(name, version)                                                                 \
    EXPORTED void trap_##name(void) __asm__(#name);                                                \
    void trap_##name(void)                                                                         \
    {                                                                                              \
        undefined("called the obsolete %s of version %d", #name, version);                         \
    }
FOR_EACH_OBSOLETE(DEFINE_TRAP)

static void reset_context(void)
{
    undefined("policy: the primary context is shared, and must not be reset");
}

static CUresult stream_get_contexts(CUstream stream, CUcontext *context, CUgreenCtx *green)
{
    *green = NULL;
    return cuStreamGetCtx(stream, context);
}

typedef void function(void);

/* The conditional makes the compiler compare each function with that version's typedef. */
#define AS(name, version, code)                                                                    \
    {                                                                                              \
#name, version, (function *)(1 ? (code) : (PFN_##name##_v##version)0)                      \
    }
#define AT(name, version)                                                                          \
    {                                                                                              \
#name, version, (function *)(1 ? (name) : (PFN_##name##_v##version)0)                      \
    }
#define TRAP(name, version) {#name, version, trap_##name},

static const struct entry {
    const char *name;
    int since;
    function *code;
} entries[] = {
    /* clang-format off */
    FOR_EACH_OBSOLETE(TRAP)
    AT(cuGetProcAddress, 12000), AT(cuInit, 2000), AT(cuDriverGetVersion, 2020),
    AT(cuGetErrorName, 6000), AT(cuGetErrorString, 6000),

    AT(cuDeviceGetCount, 2000), AT(cuDeviceGet, 2000), AT(cuDeviceGetName, 2000),
    AT(cuDeviceGetUuid, 11040), AT(cuDeviceGetPCIBusId, 4010), AT(cuDeviceTotalMem, 3020),
    AT(cuDeviceGetAttribute, 2000), AT(cuDeviceCanAccessPeer, 4000),

    AT(cuDevicePrimaryCtxRetain, 7000), AT(cuDevicePrimaryCtxRelease, 11000),
    AT(cuDevicePrimaryCtxGetState, 7000), {"cuDevicePrimaryCtxReset", 11000, reset_context},
    AT(cuCtxPushCurrent, 4000), AT(cuCtxPopCurrent, 4000), AT(cuCtxGetCurrent, 4000),
    AT(cuCtxSetCurrent, 4000), AT(cuCtxGetDevice, 2000), AS(cuCtxGetDevice, 13000, cuCtxGetDevice_v2),
    AT(cuCtxSynchronize, 2000), AS(cuCtxSynchronize, 13000, cuCtxSynchronize_v2),

    AT(cuStreamCreate, 2000), AT(cuStreamCreateWithPriority, 5050), AT(cuStreamDestroy, 4000),
    AT(cuStreamQuery, 2000), AT(cuStreamSynchronize, 2000), AT(cuStreamGetFlags, 5050),
    AT(cuStreamGetId, 12000), AT(cuStreamIsCapturing, 10000), AT(cuStreamGetCtx, 9020),
    AS(cuStreamGetCtx, 12050, stream_get_contexts), AT(cuThreadExchangeStreamCaptureMode, 10010),
    AT(cuStreamWriteValue32, 11070), AT(cuStreamWaitValue32, 11070),
    AT(cuStreamWriteValue64, 11070), AT(cuStreamWaitValue64, 11070),
    AT(cuEventCreate, 2000), AT(cuEventDestroy, 4000), AT(cuEventRecord, 2000),
    AT(cuEventQuery, 2000), AT(cuEventSynchronize, 2000), AT(cuStreamWaitEvent, 3020),

    AT(cuMemGetAllocationGranularity, 10020), AT(cuMemCreate, 10020), AT(cuMemRelease, 10020),
    AT(cuMemExportToShareableHandle, 10020), AT(cuMemImportFromShareableHandle, 10020),
    AT(cuMemGetAllocationPropertiesFromHandle, 10020), AT(cuMemGetInfo, 3020),
    AT(cuMemAddressReserve, 10020), AT(cuMemAddressFree, 10020), AT(cuMemMap, 10020),
    AT(cuMemUnmap, 10020), AT(cuMemSetAccess, 10020), AT(cuMemAlloc, 3020), AT(cuMemFree, 3020),
    AT(cuPointerGetAttribute, 4000),
    AT(cuMemHostRegister, 6050), AT(cuMemHostUnregister, 4000), AT(cuMemHostGetDevicePointer, 3020),
    AT(cuMemHostAlloc, 2020), AT(cuMemFreeHost, 2000),

    AT(cuMemcpyAsync, 4000), AT(cuMemcpyHtoDAsync, 3020), AT(cuMemcpyDtoHAsync, 3020),
    AT(cuMemcpyDtoDAsync, 3020), AT(cuMemcpyPeerAsync, 4000), AT(cuMemcpy2DAsync, 3020),
    AT(cuMemcpyHtoD, 3020), AT(cuMemcpyDtoH, 3020), AT(cuMemcpyDtoD, 3020),
    AT(cuMemsetD8Async, 3020), AT(cuMemsetD16Async, 3020), AT(cuMemsetD32Async, 3020),

    AT(cuModuleLoadData, 2000), AT(cuModuleLoadFatBinary, 2000), AT(cuModuleUnload, 2000),
    AT(cuModuleGetFunction, 2000), AT(cuLaunchKernel, 4000),
    /* clang-format on */
};

CUresult cuGetProcAddress(const char *name, void **code, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    CALL(NEEDS_NOTHING);
    REQUIRE(name && code && version <= driver_version());
    if (flags & ~(cuuint64_t)CU_GET_PROC_ADDRESS_LEGACY_STREAM)
        return CUDA_ERROR_NOT_SUPPORTED;
    const struct entry *best = NULL;
    CUdriverProcAddressQueryResult failure = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const struct entry *entry = entries; entry < entries + LENGTH(entries); entry++) {
        if (strcmp(entry->name, name) != 0)
            continue;
        failure = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (entry->since <= version && (!best || entry->since > best->since))
            best = entry;
    }
    *code = best ? (void *)best->code : NULL;
    if (status)
        *status = best ? CU_GET_PROC_ADDRESS_SUCCESS : failure;
    return CUDA_SUCCESS;
}
