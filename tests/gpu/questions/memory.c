/* Questions 1 and 6 to 10: memory, and who can use it. */
#include "tests/gpu/questions/questions.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { NOBODY = 65534 };

void ask_survival(int variant)
{
    (void)variant;
    int descriptor = orphaned_granule();
    usleep(is_simulated ? 10000 : 3000000); /* time for the driver to shut an unused GPU down */
    start_cuda();
    CHECK(is_full_of(adopt(descriptor), PATTERN));
    say("yes, with its contents");
}

void ask_registration(int kind)
{
    enum { BYTES = 16 << 20 };
    bool is_read_only = kind == HOST_READ_ONLY;
    void *memory = sealed_memory(BYTES, kind == HOST_HUGETLB ? MFD_HUGETLB : 0,
                                 is_read_only ? PROT_READ : PROT_READ | PROT_WRITE);
    if (!memory) {
        say("not tried: there is no such memory here");
        return;
    }
    if (!is_read_only)
        memset(memory, 1, BYTES);
    start_cuda();
    if (kind == HOST_NO_MEMLOCK)
        CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0}) == 0 &&
              (geteuid() != 0 || setuid(NOBODY) == 0));
    double start = now_us();
    CUresult result = cuMemHostRegister(memory, BYTES,
                                        SHARED | (is_read_only ? CU_MEMHOSTREGISTER_READ_ONLY : 0));
    double taken = now_us() - start;
    say("%s, ", name_of(result));
    say_time(taken);
}

void ask_allocation(int variant)
{
    (void)variant;
    enum { IMPORTS = 20 };
    int descriptor = orphaned_granule();
    start_cuda();
    CUdeviceptr address = adopt(descriptor);
    double start = now_us();
    for (int i = 0; i < IMPORTS; i++)
        adopt(descriptor);
    double each = (now_us() - start) / IMPORTS;
    say("granularity %zu KiB; import and map ", granularity() >> 10);
    say_time(each);

    CUmemGenericAllocationHandle used = create_granule();
    MUST(map_granule(&address, used, 0));
    MUST(cuMemsetD32Async(address, PATTERN, granularity() / 4, stream));
    MUST(cuStreamSynchronize(stream));
    MUST(cuMemUnmap(address, granularity()));
    MUST(cuMemRelease(used));
    MUST(map_granule(&address, create_granule(), 0));
    say("; new memory was %szero", is_full_of(address, 0) ? "" : "not ");
}

void ask_descriptor_limit(int variant)
{
    (void)variant;
    start_cuda();
    CUmemGenericAllocationHandle handle = create_granule();
    CUresult result = CUDA_SUCCESS;
    int count = 0;
    while (count < 500 &&
           (result = cuMemExportToShareableHandle(&(int){0}, handle, POSIX_FD, 0)) == CUDA_SUCCESS)
        count++;
    say(result == CUDA_SUCCESS ? "%d" : "%d, then %s", count, name_of(result));
}

/* Only mistakes for which the header promises an error or nothing, and none that it calls
 * undefined.
 */
void ask_misuse(int variant)
{
    (void)variant;
    start_cuda();
    size_t unit = granularity();
    CUmemAllocationProp properties = exportable();
    CUmemGenericAllocationHandle handle, other;
    CUdeviceptr address;
    MUST(cuMemCreate(&handle, 2 * unit, &properties, 0));
    MUST(cuMemAddressReserve(&address, 4 * unit, 0, 0, 0));
    say("odd size %s; ", name_of(cuMemCreate(&other, unit / 2, &properties, 0)));
    say("foreign descriptor %s; ", name_of(import_granule(&other, memfd_create("foreign", 0))));
    say("offset %s; ", name_of(cuMemMap(address + 3 * unit, unit, unit, handle, 0)));
    MUST(cuMemMap(address, 2 * unit, 0, handle, 0));
    say("mapping twice %s; ", name_of(cuMemMap(address, 2 * unit, 0, handle, 0)));
    say("unmapping half %s", name_of(cuMemUnmap(address, unit)));
}

