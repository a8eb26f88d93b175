/* Physical device memory.
 *
 * An allocation is a memfd and a tag: a socket, never connected, whose abstract name gives the
 * size. The kernel's list of sockets is thus a ledger that no death can leave wrong. A handle or an
 * exported descriptor is another socket with those two in its queue. So it keeps the memory alive,
 * cannot be mapped, and tells fstat nothing. */
#include "tests/sim/driver/driver.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define MAGIC UINT64_C(0x6d656d6d69737563)
enum { JUNK_BYTES = 16 << 20 }; /* filling more would make large allocations slow */

static struct handle {
    struct handle *next;
    CUmemGenericAllocationHandle number;
    int carrier;
} * handles;

void close_both(const int files[2])
{
    for (int i = 0; i < 2; i++)
        if (files[i] >= 0)
            close(files[i]);
}

static uint64_t ledger_bytes(uint64_t machine, int gpu)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    if (!sockets)
        return 0;
    char prefix[64], line[512];
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "@cusim/%" PRIx64 "/", machine);
    uint64_t bytes = 0;
    while (fgets(line, sizeof line, sockets)) {
        char *name = strstr(line, prefix);
        if (name && (strtol(name + length, &name, 10) == gpu || gpu < 0))
            bytes += strtoull(name + 1, NULL, 10);
    }
    fclose(sockets);
    return bytes;
}

int64_t allocated_bytes(int gpu)
{
    return (int64_t)ledger_bytes(settings.gpus ? settings.machine : machine_name(), gpu);
}

static uint64_t free_bytes(int gpu)
{
    uint64_t used = (uint64_t)allocated_bytes(gpu);
    return used < settings.memory_bytes ? settings.memory_bytes - used : 0;
}

static bool name_tag(int tag, const struct allocation *allocation)
{
    struct stat unique;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (fstat(tag, &unique) != 0)
        return false;
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                          "cusim/%" PRIx64 "/%d/%" PRIu64 "/%ju", settings.machine, allocation->gpu,
                          allocation->bytes, (uintmax_t)unique.st_ino);
    return bind(tag, (struct sockaddr *)&address, (socklen_t)(sizeof(sa_family_t) + 1 + length)) ==
           0;
}

/* All ones, which is NaN in every floating type. */
static bool fill_with_junk(int file, uint64_t bytes)
{
    static char junk[64 << 10];
    memset(junk, 0xff, sizeof junk);
    for (uint64_t done = 0; done < bytes && done < JUNK_BYTES; done += sizeof junk)
        if (write(file, junk, bytes - done < sizeof junk ? bytes - done : sizeof junk) < 0)
            return false;
    return true;
}

