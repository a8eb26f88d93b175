#include "tests/sim/tests/common.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

CUcontext primary;
CUstream stream, other;

void start(void)
{
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    OK(cuCtxPushCurrent(primary));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
}

void assert_aborts(void (*body)(void), const char *words)
{
    int output = memfd_create("stderr", 0), status;
    pid_t child = fork();
    if (child == 0) {
        dup2(output, STDERR_FILENO);
        signal(SIGABRT, SIG_DFL); /* or a sanitizer would report it */
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        start();
        body();
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    char text[1024] = "";
    ck_assert_int_ge(pread(output, text, sizeof text - 1, 0), 0);
    ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && strstr(text, words),
                  "expected an abort with \"%s\", got status %#x: %s", words, status, text);
    close(output);
}

CUmemAllocationProp properties_for(int ordinal)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = POSIX_FD,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
}

CUmemGenericAllocationHandle create(void)
{
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = properties_for(0);
    OK(cuMemCreate(&handle, GRANULE, &properties, 0));
    return handle;
}

CUresult import(CUmemGenericAllocationHandle *handle, int descriptor)
{
    return cuMemImportFromShareableHandle(handle, at((uint64_t)descriptor), POSIX_FD);
}

CUresult allow(CUdeviceptr address, int ordinal, CUmemAccess_flags flags)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, ordinal}, flags};
    return cuMemSetAccess(address, GRANULE, &access, 1);
}

CUdeviceptr map(CUmemGenericAllocationHandle handle)
{
    CUdeviceptr address;
    OK(cuMemAddressReserve(&address, GRANULE, 0, 0, 0));
    OK(cuMemMap(address, GRANULE, 0, handle, 0));
    OK(allow(address, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    return address;
}

uint32_t word_at(CUdeviceptr address)
{
    uint32_t word;
    OK(cuMemcpyDtoHAsync(&word, address, sizeof word, stream));
    return word;
}

struct host host_new(void)
{
    struct host host = {.file = memfd_create("host", MFD_CLOEXEC)};
    require(ftruncate(host.file, PAGES) == 0);
    host.words = mmap(NULL, PAGES, PROT_READ | PROT_WRITE, MAP_SHARED, host.file, 0);
    require(host.words != MAP_FAILED);
    return host;
}

CUdeviceptr host_register(struct host host)
{
    CUdeviceptr address;
    OK(cuMemHostRegister((void *)host.words, PAGES, SHARED));
    OK(cuMemHostGetDevicePointer(&address, (void *)host.words, 0));
    return address;
}

const void *samples_image(void)
{
    int file = open(build_path("sim/samples.fatbin"), O_RDONLY);
    const void *image =
        mmap(NULL, (size_t)lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    require(image != MAP_FAILED && close(file) == 0);
    return image;
}

CUfunction sample(const char *name)
{
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, samples_image()));
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

CUresult scale(CUdeviceptr to, CUdeviceptr from, int count, CUstream on)
{
    struct {
        CUdeviceptr from, to;
        int count;
    } job = {from, to, count};
    return LAUNCH("sample_scale", 3, 64, on, &(char){0}, &job, &(double){2});
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("simulator");
    sim = cusim_find();
    add_state_tests(suite);
    add_memory_tests(suite);
    add_order_tests(suite);
    add_kernel_tests(suite);
    return suite;
}
