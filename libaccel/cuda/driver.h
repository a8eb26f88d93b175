/* The CUDA driver, which is loaded when a GPU is first wanted, and never unloaded. */
#ifndef ACCEL_CUDA_DRIVER_H
#define ACCEL_CUDA_DRIVER_H

#include "base/error.h"
#include "cuda/types.h"

/* Each entry point without its "cu", the version whose signature this is, and that signature. A
 * later version may give the same name other arguments. The build checks each line against the
 * toolkit's cudaTypedefs.h. */
#define CUDA_ENTRY_POINTS(X)                                                                       \
    X(Init, 2000, unsigned)                                                                        \
    X(GetErrorName, 6000, CUresult, const char **)                                                 \
    X(GetErrorString, 6000, CUresult, const char **)                                               \
    X(DeviceGetCount, 2000, int *)                                                                 \
    X(DeviceGet, 2000, CUdevice *, int)                                                            \
    X(DeviceGetUuid, 11040, CUuuid *, CUdevice)                                                    \
    X(DeviceGetAttribute, 2000, int *, CUdevice_attribute, CUdevice)                               \
    X(DeviceGetPCIBusId, 4010, char *, int, CUdevice)                                              \
    X(DevicePrimaryCtxRetain, 7000, CUcontext *, CUdevice)                                         \
    X(CtxPushCurrent, 4000, CUcontext)                                                             \
    X(CtxPopCurrent, 4000, CUcontext *)                                                            \
    X(CtxSynchronize, 2000, void)                                                                  \
    X(MemGetAllocationGranularity, 10020, size_t *, const CUmemAllocationProp *,                   \
      CUmemAllocationGranularity_flags)                                                            \
    X(MemCreate, 10020, CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *,       \
      unsigned long long)                                                                          \
    X(MemRelease, 10020, CUmemGenericAllocationHandle)                                             \
    X(MemExportToShareableHandle, 10020, void *, CUmemGenericAllocationHandle,                     \
      CUmemAllocationHandleType, unsigned long long)                                               \
    X(MemImportFromShareableHandle, 10020, CUmemGenericAllocationHandle *, void *,                 \
      CUmemAllocationHandleType)                                                                   \
    X(MemAddressReserve, 10020, CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long)    \
    X(MemAddressFree, 10020, CUdeviceptr, size_t)                                                  \
    X(MemMap, 10020, CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle,                    \
      unsigned long long)                                                                          \
    X(MemUnmap, 10020, CUdeviceptr, size_t)                                                        \
    X(MemSetAccess, 10020, CUdeviceptr, size_t, const CUmemAccessDesc *, size_t)                   \
    X(MemHostRegister, 6050, void *, size_t, unsigned)                                             \
    X(MemHostUnregister, 4000, void *)                                                             \
    X(MemHostGetDevicePointer, 3020, CUdeviceptr *, void *, unsigned)                              \
    X(ThreadExchangeStreamCaptureMode, 10010, CUstreamCaptureMode *)                               \
    X(StreamCreate, 2000, CUstream *, unsigned)                                                    \
    X(StreamDestroy, 4000, CUstream)                                                               \
    X(StreamSynchronize, 2000, CUstream)                                                           \
    X(StreamQuery, 2000, CUstream)                                                                 \
    X(StreamWaitEvent, 3020, CUstream, CUevent, unsigned)                                          \
    X(StreamWriteValue64, 11070, CUstream, CUdeviceptr, cuuint64_t, unsigned)                      \
    X(StreamWaitValue64, 11070, CUstream, CUdeviceptr, cuuint64_t, unsigned)                       \
    X(EventCreate, 2000, CUevent *, unsigned)                                                      \
    X(EventDestroy, 4000, CUevent)                                                                 \
    X(EventRecord, 2000, CUevent, CUstream)                                                        \
    X(MemcpyHtoDAsync, 3020, CUdeviceptr, const void *, size_t, CUstream)                          \
    X(MemcpyDtoHAsync, 3020, void *, CUdeviceptr, size_t, CUstream)                                \
    X(MemcpyDtoDAsync, 3020, CUdeviceptr, CUdeviceptr, size_t, CUstream)                           \
    X(MemcpyPeerAsync, 4000, CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream)     \
    X(MemsetD8Async, 3020, CUdeviceptr, unsigned char, size_t, CUstream)                           \
    X(ModuleLoadData, 2000, CUmodule *, const void *)                                              \
    X(ModuleGetFunction, 2000, CUfunction *, CUmodule, const char *)                               \
    X(LaunchKernel, 4000, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
      unsigned, CUstream, void **, void **)

/* For use once cuda_load() has succeeded in this very process. */
extern struct cuda_driver {
#define DECLARE(name, version, ...) CUresult (*name)(__VA_ARGS__);
    CUDA_ENTRY_POINTS(DECLARE)
#undef DECLARE
    int version; /* 13000 for 13.0 */
} cuda;

/* Loads and initialises the driver, once. UNAVAILABLE with the cause, the same each time. */
accel_status cuda_load(void);

/* Whether this process was forked from one that had the driver. It must make no call to it. */
extern bool cuda_is_inherited;

/* UNAVAILABLE in such a process. */
COLD accel_status cuda_fail_inherited(void);

/* Sets the last error from a failed call: RESOURCE_EXHAUSTED for a lack of memory, UNAVAILABLE for
 * what the GPU cannot do or, after a fault, can do no more, and otherwise INTERNAL. */
COLD void cuda_set_error(CUresult result, const char *function);

/* For the library's own threads, before their calls. By default those could break a graph that
 * another thread of the program is capturing. */
static inline void cuda_spare_captures(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuda.ThreadExchangeStreamCaptureMode(&mode);
}

static inline accel_status cuda_check(CUresult result, const char *function)
{
    if (likely(result == CUDA_SUCCESS))
        return ACCEL_OK;
    cuda_set_error(result, function);
    return error_status();
}

/* Calls an entry point and evaluates to a status, as in CU(StreamQuery, stream). */
#define CU(name, ...) cuda_check(cuda.name(__VA_ARGS__), "cu" #name)

#endif
