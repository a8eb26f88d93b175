#include "cuda/driver.h"

#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#ifdef ACCEL_HAVE_CUDA
#include <cudaTypedefs.h>
#define CHECK_SIGNATURE(name, version, ...)                                                        \
    static_assert(__builtin_types_compatible_p(__typeof__(cuda.name), PFN_cu##name##_v##version),  \
                  "cu" #name " has another signature at that version");
CUDA_ENTRY_POINTS(CHECK_SIGNATURE)
static const bool has_kernels = true;
#else
static const bool has_kernels = false;
#endif

enum { OLDEST_DRIVER = 12000 };

struct cuda_driver cuda;
bool cuda_is_inherited;

static struct error_trap load_failure; /* written once, under cuda_load()'s once */

typedef CUresult find_fn(const char *name, void **function, int version, cuuint64_t flags,
                         CUdriverProcAddressQueryResult *found);

static const struct entry_point {
    const char *name;
    int version;
    void *place;
} entry_points[] = {
#define DESCRIBE(name, version, ...) {"cu" #name, version, (void *)&cuda.name},
    CUDA_ENTRY_POINTS(DESCRIBE)};

/* Whether the result tells of a fault in earlier work, after which the context is of no use. */
static bool is_sticky(CUresult result)
{
    return result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_ILLEGAL_ADDRESS ||
           result == CUDA_ERROR_LAUNCH_TIMEOUT || result == CUDA_ERROR_ASSERT ||
           (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

static accel_status status_of(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return ACCEL_RESOURCE_EXHAUSTED;
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_NOT_SUPPORTED:
        return ACCEL_UNAVAILABLE;
    default:
        return ACCEL_INTERNAL;
    }
}

void cuda_set_error(CUresult result, const char *function)
{
    const char *name = NULL;
    const char *text = NULL;
    if (cuda.GetErrorName(result, &name) == CUDA_SUCCESS &&
        cuda.GetErrorString(result, &text) == CUDA_SUCCESS)
        error_set(status_of(result), "%s gave %s (%s)", function, name, text);
    else
        error_set(status_of(result), "%s gave CUDA error %d", function, (int)result);
    if (is_sticky(result))
        error_set(ACCEL_UNAVAILABLE,
                  "earlier work of this process, perhaps another library's, faulted on the GPU, "
                  "which it cannot use again until it restarts: %s",
                  accel_last_error());
}

accel_status cuda_fail_inherited(void)
{
    return fail(ACCEL_UNAVAILABLE,
                "this process was forked from one that had loaded CUDA, which does not survive a "
                "fork; fork before using a GPU, or start the process with exec or spawn");
}

static accel_status fail_stub(void)
{
    return fail(ACCEL_UNAVAILABLE, "libcuda.so.1 is the toolkit's stub, not a driver; take its "
                                   "stubs folder out of LD_LIBRARY_PATH");
}

/* cuDriverGetVersion has had one signature, and is there in drivers too old for anything else. */
static accel_status check_version(void *library)
{
    CUresult (*get_version)(int *) = (CUresult(*)(int *))dlsym(library, "cuDriverGetVersion");
    int version = 0;
    CUresult result = get_version ? get_version(&version) : CUDA_ERROR_NOT_FOUND;
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return fail_stub();
    if (result != CUDA_SUCCESS)
        return fail(ACCEL_UNAVAILABLE, "cuDriverGetVersion gave CUDA error %d", (int)result);
    if (version < OLDEST_DRIVER)
        return fail(ACCEL_UNAVAILABLE, "the NVIDIA driver is for CUDA %d.%d, and accel needs %d.0",
                    version / 1000, version % 1000 / 10, OLDEST_DRIVER / 1000);
    cuda.version = version;
    return ACCEL_OK;
}

static accel_status find_entry_points(void *library)
{
    find_fn *find = (find_fn *)dlsym(library, "cuGetProcAddress_v2");
    if (!find)
        return fail(ACCEL_UNAVAILABLE, "the NVIDIA driver has no cuGetProcAddress_v2");
    for (size_t i = 0; i < ARRAY_LENGTH(entry_points); i++) {
        const struct entry_point *entry = &entry_points[i];
        void *function = NULL;
        CUdriverProcAddressQueryResult found;
        CUresult result =
            find(entry->name, &function, entry->version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found);
        if (result == CUDA_ERROR_STUB_LIBRARY)
            return fail_stub();
        if (result != CUDA_SUCCESS || !function)
            return fail(ACCEL_UNAVAILABLE, "the NVIDIA driver has no %s", entry->name);
        memcpy(entry->place, (const void *)&function, sizeof function);
    }
    return ACCEL_OK;
}

static accel_status initialise(void)
{
    CUresult result = cuda.Init(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return fail_stub();
    if (result == CUDA_ERROR_NO_DEVICE)
        return fail(ACCEL_UNAVAILABLE, "the NVIDIA driver finds no GPU; see CUDA_VISIBLE_DEVICES");
    if (result == CUDA_ERROR_NOT_INITIALIZED) /* another library loaded it before a fork */
        return cuda_fail_inherited();
    if (cuda_check(result, "cuInit") != ACCEL_OK)
        return fail(ACCEL_UNAVAILABLE, "%s", accel_last_error());
    return ACCEL_OK;
}

static void after_fork_in_child(void)
{
    cuda_is_inherited = load_failure.status == ACCEL_OK;
}

static accel_status open_driver(void)
{
    if (!has_kernels)
        return fail(ACCEL_UNAVAILABLE, "this library was built without the CUDA toolkit");
    if (pthread_atfork(NULL, NULL, after_fork_in_child) != 0)
        return fail_no_memory();
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(ACCEL_UNAVAILABLE, "there is no NVIDIA driver: %s", dlerror());
    if (check_version(library) != ACCEL_OK || find_entry_points(library) != ACCEL_OK)
        return error_status();
    return initialise();
}

static void load(void)
{
    if (open_driver() != ACCEL_OK)
        error_save(&load_failure);
}

accel_status cuda_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (cuda_is_inherited)
        return cuda_fail_inherited();
    pthread_once(&once, load);
    if (load_failure.status != ACCEL_OK)
        error_restore(&load_failure);
    return load_failure.status;
}
