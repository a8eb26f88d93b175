#include "shm/peek.h"

#include <string.h>
#include <unistd.h>

#include "shm/record.h"
#include "uapi/calls.h"

enum { CHUNK_BYTES = 16 << 10 };

uint32_t peek_entries(const struct region *region, enum accel_shm_table table, size_t entry_bytes,
                      uint32_t limit)
{
    uint64_t bytes = min_u64(atomic_load(&region->header->extent[table]),
                             atomic_load(&region->accessible[table]));
    return (uint32_t)min_u64(bytes / entry_bytes, limit);
}

/* A domain that is growing may have extended one table, and not yet the next. */

uint32_t peek_record_count(const struct region *region)
{
    uint32_t slabs =
        peek_entries(region, ACCEL_SHM_SLABS, sizeof(struct accel_shm_slab), ACCEL_SHM_MAX_SLABS);
    return ACCEL_SHM_SLAB_RECORDS *
           peek_entries(region, ACCEL_SHM_RECORDS,
                        ACCEL_SHM_SLAB_RECORDS * sizeof(struct accel_shm_record), slabs);
}

uint32_t peek_page_count(const struct region *region)
{
    uint32_t owners =
        peek_entries(region, ACCEL_SHM_PAGE_OWNERS, sizeof(uint32_t), ACCEL_SHM_MAX_PAGES);
    return peek_entries(region, ACCEL_SHM_PAGES, sizeof(union accel_shm_page), owners);
}

void peek_heap(int memory, void *to, size_t bytes, uint64_t offset)
{
    ssize_t got = pread(memory, to, bytes, (off_t)(accel_shm_offset(ACCEL_SHM_HEAP) + offset));
    size_t done = got > 0 ? (size_t)got : 0;
    memset((char *)to + done, 0, bytes - done);
}

void peek_cells(int memory, uint64_t offset, uint64_t count, peek_fn *see, void *state)
{
    uint32_t cells[CHUNK_BYTES / sizeof(uint32_t)];
    for (uint64_t done = 0; done < count; done += ARRAY_LENGTH(cells)) {
        size_t length = min_u64(count - done, ARRAY_LENGTH(cells));
        peek_heap(memory, cells, length * sizeof *cells, offset + done * sizeof *cells);
        for (size_t i = 0; i < length; i++)
            if (cells[i] != 0)
                see(state, cells[i], done + i);
    }
}

/* Each slot is the first word of `step`, which is a power of two. */
static void peek_slots(int memory, uint64_t offset, uint64_t count, size_t step, peek_fn *see,
                       void *state)
{
    uint64_t words[CHUNK_BYTES / sizeof(uint64_t)];
    const uint64_t total = min_u64(count, ACCEL_SHM_MAX_RECORDS) * step;
    for (uint64_t done = 0; done < total; done += ARRAY_LENGTH(words)) {
        size_t length = min_u64(total - done, ARRAY_LENGTH(words));
        peek_heap(memory, words, length * sizeof *words, offset + done * sizeof *words);
        for (size_t i = 0; i < length; i += step)
            if (slot_record(words[i]) != 0)
                see(state, slot_record(words[i]), (done + i) / step);
    }
}

void peek_name(int memory, const struct accel_shm_name *name, uint32_t kind, peek_fn *see,
               void *state)
{
    uint32_t value = kind == ACCEL_SHM_VARIABLE ? slot_record(atomic_load(&name->value.word)) : 0;
    if (value != 0)
        see(state, value, 0);
    else if (kind == ACCEL_SHM_CHANNEL || kind == ACCEL_SHM_SUBSCRIPTION || kind == ACCEL_SHM_GROUP)
        peek_slots(memory, name->ring_offset, name->capacity, 1, see, state);
    else if (kind == ACCEL_SHM_SERVICE)
        peek_slots(memory, name->ring_offset + accel_shm_calls_offset(name->capacity),
                   name->capacity, sizeof(struct accel_shm_call) / sizeof(accel_shm_slot), see,
                   state);
}
