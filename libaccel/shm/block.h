/* Taking free blocks, with no lock and no free list: a block is free if its record's state is zero,
 * and everything else is a hint about where to look. */
#ifndef ACCEL_SHM_BLOCK_H
#define ACCEL_SHM_BLOCK_H

#include "shm/record.h"

/* No host has this much. */
#define BLOCK_MAX_BYTES ((uint64_t)1 << 46)

struct block_class {
    uint64_t bytes;
    uint32_t bucket;
};

/* The block for up to INT64_MAX bytes in a pool, which may have ACCEL_SHM_BUCKET_CELLS added.
 *
 * Each doubling has four classes, so a block is at most a quarter larger than was asked. Where that
 * would be more than 1 MiB, blocks are whole MiB, and several sizes share a class. */
static inline struct block_class block_class_of(uint32_t pool, uint64_t bytes)
{
    uint64_t last = bytes - (bytes != 0);
    unsigned step_bits = (63U ^ (unsigned)__builtin_clzll(last | 256)) - 2;
    uint32_t number = 4 * step_bits + (uint32_t)(last >> step_bits);
    uint64_t slack = (((uint64_t)1 << step_bits) - 1) & (MIB - 1);
    return (struct block_class){(last | slack) + 1, pool | number << ACCEL_SHM_BUCKET_CLASS_SHIFT};
}

/* The other control blocks are views and keys, which only describe tensors. */
static inline bool bucket_has_tensors(uint32_t bucket)
{
    return bucket & (ACCEL_SHM_POOL_HOST | ACCEL_SHM_POOL_GPU | ACCEL_SHM_BUCKET_CELLS);
}

static inline bool slab_is_of(const struct accel_shm_slab *slab, struct block_class wanted)
{
    return slab_field(slab, bucket) == wanted.bucket &&
           slab_field(slab, block_bytes) == wanted.bytes;
}

/* The next record of the same slab, going round. */
static inline uint32_t block_after(uint32_t index)
{
    return index - index % ACCEL_SHM_SLAB_RECORDS + (index + 1) % ACCEL_SHM_SLAB_RECORDS;
}

/* Takes a count on that very record if it is free, and leaves it announced at level 0 either way.
 * Only from then on is its slab sure to stay as it is, so the caller checks the class afterwards.
 * The block may lie in new memory: call region_sync() before touching it. */
static ALWAYS_INLINE bool block_claim(struct actor *actor, struct accel_shm_record *record,
                                      uint32_t index)
{
    uint64_t free_state = 0;
    intent_announce_for_cas(actor, index);
    return atomic_compare_exchange_strong(&record->state, &free_state, ACCEL_SHM_USED | 1);
}

/* Notes that a claimed block is kept. The next to try for its class is the one after it, which may
 * be past the end of the slab, where records are retired. */
static ALWAYS_INLINE void block_keep(const struct region *region, uint32_t *hint, uint32_t index)
{
    *hint = block_after(index);
    /* Only a hint to the daemon that the slab is not idle, so relaxed. */
    _Atomic uint64_t *touched = &record_shelf(region, index)->touched;
    if (unlikely(!record_has_shelf_bit(index, atomic_load_explicit(touched, memory_order_relaxed))))
        atomic_fetch_or_explicit(touched, record_shelf_bit(index), memory_order_relaxed);
}

/* Tries every slab that may have a free block. Returns the record, or 0 if the daemon must carve
 * more. */
uint32_t block_search(struct actor *actor, struct block_class wanted, accel_shm_cell *cell);

/* Sets the open bit of the slab that starts at record `first`, if it has a free record. */
void block_reopen_slab(const struct region *region, uint32_t first);

#endif
