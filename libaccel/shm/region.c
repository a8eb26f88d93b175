#include "shm/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static accel_status check_file(int fd, uint64_t *bytes)
{
    struct stat info;
    struct accel_shm_header header;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &info) != 0 ||
        pread(fd, &header, sizeof header, 0) != sizeof header || header.magic != ACCEL_SHM_MAGIC)
        return fail(ACCEL_DATA_LOSS, "the descriptor is not a domain's sealed memory");
    if (header.version != ACCEL_SHM_VERSION)
        return fail(ACCEL_FAILED_PRECONDITION, "the domain's memory has layout version %u, not %u",
                    (unsigned)header.version, ACCEL_SHM_VERSION);
    *bytes = (uint64_t)info.st_size;
    if (*bytes <= accel_shm_offset(ACCEL_SHM_HEAP) || *bytes % ACCEL_SHM_HUGE_PAGE != 0 ||
        *bytes - accel_shm_offset(ACCEL_SHM_HEAP) != header.heap_bytes)
        return fail(ACCEL_DATA_LOSS, "the domain's memory does not have the size in its header");
    return ACCEL_OK;
}

static void *map_nothing(void *address, uint64_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    return mmap(address, bytes, PROT_NONE, flags, -1, 0);
}

/* The kernel maps a huge page as one only at an aligned address. */
static char *reserve_aligned(uint64_t bytes)
{
    char *start = map_nothing(NULL, bytes + ACCEL_SHM_HUGE_PAGE);
    if (start == MAP_FAILED)
        return NULL;
    size_t before = align_up((uintptr_t)start, ACCEL_SHM_HUGE_PAGE) - (uintptr_t)start;
    if (before > 0)
        munmap(start, before);
    munmap(start + before + bytes, ACCEL_SHM_HUGE_PAGE - before);
    return start + before;
}

static accel_status open_up(struct region *region, enum accel_shm_table table, uint64_t extent)
{
    uint64_t end = table == ACCEL_SHM_HEAP ? region->bytes : accel_shm_offset(table + 1);
    uint64_t wanted =
        min_u64(align_up(extent, (uint64_t)getpagesize()), end - accel_shm_offset(table));
    uint64_t done = atomic_load_explicit(&region->accessible[table], memory_order_acquire);
    if (wanted <= done)
        return ACCEL_OK;
    char *start = region_table(region, table);
    if (mprotect(start + done, wanted - done, PROT_READ | PROT_WRITE) != 0)
        return fail_errno("cannot map the domain's new memory");
    /* A slower thread may store less afterwards, which costs only a repeated mprotect. */
    atomic_store_explicit(&region->accessible[table], wanted, memory_order_release);
    return ACCEL_OK;
}

accel_status region_extend(struct region *region)
{
    uint32_t growth = atomic_load(&region->header->growth);
    for (enum accel_shm_table table = 0; table < ACCEL_SHM_TABLES; table++) {
        accel_status status = open_up(region, table, atomic_load(&region->header->extent[table]));
        if (status != ACCEL_OK)
            return status;
    }
    atomic_store_explicit(&region->growth, growth, memory_order_release);
    return ACCEL_OK;
}

static accel_status map_closed(void *address, uint64_t bytes, int fd, uint64_t offset)
{
    if (mmap(address, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, fd, (off_t)offset) == MAP_FAILED)
        return fail_errno("cannot map the domain's memory");
    munlock(address, bytes); /* undoes mlockall(MCL_FUTURE); locking is the daemon's job */
    madvise(address, bytes, MADV_DONTDUMP);
    return ACCEL_OK;
}

static uint64_t heap_bytes(const struct region *region)
{
    return region->bytes - accel_shm_offset(ACCEL_SHM_HEAP);
}

static accel_status create_mirror(struct region *region, int fd)
{
    char *mirror = reserve_aligned(heap_bytes(region));
    if (!mirror)
        return fail_errno(
            "cannot set aside %s of address space for read-only views (see ulimit -v)",
            bytes_text(heap_bytes(region)).text);
    accel_status status =
        map_closed(mirror, heap_bytes(region), fd, accel_shm_offset(ACCEL_SHM_HEAP));
    if (status == ACCEL_OK)
        region->mirror = mirror;
    else
        munmap(mirror, heap_bytes(region));
    return status;
}

accel_status region_extend_mirror(struct region *region, int fd)
{
    if (!region->mirror && create_mirror(region, fd) != ACCEL_OK)
        return error_status();
    uint64_t wanted = atomic_load(&region->accessible[ACCEL_SHM_HEAP]);
    if (mprotect(region->mirror, wanted, PROT_READ) != 0)
        return fail_errno("cannot map the domain's new memory for reading");
    atomic_store_explicit(&region->mirrored, wanted, memory_order_release);
    return ACCEL_OK;
}

static accel_status map_over(struct region *region, int fd, bool whole)
{
    accel_status status = map_closed(region->header, region->bytes, fd, 0);
    for (enum accel_shm_table table = 0; table < ACCEL_SHM_TABLES && status == ACCEL_OK; table++) {
        atomic_store(&region->accessible[table], 0);
        if (whole || table == ACCEL_SHM_HEADER)
            status = open_up(region, table, whole ? region->bytes : sizeof *region->header);
    }
    return status == ACCEL_OK ? region_extend(region) : status;
}

accel_status region_map(struct region *region, int fd, bool whole)
{
    region->mirror = NULL;
    accel_status status = check_file(fd, &region->bytes);
    if (status != ACCEL_OK)
        return status;
    region->header = (struct accel_shm_header *)reserve_aligned(region->bytes);
    if (!region->header)
        return fail_errno("cannot set aside %s of address space for the domain (see ulimit -v)",
                          bytes_text(region->bytes).text);
    region->shelves = region_table(region, ACCEL_SHM_SHELVES);
    region->slabs = region_table(region, ACCEL_SHM_SLABS);
    region->records = region_table(region, ACCEL_SHM_RECORDS);
    region->heap = region_table(region, ACCEL_SHM_HEAP);
    status = map_over(region, fd, whole);
    if (status != ACCEL_OK)
        region_unmap(region);
    return status;
}

accel_status region_remap(struct region *region, int fd)
{
    accel_status status = map_over(region, fd, false);
    if (status != ACCEL_OK || !region->mirror)
        return status;
    status = map_closed(region->mirror, heap_bytes(region), fd, accel_shm_offset(ACCEL_SHM_HEAP));
    return status == ACCEL_OK ? region_extend_mirror(region, fd) : status;
}

void region_revoke(struct region *region)
{
    map_nothing(region->header, region->bytes);
    if (region->mirror)
        map_nothing(region->mirror, heap_bytes(region));
}

void region_unmap(struct region *region)
{
    if (region->header)
        munmap(region->header, region->bytes);
    if (region->mirror)
        munmap(region->mirror, heap_bytes(region));
    region->header = NULL;
    region->mirror = NULL;
}
