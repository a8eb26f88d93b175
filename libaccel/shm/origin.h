/* Which variable a record was once the value of, so that a monitor can say who keeps old versions.
 *
 * A writer that replaces a value which others hold notes its origin, and a variant that is torn
 * down passes its own on to its items. A replica has one from the start. The note counts only while
 * the record's state has ACCEL_SHM_SUPERSEDED, so freeing the record ends it at no cost. Nothing
 * but reports relies on it.
 */
#ifndef ACCEL_SHM_ORIGIN_H
#define ACCEL_SHM_ORIGIN_H

#include "shm/record.h"

/* An origin is a version above a label: a name's index, and a few bits of a hash of its text, since
 * the index may have gone to another name by the time that it is read. */
static inline uint32_t origin_label(uint32_t name, const char *text)
{
    uint32_t hash = 0;
    while (*text)
        hash = hash * 31 + (unsigned char)*text++;
    return name + hash % (ACCEL_SHM_SLOT_STEP / ACCEL_SHM_MAX_NAMES - 1) * ACCEL_SHM_MAX_NAMES;
}

static inline uint64_t origin_at(uint64_t version, uint32_t label)
{
    return version * ACCEL_SHM_SLOT_STEP + label;
}

/* Whether the first is a later version of the same variable. */
static inline bool origin_is_later(uint64_t origin, uint64_t other)
{
    return origin > other && (origin - other) % ACCEL_SHM_SLOT_STEP == 0;
}

static inline uint32_t origin_name(uint64_t origin)
{
    return origin % ACCEL_SHM_MAX_NAMES;
}

static inline _Atomic uint64_t *origin_word(const struct region *region, uint32_t index)
{
    return (_Atomic uint64_t *)region_table(region, ACCEL_SHM_ORIGINS) + index;
}

/* For a record that the caller keeps alive. Setting the bit pairs with origin_of(). */
static inline void origin_note(const struct region *region, uint32_t index, uint64_t origin)
{
    atomic_store_explicit(origin_word(region, index), origin, memory_order_relaxed);
    atomic_fetch_or(&region->records[index].state, ACCEL_SHM_SUPERSEDED);
}

/* False for a record that refers to no other, and that the caller is about to free. */
static inline bool origin_outlasts_cell(const struct region *region, uint32_t index)
{
    return !record_has_one_holder(region, index) ||
           cell_load(&record_at(region, index)->link) != 0 ||
           slab_field(record_slab(region, index), bucket) & ACCEL_SHM_BUCKET_CELLS;
}

/* 0 if the record has none. */
static inline uint64_t origin_of(const struct region *region, uint32_t index)
{
    if (likely(!(atomic_load(&region->records[index].state) & ACCEL_SHM_SUPERSEDED)))
        return 0;
    return atomic_load_explicit(origin_word(region, index), memory_order_relaxed);
}

#endif
