/* Counted references that survive the death of any process.
 *
 * Outside these functions, a record's count equals the number of cells that name it. Inside, it may
 * be too high but never too low, and the record is announced in the thread's intents, so that the
 * daemon knows what to recount if the process dies there.
 *
 * Ordering. An announcement is a store and then a load, against the daemon's repair, which marks
 * the state and then loads the intents: all four are seq_cst, so at least one side sees the other.
 * A release store to a cell or an intent pairs with repair's loads of them. Counts change by
 * seq_cst read-modify-writes, which order a block's contents between one holder and the next. */
#ifndef ACCEL_SHM_RECORD_H
#define ACCEL_SHM_RECORD_H

#include "shm/region.h"

enum { ACTOR_HINTS = 256 };

/* One thread's means of changing counts. */
struct actor {
    struct region *region;
    struct accel_shm_intents *intents;
    uint32_t hints[ACTOR_HINTS]; /* records that are likely to be free, by actor_hint() */
};

static inline uint32_t *actor_hint(struct actor *actor, uint32_t bucket)
{
    /* The class is the top byte and the factor is odd, so one pool's classes never collide. */
    static_assert(ACTOR_HINTS == 1 << (32 - ACCEL_SHM_BUCKET_CLASS_SHIFT), "one for each class");
    return &actor->hints[bucket * 0x9e3779b1U >> ACCEL_SHM_BUCKET_CLASS_SHIFT];
}

static inline struct accel_shm_record *record_at(const struct region *region, uint32_t index)
{
    return &region->records[index];
}

static inline const struct accel_shm_slab *record_slab(const struct region *region, uint32_t index)
{
    return &region->slabs[index / ACCEL_SHM_SLAB_RECORDS];
}

/* A slab's fields are stable for whoever holds one of its records, and a hint for anyone else. The
 * daemon's release stores that free its records pair with the CAS that claims one. */
#define slab_field(slab, field) atomic_load_explicit(&(slab)->field, memory_order_relaxed)

static inline void *record_block(const struct region *region, uint32_t index)
{
    const struct accel_shm_slab *slab = record_slab(region, index);
    return region->heap + slab_field(slab, offset) +
           index % ACCEL_SHM_SLAB_RECORDS * slab_field(slab, block_bytes);
}

/* Whether an index from untrusted memory names a record that has a block. */
static inline bool record_exists(const struct region *region, uint32_t index)
{
    return index < ACCEL_SHM_MAX_RECORDS &&
           index % ACCEL_SHM_SLAB_RECORDS < slab_field(record_slab(region, index), blocks);
}

static inline struct accel_shm_shelf *record_shelf(const struct region *region, uint32_t index)
{
    return &region->shelves[index / (ACCEL_SHM_SLAB_RECORDS * ACCEL_SHM_SHELF_SLABS)];
}

/* The bit in its shelf's hints that stands for the record's slab. */
static inline uint64_t record_shelf_bit(uint32_t index)
{
    return (uint64_t)1 << (index / ACCEL_SHM_SLAB_RECORDS % ACCEL_SHM_SHELF_SLABS);
}

static inline bool record_has_shelf_bit(uint32_t index, uint64_t bits)
{
    return bits >> (index / ACCEL_SHM_SLAB_RECORDS % ACCEL_SHM_SHELF_SLABS) & 1;
}

static inline uint32_t slot_record(uint64_t slot)
{
    return (uint32_t)(slot % ACCEL_SHM_SLOT_STEP);
}

static inline void cell_store(accel_shm_cell *cell, uint32_t index)
{
    atomic_store_explicit(cell, index, memory_order_release);
}

static inline uint32_t cell_load(const accel_shm_cell *cell)
{
    return atomic_load_explicit(cell, memory_order_acquire);
}

/* A stack grows down, so that its busiest word lies at the end of a cache line. At the start, it
 * would share its place in a page with a record's state or a ring's cursor, and processors stall a
 * load that follows a store with the same low address bits. */
static inline _Atomic uint32_t *intent_at(const struct actor *actor, unsigned level)
{
    return &actor->intents->level[ACCEL_SHM_INTENT_LEVELS - 1 - level];
}

