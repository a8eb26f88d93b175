/* Host memory: bringing ranges of the domain's file into being, and giving them back. */
#ifndef ACCEL_MEMORY_HOST_H
#define ACCEL_MEMORY_HOST_H

#include <accel/status.h>

/* A range of the file, and where this process has it mapped. */
struct host_range {
    int fd;
    uint64_t offset;
    char *address;
    uint64_t bytes;
};

/* Allocates a range's pages, so that no access to them can raise SIGBUS. */
accel_status host_allocate(struct host_range range);

/* Whether this kernel's huge pages, if it grants any, have ACCEL_SHM_HUGE_PAGE bytes. */
bool host_has_huge_pages(void);

/* As host_allocate() for whole huge pages, but placed as the pool asks. Clears from *granted the
 * ACCEL_SHM_SEGMENT_* bits of placement and page size that the system refused. It fails if the pool
 * required what was refused, and the caller then frees the range. */
accel_status host_commit(struct host_range range, uint32_t pool, uint32_t *granted);

/* Locks a range whose pages exist. False if RLIMIT_MEMLOCK does not allow it. */
bool host_lock(struct host_range range);
void host_unlock(struct host_range range);

/* Gives the pages back to the system. They read as zero afterwards. */
void host_free(struct host_range range);

/* Maps pages that exist into this process, without changing them. */
void host_prefault(const void *address, uint64_t bytes);

#endif
