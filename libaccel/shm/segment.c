#include "shm/segment.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The loads pair with the daemon's stores, in which an entry's size comes last. */
static bool search(struct region *region, uint64_t offset, struct accel_msg_range *found)
{
    uint64_t count =
        atomic_load(&region->header->extent[ACCEL_SHM_SEGMENTS]) / sizeof(struct accel_shm_segment);
    if (region_extend(region) != ACCEL_OK)
        return false;
    for (uint32_t id = 0; id < count; id++) {
        found->segment = id;
        found->bytes = atomic_load(&region_segment(region, id)->bytes);
        found->offset = atomic_load(&region_segment(region, id)->offset);
        if (offset - found->offset < found->bytes)
            return true;
    }
    return false;
}

bool segment_find(struct region *region, uint64_t offset, struct accel_msg_range *found)
{
    /* A search can miss a segment that the daemon splits meanwhile, but hardly this often. */
    for (int tries = 0; tries < 8; tries++)
        if (search(region, offset, found))
            return true;
    return false;
}

bool segment_is_current(const struct region *region, struct accel_msg_range segment)
{
    const struct accel_shm_segment *entry = region_segment(region, segment.segment);
    return atomic_load(&entry->bytes) == segment.bytes &&
           atomic_load(&entry->offset) == segment.offset &&
           !(atomic_load(&entry->flags) & ACCEL_SHM_SEGMENT_RECALLED);
}

/* A window lies past the end of the file, where locks work all the same. */
static struct flock range_lock(short type, uint64_t offset, uint64_t bytes)
{
    return (struct flock){.l_type = type,
                          .l_whence = SEEK_SET,
                          .l_start = (off_t)(accel_shm_offset(ACCEL_SHM_HEAP) + offset),
                          .l_len = (off_t)bytes};
}

static bool set_lock(int memory, struct flock lock)
{
    return fcntl(memory, F_OFD_SETLK, &lock) == 0;
}

bool segment_attach(int memory, uint64_t offset, uint64_t bytes)
{
    return set_lock(memory, range_lock(F_RDLCK, offset, bytes));
}

bool segment_claim(int memory, uint64_t offset, uint64_t bytes)
{
    return set_lock(memory, range_lock(F_WRLCK, offset, bytes));
}

void segment_let_go(int memory, uint64_t offset, uint64_t bytes)
{
    set_lock(memory, range_lock(F_UNLCK, offset, bytes));
}

bool segment_has_attachments(int memory, uint64_t offset, uint64_t bytes)
{
    struct flock lock = range_lock(F_WRLCK, offset, bytes);
    return fcntl(memory, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void recalls_announce(struct accel_shm_header *header)
{
    atomic_fetch_add(&header->recalls, 1); /* pairs with the waiter's load, before it looks */
    syscall(SYS_futex, &header->recalls, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

void recalls_wait(struct accel_shm_header *header, uint32_t seen)
{
    syscall(SYS_futex, &header->recalls, FUTEX_WAIT, seen, NULL, NULL, 0);
}