/* Comes before any change to a record's count, or to a cell that names it. */
static inline void intent_announce(struct actor *actor, unsigned level, uint32_t index)
{
    _Atomic uint64_t *state = &record_at(actor->region, index)->state;
    atomic_store(intent_at(actor, level), index);
    if (unlikely(atomic_load(state) & ACCEL_SHM_MARK))
        atomic_fetch_and(state, ~ACCEL_SHM_MARK);
}

/* The same at level 0 with no fence, for a thread whose first step is a CAS that leaves the record
 * unmarked. The daemon's mark either comes before that, or acquires this store through it. */
static inline void intent_announce_for_cas(struct actor *actor, uint32_t index)
{
    atomic_store_explicit(intent_at(actor, 0), index, memory_order_release);
}

static inline void intent_retract(struct actor *actor, unsigned level)
{
    atomic_store_explicit(intent_at(actor, level), 0, memory_order_release);
}

/* For an announced record that something else keeps alive. */
static inline void record_increment(struct actor *actor, uint32_t index)
{
    atomic_fetch_add(&record_at(actor->region, index)->state, 1);
}

/* Tells allocators of a record that a seq_cst write has just freed. That write and this load pair
 * with block_close_slab(), which clears the bit and then looks at the records. */
static inline void record_freed(struct actor *actor, uint32_t index, uint32_t bucket)
{
    _Atomic uint64_t *open = &record_shelf(actor->region, index)->open;
    if (unlikely(!record_has_shelf_bit(index, atomic_load(open))))
        atomic_fetch_or(open, record_shelf_bit(index));
    *actor_hint(actor, bucket) = index;
}

/* Releases what a record whose count is zero refers to, and frees it. It is announced at `level`.
 */
void record_tear_down(struct actor *actor, unsigned level, uint32_t index);

/* record_decrement(), but for the record_tear_down() that must follow if this returns true. */
static ALWAYS_INLINE bool record_count_down(struct actor *actor, uint32_t index)
{
    struct accel_shm_record *record = record_at(actor->region, index);
    uint64_t only_mine = ACCEL_SHM_USED | 1;
    if (likely(atomic_load(&record->state) == only_mine)) {
        uint32_t bucket = slab_field(record_slab(actor->region, index), bucket);
        bool is_leaf = !(bucket & ACCEL_SHM_BUCKET_CELLS) && cell_load(&record->link) == 0;
        if (likely(is_leaf) &&
            likely(atomic_compare_exchange_strong(&record->state, &only_mine, 0))) {
            record_freed(actor, index, bucket);
            return false;
        }
    }
    return (atomic_fetch_sub(&record->state, 1) & ACCEL_SHM_COUNT_MASK) == 1;
}

/* Gives up a count that no cell stands for any more. The record is announced at `level`. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the intent stack at most */
static ALWAYS_INLINE void record_decrement(struct actor *actor, unsigned level, uint32_t index)
{
    if (record_count_down(actor, index))
        record_tear_down(actor, level, index);
}

/* Whether the caller's cell is the only reference. It then stays so until the caller makes another.
 */
static inline bool record_has_one_holder(const struct region *region, uint32_t index)
{
    return (atomic_load(&record_at(region, index)->state) & ACCEL_SHM_COUNT_MASK) == 1;
}

/* Makes an empty cell refer to a record that something else keeps alive meanwhile. */
static inline void cell_fill(struct actor *actor, accel_shm_cell *cell, uint32_t index)
{
    intent_announce(actor, 0, index);
    record_increment(actor, index);
    cell_store(cell, index);
    intent_retract(actor, 0);
}

/* Empties a cell that names `index`, using the intents from `level` down. */
/* NOLINTNEXTLINE(misc-no-recursion): as record_decrement() */
static ALWAYS_INLINE void cell_release(struct actor *actor, unsigned level, accel_shm_cell *cell,
                                       uint32_t index)
{
    intent_announce(actor, level, index);
    cell_store(cell, 0);
    record_decrement(actor, level, index);
    intent_retract(actor, level);
}

/* Points a full cell at a record that something keeps alive meanwhile, if only the one it leaves.
 */
void cell_replace(struct actor *actor, accel_shm_cell *cell, uint32_t index);

/* Empties those of `count` cells that name a record. They may hold anything. */
void cells_release(struct actor *actor, unsigned level, accel_shm_cell *cells, size_t count);

#endif
