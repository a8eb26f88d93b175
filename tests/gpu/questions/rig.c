/* What the experiments share. */
#include "tests/gpu/questions/questions.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

CUstream stream;
struct page *page;

double now_us(void)
{
    return (double)now_ns() / 1000;
}

void start_cuda(void)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxPushCurrent(context));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

pid_t start_child(void (*body)(void))
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        _exit(0);
    }
    return child;
}

void join_child(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

void kill_child(pid_t child)
{
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

void stay(void)
{
    for (;;)
        pause();
}

CUmemAllocationProp exportable(void)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = POSIX_FD,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
}

size_t granularity(void)
{
    static size_t bytes;
    CUmemAllocationProp properties = exportable();
    if (!bytes)
        MUST(cuMemGetAllocationGranularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    return bytes;
}

CUmemGenericAllocationHandle create_granule(void)
{
    CUmemAllocationProp properties = exportable();
    CUmemGenericAllocationHandle handle;
    MUST(cuMemCreate(&handle, granularity(), &properties, 0));
    return handle;
}

CUresult import_granule(CUmemGenericAllocationHandle *handle, int descriptor)
{
    return cuMemImportFromShareableHandle(handle, at((uint64_t)descriptor), POSIX_FD);
}

CUresult map_granule(CUdeviceptr *address, CUmemGenericAllocationHandle handle, int ordinal)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    MUST(cuMemAddressReserve(address, granularity(), 0, 0, 0));
    CUresult result = cuMemMap(*address, granularity(), 0, handle, 0);
    return result != CUDA_SUCCESS ? result : cuMemSetAccess(*address, granularity(), &access, 1);
}

static int ends[2];

static void make_granule(void)
{
    start_cuda();
    CUmemGenericAllocationHandle handle = create_granule();
    CUdeviceptr address;
    int descriptor;
    MUST(map_granule(&address, handle, 0));
    MUST(cuMemsetD32Async(address, PATTERN, granularity() / 4, stream));
    MUST(cuStreamSynchronize(stream));
    MUST(cuMemExportToShareableHandle(&descriptor, handle, POSIX_FD, 0));
    CHECK(wire_send(ends[1], "", 1, NULL, 0, &descriptor, 1));
    stay();
}

int orphaned_granule(void)
{
    int files[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    pid_t maker = start_child(make_granule);
    close(ends[1]);
    CHECK(wire_receive(ends[0], &(char){0}, 1, files, 0) == 1);
    close(ends[0]);
    kill_child(maker);
    return files[0];
}

CUdeviceptr adopt(int descriptor)
{
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    MUST(import_granule(&handle, descriptor));
    MUST(map_granule(&address, handle, 0));
    MUST(cuMemRelease(handle));
    return address;
}

bool is_full_of(CUdeviceptr address, uint32_t value)
{
    size_t count = granularity() / 4, same = 0;
    uint32_t *words = malloc(granularity());
    CHECK(words);
    MUST(cuMemcpyDtoHAsync(words, address, granularity(), stream));
    MUST(cuStreamSynchronize(stream));
    while (same < count && words[same] == value)
        same++;
    free(words);
    return same == count;
}

void *sealed_memory(size_t bytes, unsigned flags, int protection)
{
    int file = memfd_create("questions", MFD_ALLOW_SEALING | flags);
    if (file < 0 || ftruncate(file, (off_t)bytes) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return NULL;
    void *memory = mmap(NULL, bytes, protection, MAP_SHARED, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

CUdeviceptr register_page(void)
{
    CUdeviceptr address;
    MUST(cuMemHostRegister(page, (size_t)getpagesize(), SHARED));
    MUST(cuMemHostGetDevicePointer(&address, page, 0));
    return address;
}

/* The simulator's executor needs the processor, where a GPU does not. */
void await(const _Atomic uint64_t *word, uint64_t value)
{
    while (*word < value)
        if (is_simulated)
            usleep(50);
}
