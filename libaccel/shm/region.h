/* One process's mapping of a domain's memory.
 *
 * The whole file is mapped once, so an address is the base plus an offset, and nothing ever moves.
 * A member opens up each table only as far as its extent, so that neither a stray read nor
 * mlockall() can bring the sparse remainder into being. */
#ifndef ACCEL_SHM_REGION_H
#define ACCEL_SHM_REGION_H

#include "base/error.h"
#include "uapi/layout.h"

struct region {
    struct accel_shm_header *header; /* also the base of the mapping */
    struct accel_shm_shelf *shelves;
    const struct accel_shm_slab *slabs; /* the daemon points this at a copy that it can trust */
    struct accel_shm_record *records;
    char *heap;
    /* The header's growth as of the last region_sync(), and how much of each table is accessible.
     * Release stores after mprotect pair with other threads' acquire loads. */
    _Atomic uint32_t growth;
    _Atomic uint64_t accessible[ACCEL_SHM_TABLES];
    uint64_t bytes;
    /* A read-only mapping of the heap, or NULL until it is needed, and how much of it is
     * accessible. That release store pairs with region_is_mirrored(). */
    char *mirror;
    _Atomic uint64_t mirrored;
};

/* Maps a domain's file, after checking its size, seals and header. With `whole`, for the daemon,
 * every byte is accessible at once. */
accel_status region_map(struct region *region, int fd, bool whole);

/* Replaces the mapping, in place, by one made through another descriptor of the same file. */
accel_status region_remap(struct region *region, int fd);

/* Lets go of the file, but keeps the addresses, so that any access faults. */
void region_revoke(struct region *region);

void region_unmap(struct region *region);

/* Makes the mirror cover the accessible heap. One thread at a time. */
COLD accel_status region_extend_mirror(struct region *region, int fd);

static inline bool region_is_mirrored(const struct region *region)
{
    uint64_t mirrored = atomic_load_explicit(&region->mirrored, memory_order_acquire);
    return mirrored > 0 && mirrored >= atomic_load(&region->accessible[ACCEL_SHM_HEAP]);
}

static inline void *region_table(const struct region *region, enum accel_shm_table table)
{
    return (char *)region->header + accel_shm_offset(table);
}

static inline struct accel_shm_member *region_member(const struct region *region, uint32_t index)
{
    return (struct accel_shm_member *)region_table(region, ACCEL_SHM_MEMBERS) + index;
}

static inline union accel_shm_page *region_page(const struct region *region, uint32_t index)
{
    return (union accel_shm_page *)region_table(region, ACCEL_SHM_PAGES) + index;
}

static inline struct accel_shm_name *region_name(const struct region *region, uint32_t index)
{
    return (struct accel_shm_name *)region_table(region, ACCEL_SHM_NAMES) + index;
}

COLD accel_status region_extend(struct region *region);

static inline bool region_is_synced(const struct region *region)
{
    /* Pairs with the daemon's increment, which follows its stores to the extents. */
    uint32_t growth = atomic_load_explicit(&region->header->growth, memory_order_acquire);
    return growth == atomic_load_explicit(&region->growth, memory_order_acquire);
}

/* Makes accessible whatever the daemon had added when this thread learnt of it. Call it between
 * reading an index that another process wrote and using that index. */
static inline accel_status region_sync(struct region *region)
{
    return likely(region_is_synced(region)) ? ACCEL_OK : region_extend(region);
}

#endif
