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

/* Gives back a record, announced at level 0, that turned out to be of another class. */
COLD void block_put_back(struct actor *actor, uint32_t index);

/* Takes that very record into an empty cell, if it is free and its block is of the class. The block
 * may lie in new memory: call region_sync() before touching it. */
static ALWAYS_INLINE bool block_try(struct actor *actor, uint32_t index, struct block_class wanted,
                                    accel_shm_cell *cell)
{
    const struct region *region = actor->region;
    const struct accel_shm_slab *slab = record_slab(region, index);
    _Atomic uint64_t *touched = &record_shelf(region, index)->touched;
    uint64_t free_state = 0;
    /* This announcement needs no fence. The daemon can mark the record only after the CAS, and its
     * mark then acquires this store. */
    atomic_store_explicit(&actor->intents->level[0], index, memory_order_release);
    if (unlikely(!atomic_compare_exchange_strong(&record_at(region, index)->state, &free_state,
                                                 ACCEL_SHM_USED | 1))) {
        intent_retract(actor, 0);
        return false;
    }
    /* Only now is the slab sure to stay as it is. */
    if (unlikely(!slab_is_of(slab, wanted))) {
        block_put_back(actor, index);
        return false;
    }
    cell_store(cell, index);
    intent_retract(actor, 0);
    /* Only a hint to the daemon that the slab is not idle, so relaxed. */
    if (unlikely(!record_has_shelf_bit(index, atomic_load_explicit(touched, memory_order_relaxed))))
        atomic_fetch_or_explicit(touched, record_shelf_bit(index), memory_order_relaxed);
    return true;
}

/* Tries the record that this thread last freed, or else the one after the last that it took. That
 * may be past the end of a slab, where records are retired. Returns the record, or 0. */
static ALWAYS_INLINE uint32_t block_take_hinted(struct actor *actor, struct block_class wanted,
                                                accel_shm_cell *cell)
{
    uint32_t *hint = actor_hint(actor, wanted.bucket);
    uint32_t index = *hint;
    prefetch_for_write(record_block(actor->region, index)); /* alongside the record */
    if (unlikely(!block_try(actor, index, wanted, cell)))
        return 0;
    *hint = block_after(index);
    return index;
}

/* Tries every slab that may have a free block. Returns the record, or 0 if the daemon must carve
 * more. */
uint32_t block_search(struct actor *actor, struct block_class wanted, accel_shm_cell *cell);

/* Sets the open bit of the slab that starts at record `first`, if it has a free record. */
void block_reopen_slab(const struct region *region, uint32_t first);

#endif
