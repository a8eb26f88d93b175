#include "shm/block.h"

static bool is_free(const struct region *region, uint32_t index)
{
    return atomic_load(&record_at(region, index)->state) == 0;
}

/* Takes that very record into an empty cell, if it is free and its block is of the class. */
static bool try_record(struct actor *actor, uint32_t index, struct block_class wanted,
                       accel_shm_cell *cell)
{
    const struct region *region = actor->region;
    bool is_claimed = block_claim(actor, record_at(region, index), index);
    bool is_taken = is_claimed && slab_is_of(record_slab(region, index), wanted);
    if (is_taken) {
        cell_store(cell, index);
        block_keep(region, actor_hint(actor, wanted.bucket), index);
    } else if (is_claimed) {
        record_decrement(actor, 0, index);
    }
    intent_retract(actor, 0);
    return is_taken;
}

void block_reopen_slab(const struct region *region, uint32_t first)
{
    uint32_t blocks = slab_field(record_slab(region, first), blocks);
    for (uint32_t i = 0; i < blocks; i++) {
        if (is_free(region, first + i)) {
            atomic_fetch_or(&record_shelf(region, first)->open, record_shelf_bit(first));
            return;
        }
    }
}

/* Pairs with record_freed(): a record freed meanwhile is seen here, or its releaser sees the bit.
 */
static void block_close_slab(const struct region *region, uint32_t first)
{
    atomic_fetch_and(&record_shelf(region, first)->open, ~record_shelf_bit(first));
    block_reopen_slab(region, first);
}

/* Tries each record of a slab once, from `start` round. */
static uint32_t search_slab(struct actor *actor, uint32_t start, struct block_class wanted,
                            accel_shm_cell *cell)
{
    const struct accel_shm_slab *slab = record_slab(actor->region, start);
    if (!slab_is_of(slab, wanted))
        return 0;
    uint32_t blocks = slab_field(slab, blocks);
    uint32_t first = start - start % ACCEL_SHM_SLAB_RECORDS;
    for (uint32_t i = 0, index = start; i < ACCEL_SHM_SLAB_RECORDS;
         i++, index = block_after(index)) {
        if (index - first < blocks && is_free(actor->region, index) &&
            try_record(actor, index, wanted, cell))
            return index;
    }
    block_close_slab(actor->region, first);
    return 0;
}

static uint32_t search_shelf(struct actor *actor, uint32_t shelf, struct block_class wanted,
                             accel_shm_cell *cell)
{
    uint32_t index = 0;
    const struct accel_shm_shelf *entry = &actor->region->shelves[shelf];
    if (atomic_load_explicit(&entry->bucket, memory_order_relaxed) != wanted.bucket)
        return 0;
    uint64_t open = atomic_load(&entry->open);
    for (; open && !index; open &= open - 1) {
        uint32_t slab = shelf * ACCEL_SHM_SHELF_SLABS + (uint32_t)__builtin_ctzll(open);
        index = search_slab(actor, slab * ACCEL_SHM_SLAB_RECORDS, wanted, cell);
    }
    return index;
}

uint32_t block_search(struct actor *actor, struct block_class wanted, accel_shm_cell *cell)
{
    struct region *region = actor->region;
    uint32_t index = search_slab(actor, *actor_hint(actor, wanted.bucket), wanted, cell);
    /* Pairs with the daemon's store, which follows the extents that cover those shelves. */
    uint32_t shelves = atomic_load(&region->header->shelf_count);
    if (index || region_sync(region) != ACCEL_OK)
        return index;
    /* The hint's own shelf spares most searches a walk past all the full ones. After that, lowest
     * first, so that the slabs above can empty and be given back. */
    uint32_t near =
        *actor_hint(actor, wanted.bucket) / (ACCEL_SHM_SLAB_RECORDS * ACCEL_SHM_SHELF_SLABS);
    if (near != 0)
        index = search_shelf(actor, near, wanted, cell);
    for (uint32_t shelf = 1; shelf < shelves && !index; shelf++)
        index = search_shelf(actor, shelf, wanted, cell);
    return index;
}
