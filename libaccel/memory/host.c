#include "memory/host.h"

#include <errno.h>
#include <fcntl.h>
#include <numaif.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "memory/placement.h"

/* Kernels have had these since 5.14 and 6.1, which is longer than some C libraries have. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

static struct host_range part_of(struct host_range range, uint64_t offset, uint64_t bytes)
{
    return (struct host_range){range.fd, range.offset + offset, range.address + offset, bytes};
}

accel_status host_allocate(struct host_range range)
{
    while (fallocate(range.fd, 0, (off_t)range.offset, (off_t)range.bytes) != 0)
        if (errno != EINTR)
            return fail_errno("cannot allocate %s of memory", bytes_text(range.bytes).text);
    return ACCEL_OK;
}

/* With 16 or 64 KiB pages, a huge page has 32 or 512 MiB. Asked to collapse less than that, the
 * kernel does nothing, yet reports success if the range touches such a boundary. */
bool host_has_huge_pages(void)
{
    return getpagesize() == 4096;
}

static bool collapse(struct host_range page)
{
    return host_has_huge_pages() &&
           (madvise(page.address, page.bytes, MADV_COLLAPSE) == 0 ||
            (errno == EAGAIN && madvise(page.address, page.bytes, MADV_COLLAPSE) == 0));
}

/* Collapsing a range that has one page is far quicker than filling it with small ones first. The
 * huge page comes from that page's node. */
static accel_status fill_huge_page(struct host_range page, const struct placement *placement,
                                   bool *is_huge)
{
    accel_status status = host_allocate(part_of(page, 0, 1));
    if (status != ACCEL_OK)
        return status;
    *(volatile char *)page.address = 0;
    placement_settle(placement, page, page.bytes);
    *is_huge = collapse(page);
    return *is_huge ? ACCEL_OK : host_allocate(page);
}

static accel_status fill(struct host_range range, struct placement *placement, uint32_t *granted)
{
    for (uint64_t offset = 0; offset < range.bytes; offset += ACCEL_SHM_HUGE_PAGE) {
        struct host_range page = part_of(range, offset, ACCEL_SHM_HUGE_PAGE);
        bool is_huge = false;
        placement_aim(placement, page);
        if (fill_huge_page(page, placement, &is_huge) != ACCEL_OK ||
            placement_verify(placement, page, is_huge) != ACCEL_OK)
            return error_status();
        if (!is_huge)
            *granted &= ~(uint32_t)ACCEL_SHM_SEGMENT_HUGE;
    }
    return ACCEL_OK;
}

accel_status host_commit(struct host_range range, uint32_t pool, uint32_t *granted)
{
    struct placement placement;
    if (placement_begin(&placement, range, pool) != ACCEL_OK ||
        fill(range, &placement, granted) != ACCEL_OK)
        return error_status();
    placement_end(&placement, range, granted);
    return ACCEL_OK;
}

/* These are system calls, since sanitizers replace the functions with ones that always succeed. */
bool host_lock(struct host_range range)
{
    return syscall(SYS_mlock, range.address, range.bytes) == 0;
}

void host_unlock(struct host_range range)
{
    syscall(SYS_munlock, range.address, range.bytes);
}

void host_free(struct host_range range)
{
    host_unlock(range);
    fallocate(range.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)range.offset,
              (off_t)range.bytes);
    mbind(range.address, range.bytes, MPOL_DEFAULT, NULL, 0, 0);
}

void host_prefault(const void *address, uint64_t bytes)
{
    uint64_t page = (uint64_t)getpagesize();
    uint64_t before = (uintptr_t)address % page;
    const char *start = (const char *)address - before;
    if (bytes == 0 || madvise((void *)start, before + bytes, MADV_POPULATE_WRITE) == 0)
        return;
    for (uint64_t offset = 0; offset < before + bytes; offset += page)
        (void)*(const volatile char *)(start + max_u64(offset, before));
}
