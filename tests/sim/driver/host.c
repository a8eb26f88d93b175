/* Pinned host memory, which the executor maps too, at a device address. */
#include "tests/sim/driver/driver.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE };

static struct pinned *all;

static struct pinned *overlapping(const char *start, uint64_t bytes)
{
    struct pinned *pinned = all;
    while (pinned && (pinned->start >= start + bytes || pinned->start + pinned->bytes <= start))
        pinned = pinned->next;
    return pinned;
}

struct pinned *pinned_at(const void *pointer)
{
    return overlapping(pointer, 1);
}

static uint64_t whole_pages(uint64_t bytes)
{
    return round_up(bytes, (uint64_t)getpagesize());
}

static void account(const struct pinned *pinned, int sign)
{
    if (pinned->kind == PINNED_STAGING)
        return;
    usage.registrations += sign;
    usage.pinned_bytes += sign * (int64_t)pinned->bytes;
}

/* Gives it a device address and lists a copy of it. Closes the file. */
static CUresult share(struct pinned *pinned, int file, uint64_t offset)
{
    struct memory_map map = {
        .bytes = whole_pages(pinned->bytes), .offset = offset, .is_host = true};
    map.is_pinned_file = pinned->kind == PINNED_FILE;
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (pinned->flags & CU_MEMHOSTREGISTER_PORTABLE || gpu == pinned->owner->gpu)
            map.protection[gpu] =
                pinned->flags & CU_MEMHOSTREGISTER_READ_ONLY ? PROT_READ : READ_WRITE;
    CUresult result = address_reserve(map.bytes, 0, &map.address);
    if (result == CUDA_SUCCESS) {
        result = mapping_add(&map, (int[]){file, -1}, pinned->owner->gpu);
        if (result != CUDA_SUCCESS)
            address_free(map.address);
    }
    close(file);
    TRY(result);
    pinned->address = map.address;
    pinned->next = all;
    all = memcpy(allocate_zeroed(sizeof *pinned), pinned, sizeof *pinned);
    account(pinned, 1);
    return CUDA_SUCCESS;
}