void ask_without_context(int variant)
{
    (void)variant;
    int descriptor;
    MUST(cuInit(0));
    MUST(cuMemExportToShareableHandle(&descriptor, create_granule(), POSIX_FD, 0));
    CUdeviceptr address = adopt(descriptor);
    MUST(cuMemUnmap(address, granularity()));
    MUST(cuMemAddressFree(address, granularity()));
    say("all work");
}

/* Hides the first of the GPUs that are visible. */
static void hide_first_gpu(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"),
               *rest = strchr(visible ? visible : ",1", ',');
    setenv("CUDA_VISIBLE_DEVICES", rest ? rest + 1 : "", 1);
}

void ask_importer(int kind)
{
    int descriptor = orphaned_granule();
    if (kind == IMPORTER_HIDDEN) {
        hide_first_gpu();
    } else if (kind == IMPORTER_OTHER_USER
                   ? geteuid() != 0 || setuid(NOBODY) != 0
                   : unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET) != 0) {
        say("not tried: that takes privilege");
        return;
    }
    CUresult result = cuInit(0);
    if (result != CUDA_SUCCESS)
        say("cuInit gives %s", name_of(result));
    else
        say("%s", name_of(import_granule(&(CUmemGenericAllocationHandle){0}, descriptor)));
}

void ask_peer(int variant)
{
    (void)variant;
    int descriptor = orphaned_granule(), count, is_peer;
    start_cuda();
    MUST(cuDeviceGetCount(&count));
    if (count < 2) {
        say("not tried: there is one GPU");
        return;
    }
    CUmemGenericAllocationHandle handle;
    MUST(cuDeviceCanAccessPeer(&is_peer, 1, 0));
    MUST(import_granule(&handle, descriptor));
    say("%s; they are %speers", name_of(map_granule(&(CUdeviceptr){0}, handle, 1)),
        is_peer ? "" : "not ");
}

/* PyTorch and CuPy ask this of a pointer that they did not allocate. */
void ask_pointer_attributes(int variant)
{
    (void)variant;
    int descriptor = orphaned_granule(), ordinal = -1;
    unsigned type = 0;
    start_cuda();
    CUdeviceptr inside = adopt(descriptor) + 256;
    MUST(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, inside));
    MUST(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, inside));
    say("%s memory of GPU %d", type == CU_MEMORYTYPE_DEVICE ? "device" : "other", ordinal);
}

void ask_platform(int variant)
{
    (void)variant;
    static const struct {
        const char *name;
        CUdevice_attribute attribute;
    } attributes[] = {
        {"unified addressing", CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING},
        {"VMM", CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED},
        {"descriptors", CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED},
        {"registration", CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED},
        {"64-bit values", CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS},
        {"NUMA node", CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID},
        {"MPS", CU_DEVICE_ATTRIBUTE_MPS_ENABLED},
        {"compute mode", CU_DEVICE_ATTRIBUTE_COMPUTE_MODE},
        {"integrated", CU_DEVICE_ATTRIBUTE_INTEGRATED},
    };
    struct utsname system;
    char name[128];
    int value;
    CHECK(uname(&system) == 0);
    MUST(cuInit(0));
    MUST(cuDriverGetVersion(&value));
    MUST(cuDeviceGetName(name, sizeof name, 0));
    say("%s, CUDA %d.%d, Linux %s on %s%s", name, value / 1000, value % 1000 / 10, system.release,
        system.machine, access("/dev/dxg", F_OK) == 0 ? ", under WSL2" : "");
    for (size_t i = 0; i < LENGTH(attributes); i++)
        if (cuDeviceGetAttribute(&value, attributes[i].attribute, 0) == CUDA_SUCCESS)
            say("%s%s %d", i ? ", " : "\n    ", attributes[i].name, value);
}
