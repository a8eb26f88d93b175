/* Taking free blocks, with no lock and no free list: a block is free if its record's state is zero,
 * and everything else is a hint about where to look. */
#ifndef ACCEL_SHM_BLOCK_H
#define ACCEL_SHM_BLOCK_H

#include "shm/record.h"

/* No host has this much, and the size classes end here. */
#define BLOCK_MAX_BYTES ((uint64_t)1 << 46)

struct block_class {
    uint64_t bytes;
    uint32_t bucket;
};

/* The block for up to BLOCK_MAX_BYTES in a pool, which may have ACCEL_SHM_BUCKET_CELLS added.
 *
 * Each doubling has four classes, so a block is at most a quarter larger than was asked. Where that
 * would be more than a huge page, blocks are whole huge pages, and several sizes share a class. */
static inline struct block_class block_class_of(uint32_t pool, uint64_t bytes)
{
    unsigned doubling = 63U - (unsigned)__builtin_clzll(max_u64(bytes, 257) - 1);
    uint64_t step = (uint64_t)1 << (doubling - 2);
    uint64_t least = max_u64(bytes, ACCEL_SHM_BLOCK_ALIGNMENT);
    uint32_t number = 4 * (doubling - 8) + (uint32_t)(align_up(least, step) >> (doubling - 2));
    return (struct block_class){align_up(least, min_u64(step, ACCEL_SHM_HUGE_PAGE)),
                                pool | number << ACCEL_SHM_BUCKET_CLASS_SHIFT};
}

static inline bool slab_is_of(const struct accel_shm_slab *slab, struct block_class wanted)
{
    return slab_field(slab, bucket) == wanted.bucket &&
           slab_field(slab, block_bytes) == wanted.bytes;
}

/* Notes a block just taken: the daemon keeps its slab, and this thread tries its neighbour next. */
static inline void block_taken(struct actor *actor, uint32_t index, uint32_t bucket)
{
    _Atomic uint64_t *touched = &record_shelf(actor->region, index)->touched;
    if (unlikely(!(atomic_load_explicit(touched, memory_order_relaxed) & record_shelf_bit(index))))
        atomic_fetch_or_explicit(touched, record_shelf_bit(index), memory_order_relaxed);
    uint32_t position = index % ACCEL_SHM_SLAB_RECORDS;
    bool is_last = position + 1 == slab_field(record_slab(actor->region, index), blocks);
    *actor_hint(actor, bucket) = is_last ? index - position : index + 1;
}

/* Takes that very record into an empty cell, if it is free and its block is of the class. */
static inline bool block_try(struct actor *actor, uint32_t index, struct block_class wanted,
                             accel_shm_cell *cell)
{
    uint64_t free_state = 0;
    /* This announcement needs no fence. The daemon can mark the record only after the CAS, and its
     * mark then acquires this store. */
    atomic_store_explicit(&actor->intents->level[0], index, memory_order_release);
    bool taken = atomic_compare_exchange_strong(&record_at(actor->region, index)->state,
                                                &free_state, ACCEL_SHM_USED | 1);
    /* The slab may have been carved anew since the caller chose the record. */
    if (likely(taken) && unlikely(!slab_is_of(record_slab(actor->region, index), wanted))) {
        if (region_sync(actor->region) == ACCEL_OK)
            record_decrement(actor, 0, index);
        taken = false;
    }
    if (likely(taken)) {
        cell_store(cell, index);
        block_taken(actor, index, wanted.bucket);
    }
    intent_retract(actor, 0);
    return taken;
}

uint32_t block_search(struct actor *actor, struct block_class wanted, accel_shm_cell *cell);

/* Takes a free block into an empty cell and returns its record, or 0 if the daemon must carve more.
 * The block may lie in new memory: call region_sync() before touching it. */
static inline uint32_t block_take(struct actor *actor, struct block_class wanted,
                                  accel_shm_cell *cell)
{
    uint32_t hint = *actor_hint(actor, wanted.bucket);
    if (likely(slab_is_of(record_slab(actor->region, hint), wanted)) &&
        likely(block_try(actor, hint, wanted, cell)))
        return hint;
    return block_search(actor, wanted, cell);
}

/* Sets the open bit of the slab that starts at record `first`, if it has a free record. */
void block_reopen_slab(const struct region *region, uint32_t first);

#endif