CUresult allocation_create(const struct allocation *allocation, int files[2])
{
    uint64_t bytes = allocation->bytes;
    if (bytes > free_bytes(allocation->gpu))
        return CUDA_ERROR_OUT_OF_MEMORY;
    files[0] = memfd_create("cusim-device", MFD_CLOEXEC);
    files[1] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (ftruncate(files[0], (off_t)(bytes + bytes / SHADOW_RATIO)) == 0 &&
        fill_with_junk(files[0], bytes) && name_tag(files[1], allocation))
        return CUDA_SUCCESS;
    close_both(files);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/* Closes the files. */
static CUresult pack(const struct allocation *allocation, const int files[2], int *carrier)
{
    int ends[2] = {-1, -1};
    bool is_sent = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
                   wire_send(ends[1], allocation, sizeof *allocation, NULL, 0, files, 2);
    close_both(files);
    if (!is_sent) {
        close_both(ends);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    close(ends[1]);
    *carrier = ends[0];
    return CUDA_SUCCESS;
}

static CUresult unpack(int carrier, struct allocation *allocation, int files[2])
{
    long bytes =
        wire_receive(carrier, allocation, sizeof *allocation, files, MSG_PEEK | MSG_DONTWAIT);
    bool is_ours = bytes == sizeof *allocation && allocation->magic == MAGIC;
    if (is_ours && files[1] >= 0)
        return CUDA_SUCCESS;
    close_both(files);
    return is_ours ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_ERROR_INVALID_VALUE;
}

static CUresult add_handle(const struct allocation *allocation, const int files[2],
                           CUmemGenericAllocationHandle *number)
{
    static CUmemGenericAllocationHandle last = 0x1000;
    int carrier;
    TRY(pack(allocation, files, &carrier));
    struct handle *handle = allocate_zeroed(sizeof *handle);
    *handle = (struct handle){handles, ++last, carrier};
    handles = handle;
    usage.handles++;
    *number = handle->number;
    return CUDA_SUCCESS;
}

static struct handle **find_handle(CUmemGenericAllocationHandle number)
{
    for (struct handle **link = &handles; *link; link = &(*link)->next)
        if ((*link)->number == number)
            return link;
    undefined("%#llx is not a memory handle, or was released", number);
}

CUresult allocation_open(CUmemGenericAllocationHandle handle, struct allocation *allocation,
                         int files[2])
{
    return unpack((*find_handle(handle))->carrier, allocation, files);
}

static CUresult read_properties(const CUmemAllocationProp *wanted, struct allocation *allocation)
{
    static const CUmemAllocationProp zero;
    REQUIRE(wanted && wanted->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
            !wanted->win32HandleMetaData);
    REQUIRE(memcmp(wanted->allocFlags.reserved, zero.allocFlags.reserved,
                   sizeof zero.allocFlags.reserved) == 0);
    REQUIRE(wanted->location.type != CU_MEM_LOCATION_TYPE_INVALID);
    *allocation = (struct allocation){MAGIC, .is_exportable = wanted->requestedHandleTypes};
    if (wanted->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        wanted->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return CUDA_ERROR_NOT_SUPPORTED;
    TRY(device_gpu(wanted->location.id, &allocation->gpu));
    bool is_supported =
        device_attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                         allocation->gpu) &&
        (!allocation->is_exportable ||
         device_attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
                          allocation->gpu));
    return is_supported ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    CALL(NEEDS_INIT);
    struct allocation allocation;
    TRY(read_properties(properties, &allocation));
    REQUIRE(granularity && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *granularity = settings.granularity;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    CALL(NEEDS_INIT);
    struct allocation allocation;
    int files[2];
    TRY(read_properties(properties, &allocation));
    REQUIRE(handle && flags == 0 && bytes > 0 && bytes % settings.granularity == 0);
    allocation.bytes = bytes;
    TRY(allocation_create(&allocation, files));
    return add_handle(&allocation, files, handle);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle number)
{
    CALL(NEEDS_INIT);
    struct handle **link = find_handle(number), *handle = *link;
    *link = handle->next;
    close(handle->carrier);
    free(handle);
    usage.handles--;
    return CUDA_SUCCESS;
}

/* The descriptor is not close-on-exec, since the real driver does not promise that. */
CUresult cuMemExportToShareableHandle(void *result, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    CALL(NEEDS_INIT);
    struct allocation allocation;
    int files[2];
    REQUIRE(result && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    TRY(allocation_open(handle, &allocation, files));
    if (!allocation.is_exportable) {
        close_both(files);
        return CUDA_ERROR_INVALID_VALUE;
    }
    TRY(pack(&allocation, files, result));
    fcntl(*(int *)result, F_SETFD, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *descriptor,
                                        CUmemAllocationHandleType type)
{
    CALL(NEEDS_INIT);
    struct allocation allocation;
    int files[2];
    REQUIRE(handle && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    REQUIRE((uintptr_t)descriptor <= INT32_MAX);
    TRY(unpack((int)(uintptr_t)descriptor, &allocation, files));
    if (device_ordinal(allocation.gpu) >= 0)
        return add_handle(&allocation, files, handle);
    close_both(files);
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle handle)
{
    CALL(NEEDS_INIT);
    struct allocation allocation;
    int files[2];
    REQUIRE(properties);
    TRY(allocation_open(handle, &allocation, files));
    close_both(files);
    *properties = (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = allocation.is_exportable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                                                         : CU_MEM_HANDLE_TYPE_NONE,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, device_ordinal(allocation.gpu)},
    };
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(available && total);
    *available = free_bytes(context_current()->gpu);
    *total = settings.memory_bytes;
    return CUDA_SUCCESS;
}
