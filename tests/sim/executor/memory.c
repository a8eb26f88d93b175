/* The GPUs' address space: device memory and registered host memory, each with its history. */
#include "tests/sim/executor/executor.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct mapping {
    struct mapping *next;
    struct memory_map map;
    int file; /* device memory's tag, or the file of host memory */
    int protection;
} * mappings;

static struct unmapped {
    uint64_t address, bytes;
    int64_t time;
} unmapped[256];
static size_t unmapped_count;

static uint32_t viewer;

static void *shadow_of(const struct memory_map *map)
{
    return at(SHADOW_BASE + (map->address - DEVICE_BASE) / SHADOW_RATIO);
}

static struct mapping **find(uint64_t address)
{
    struct mapping **link = &mappings;
    while (*link && address - (*link)->map.address >= (*link)->map.bytes)
        link = &(*link)->next;
    return link;
}

static void protect(struct mapping *mapping)
{
    int wanted = PROT_NONE;
    for (uint32_t gpu = 0; gpu < MAX_GPUS; gpu++)
        if (viewer == gpu || viewer == ANY_GPU)
            wanted |= mapping->map.protection[gpu];
    if (wanted != mapping->protection)
        mprotect(at(mapping->map.address), mapping->map.bytes, wanted);
    mapping->protection = wanted;
}

static void drop_pages(const struct memory_map *map)
{
    munmap(at(map->address), map->bytes);
    munmap(shadow_of(map), map->bytes / SHADOW_RATIO);
}

/* Host memory's file has no room for a history, so there each process keeps its own. */
static bool map_pages(const struct memory_map *map, int file)
{
    int history = map->is_host ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    return mmap(at(map->address), map->bytes, PROT_NONE, MAP_SHARED | MAP_FIXED_NOREPLACE, file,
                (off_t)map->offset) != MAP_FAILED &&
           mmap(shadow_of(map), map->bytes / SHADOW_RATIO, PROT_READ | PROT_WRITE,
                history | MAP_FIXED_NOREPLACE, map->is_host ? -1 : file,
                map->is_host ? 0 : (off_t)map->bytes) != MAP_FAILED;
}

int memory_map(const struct memory_map *map, const int files[2])
{
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping || !map_pages(map, files[0])) {
        int error = errno;
        drop_pages(map);
        free(mapping);
        close(files[0]);
        close(files[1]);
        return error;
    }
    *mapping = (struct mapping){mappings, *map, files[map->is_host ? 0 : 1], PROT_NONE};
    mappings = mapping;
    if (!map->is_host)
        close(files[0]);
    protect(mapping);
    return 0;
}

void memory_set_access(const struct memory_map *map)
{
    struct mapping *mapping = *find(map->address);
    memcpy(mapping->map.protection, map->protection, sizeof map->protection);
    protect(mapping);
}

static _Noreturn void report_hole(const struct mapping *mapping, off_t offset)
{
    violation("a hole was punched in registered host memory, at offset %#" PRIx64 " of its range",
              (uint64_t)offset - mapping->map.offset);
}

void memory_check_pinned(uint64_t address)
{
    const struct mapping *mapping = *find(address);
    if (!mapping || !mapping->map.is_pinned_file || is_orphan)
        return;
    off_t offset = (off_t)(address - mapping->map.address + mapping->map.offset);
    if (lseek(mapping->file, offset, SEEK_DATA) != offset)
        report_hole(mapping, offset);
}

void memory_unmap(uint64_t address)
{
    struct mapping **link = find(address), *mapping = *link;
    assert(mapping);
    const struct memory_map *map = &mapping->map;
    if (map->is_pinned_file) {
        off_t hole = lseek(mapping->file, (off_t)map->offset, SEEK_HOLE);
        if (hole < (off_t)(map->offset + map->bytes))
            report_hole(mapping, hole < 0 ? (off_t)map->offset : hole);
    }
    unmapped[unmapped_count++ % LENGTH(unmapped)] =
        (struct unmapped){address, map->bytes, now_ns()};
    drop_pages(map);
    close(mapping->file);
    *link = mapping->next;
    free(mapping);
}

void memory_view_as(uint32_t gpu)
{
    if (gpu == viewer)
        return;
    viewer = gpu;
    for (struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        protect(mapping);
}

bool memory_was_unmapped(uint64_t address, int64_t since)
{
    for (size_t i = 0; i < LENGTH(unmapped); i++)
        if (address - unmapped[i].address < unmapped[i].bytes && unmapped[i].time > since)
            return true;
    return false;
}
