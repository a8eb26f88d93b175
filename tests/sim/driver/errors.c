/* The names of the errors that the simulator returns, or that a test may ask it to. */
#include "tests/sim/driver/driver.h"

CUresult cuGetErrorName(CUresult error, const char **name)
{
    static const struct {
        CUresult error;
        const char *name;
    } names[] = {
#define NAMED(error) {CUDA_ERROR_##error, "CUDA_ERROR_" #error}
        /* clang-format off */
        {CUDA_SUCCESS, "CUDA_SUCCESS"},
        NAMED(INVALID_VALUE), NAMED(OUT_OF_MEMORY), NAMED(NOT_INITIALIZED), NAMED(DEINITIALIZED),
        NAMED(STUB_LIBRARY), NAMED(DEVICE_UNAVAILABLE), NAMED(NO_DEVICE), NAMED(INVALID_DEVICE),
        NAMED(INVALID_IMAGE), NAMED(INVALID_CONTEXT), NAMED(NO_BINARY_FOR_GPU),
        NAMED(ECC_UNCORRECTABLE), NAMED(INVALID_PTX), NAMED(UNSUPPORTED_PTX_VERSION),
        NAMED(OPERATING_SYSTEM), NAMED(INVALID_HANDLE), NAMED(NOT_FOUND), NAMED(NOT_READY),
        NAMED(ILLEGAL_ADDRESS), NAMED(LAUNCH_OUT_OF_RESOURCES), NAMED(CONTEXT_IS_DESTROYED),
        NAMED(HOST_MEMORY_ALREADY_REGISTERED), NAMED(HOST_MEMORY_NOT_REGISTERED),
        NAMED(MISALIGNED_ADDRESS), NAMED(LAUNCH_FAILED), NAMED(NOT_PERMITTED), NAMED(NOT_SUPPORTED),
        NAMED(SYSTEM_NOT_READY), NAMED(SYSTEM_DRIVER_MISMATCH), NAMED(UNKNOWN),
        /* clang-format on */
    };
    for (size_t i = 0; i < LENGTH(names); i++) {
        if (names[i].error == error) {
            *name = names[i].name;
            return CUDA_SUCCESS;
        }
    }
    *name = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return cuGetErrorName(error, text);
}
