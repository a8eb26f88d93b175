#include "shm/record.h"

#include "shm/origin.h"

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

/* An item that was in several versions belongs to the last of them, whichever goes first. */
static COLD void pass_origin_on(const struct region *region, uint64_t origin,
                                const accel_shm_cell *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t index = cell_load(&cells[i]);
        if (index != 0 && record_exists(region, index) && origin_outlasts_cell(region, index) &&
            !origin_is_later(origin_of(region, index), origin))
            origin_note(region, index, origin);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as cells_release() */
static void release_children(struct actor *actor, unsigned level, uint64_t origin,
                             accel_shm_cell *cells, size_t count)
{
    if (unlikely(origin != 0))
        pass_origin_on(actor->region, origin, cells, count);
    cells_release(actor, level + 1, cells, count);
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
    uint64_t origin = origin_of(actor->region, index);
    release_children(actor, level, origin, &record->link, 1);
    /* The whole block, because a builder that died may not have said how many cells it filled. */
    if (bucket & ACCEL_SHM_BUCKET_CELLS)
        release_children(actor, level, origin, record_block(actor->region, index),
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
