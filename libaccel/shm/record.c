#include "shm/record.h"

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the intent stack at most */
void cells_release(struct actor *actor, unsigned level, accel_shm_cell *cells, size_t count)
{
    /* Only memory that a member has damaged nests this deep, or names no record. */
    bool may_descend = level < ACCEL_SHM_INTENT_LEVELS;
    for (size_t i = 0; i < count; i++) {
        uint32_t index = cell_load(&cells[i]);
        if (index == 0)
            continue;
        if (may_descend && record_exists(actor->region, index))
            cell_release(actor, level, &cells[i], index);
        else
            cell_store(&cells[i], 0);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as cells_release() */
void record_tear_down(struct actor *actor, unsigned level, uint32_t index)
{
    struct accel_shm_record *record = record_at(actor->region, index);
    const struct accel_shm_slab *slab = record_slab(actor->region, index);
    uint32_t bucket = slab_field(slab, bucket);
    /* A variable's stale reader can end up last to hold a record that it never saw built, whose
     * cells may name anything. If that cannot be mapped, the record is left for the daemon's next
     * check. */
    if (region_sync(actor->region) != ACCEL_OK)
        return;
    cells_release(actor, level + 1, &record->link, 1);
    /* The whole block, because a builder that died may not have said how many cells it filled. */
    if (bucket & ACCEL_SHM_BUCKET_CELLS)
        cells_release(actor, level + 1, record_block(actor->region, index),
                      slab_field(slab, block_bytes) / sizeof(accel_shm_cell));
    atomic_store(&record->state, 0);
    record_freed(actor, index, bucket);
}

void cell_replace(struct actor *actor, accel_shm_cell *cell, uint32_t index)
{
    uint32_t old = cell_load(cell);
    intent_announce(actor, 0, index);
    record_increment(actor, index);
    intent_announce(actor, 1, old);
    cell_store(cell, index);
    intent_retract(actor, 0);
    record_decrement(actor, 1, old);
    intent_retract(actor, 1);
}