static CUresult pinned_allocate(struct pinned *pinned)
{
    int file = memfd_create("cusim-pinned", MFD_CLOEXEC);
    if (file < 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pinned->start = MAP_FAILED;
    if (ftruncate(file, (off_t)whole_pages(pinned->bytes)) == 0)
        pinned->start = mmap(NULL, pinned->bytes, READ_WRITE, MAP_SHARED, file, 0);
    if (pinned->start == MAP_FAILED) {
        close(file);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUresult result = share(pinned, file, 0);
    if (result != CUDA_SUCCESS)
        munmap(pinned->start, pinned->bytes);
    return result;
}

/* Puts other pages in the place of a range, with the same contents. */
static void replace_pages(char *start, uint64_t bytes, char *pages)
{
    bytes = whole_pages(bytes);
    if (pages == MAP_FAILED || mremap(memcpy(pages, start, bytes), bytes, bytes,
                                      MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
        undefined("cannot move the pages at %p", (void *)start);
}

/* The executor cannot map private memory, so shared pages stand in for it meanwhile. */
static CUresult register_private(struct pinned *pinned, struct backing *backing)
{
    char *start = pinned->start;
    if (!backing->is_writable || pinned->bytes != whole_pages(pinned->bytes))
        return CUDA_ERROR_NOT_SUPPORTED;
    pinned->kind = PINNED_PRIVATE;
    TRY(pinned_allocate(pinned));
    replace_pages(start, pinned->bytes, pinned->start);
    all->start = start;
    all->inode = backing_find(start, pinned->bytes, backing) ? backing->inode : 0;
    return CUDA_SUCCESS;
}

static CUresult register_file(struct pinned *pinned, const struct backing *backing)
{
    int file = backing_reopen(backing);
    if (file < 0)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct statfs system;
    bool is_memory = fstatfs(file, &system) == 0 &&
                     (system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC);
    int commit = backing->is_writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if ((backing->is_writable && !is_memory) ||
        madvise(pinned->start, pinned->bytes, commit) != 0) {
        close(file);
        return CUDA_ERROR_INVALID_VALUE;
    }
    pinned->kind = PINNED_FILE;
    pinned->inode = backing->inode;
    return share(pinned, file, backing->offset);
}

static CUresult check_limit(uint64_t bytes)
{
    return bytes > settings.pin_limit - (uint64_t)usage.pinned_bytes ? CUDA_ERROR_OUT_OF_MEMORY
                                                                     : CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *start, size_t bytes, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    streams_maybe_drain();
    struct pinned pinned = {
        .start = start, .bytes = bytes, .flags = flags, .owner = context_current()};
    bool is_read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY;
    if (flags & CU_MEMHOSTREGISTER_IOMEMORY ||
        !device_attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, pinned.owner->gpu) ||
        (is_read_only && !device_attribute(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED,
                                           pinned.owner->gpu)))
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(start && bytes > 0 && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY);
    if (overlapping(start, bytes))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    struct backing backing;
    REQUIRE((uintptr_t)start % (uintptr_t)getpagesize() == 0); /* policy */
    REQUIRE(backing_find(start, bytes, &backing) && (backing.is_writable || is_read_only));
    TRY(check_limit(bytes));
    return backing.is_shared ? register_file(&pinned, &backing)
                             : register_private(&pinned, &backing);
}

static void check_still_mapped(const struct pinned *pinned)
{
    struct backing backing;
    if (pinned->inode &&
        (!backing_find(pinned->start, pinned->bytes, &backing) || backing.inode != pinned->inode))
        undefined("the host memory at %p was unmapped while registered", (void *)pinned->start);
}

__attribute__((destructor)) static void check_all_still_mapped(void)
{
    if (is_forked())
        return;
    driver_lock();
    for (const struct pinned *pinned = all; pinned; pinned = pinned->next)
        check_still_mapped(pinned);
    driver_unlock();
}

static void pinned_remove(struct pinned *pinned)
{
    check_still_mapped(pinned);
    mapping_remove(pinned->address);
    address_free(pinned->address);
    if (pinned->kind == PINNED_PRIVATE)
        replace_pages(pinned->start, pinned->bytes,
                      mmap(NULL, pinned->bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    else if (pinned->kind != PINNED_FILE)
        munmap(pinned->start, pinned->bytes);
    account(pinned, -1);
    struct pinned **link = &all;
    while (*link != pinned)
        link = &(*link)->next;
    *link = pinned->next;
    free(pinned);
}

void pinned_destroy(CUcontext context)
{
    for (struct pinned *pinned = all, *next; pinned; pinned = next) {
        next = pinned->next;
        if (pinned->owner == context)
            pinned_remove(pinned);
    }
}

CUresult pinned_borrow(uint64_t bytes, struct pinned **buffer)
{
    enum { SMALLEST = 64 << 10 };
    for (struct pinned *pinned = all, *next; pinned; pinned = next) {
        next = pinned->next;
        if (pinned->kind != PINNED_STAGING || pinned->owner || !link_has_passed(pinned->last_use))
            continue;
        if (pinned->bytes >= bytes) {
            pinned->owner = context_current();
            *buffer = pinned;
            return CUDA_SUCCESS;
        }
        pinned_remove(pinned);
    }
    TRY(pinned_allocate(&(struct pinned){.bytes = round_up(bytes, SMALLEST),
                                         .kind = PINNED_STAGING,
                                         .flags = CU_MEMHOSTREGISTER_PORTABLE,
                                         .owner = context_current()}));
    *buffer = all;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *start)
{
    CALL(NEEDS_CONTEXT);
    streams_maybe_drain();
    struct pinned *pinned = pinned_at(start);
    if (!pinned || pinned->start != start || pinned->kind >= PINNED_ALLOCATED)
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    pinned_remove(pinned);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *pointer, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    const struct pinned *pinned = pinned_at(pointer);
    REQUIRE(address && flags == 0 && pinned && pinned->flags & CU_MEMHOSTREGISTER_DEVICEMAP);
    REQUIRE(mapping_allows(pinned->address, 1, context_current()->gpu, PROT_READ));
    *address = pinned->address + (uint64_t)((char *)pointer - pinned->start);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    streams_maybe_drain();
    REQUIRE(pointer && bytes > 0 && flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED);
    TRY(check_limit(bytes));
    /* PORTABLE and DEVICEMAP have the same values as for a registration. */
    struct pinned pinned = {
        .bytes = bytes, .kind = PINNED_ALLOCATED, .flags = flags, .owner = context_current()};
    TRY(pinned_allocate(&pinned));
    *pointer = memset(pinned.start, 0xff, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer)
{
    CALL(NEEDS_CONTEXT);
    streams_maybe_drain();
    struct pinned *pinned = pinned_at(pointer);
    REQUIRE(pinned && pinned->start == pointer && pinned->kind == PINNED_ALLOCATED);
    pinned_remove(pinned);
    return CUDA_SUCCESS;
}
