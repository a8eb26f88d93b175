/* Holds: this process's references to records. Each function that returns one gives it one handle's
 * count, or returns NULL with the error set. The caller has passed context_check(). */
#ifndef ACCEL_DOMAIN_HOLD_H
#define ACCEL_DOMAIN_HOLD_H

#include "domain/seat.h"
#include "shm/block.h"

static inline void hold_retain(struct hold *hold)
{
    atomic_fetch_add_explicit(&hold->handles, 1, memory_order_relaxed);
}

static inline bool hold_has_one_handle(const struct hold *hold)
{
    return atomic_load_explicit(&hold->handles, memory_order_acquire) == 1;
}

/* Takes one handle's count away, and says whether it was the last. */
static ALWAYS_INLINE bool hold_drop_handle(struct hold *hold)
{
    return hold_has_one_handle(hold) ||
           atomic_fetch_sub_explicit(&hold->handles, 1, memory_order_acq_rel) == 1;
}

/* `writers` counts the writable loans to foreign code; see tensor/loan.h. This bit says that one
 * which has ended here may live on in the other process of a fork. */
#define HOLD_WRITER_ELSEWHERE (UINT32_C(1) << 31)

/* Whether foreign code may be writing the storage. The loads pair with the decrement that ends a
 * loan, which follows the borrower's writes. */
static inline bool hold_was_lent(const struct hold *hold)
{
    return atomic_load_explicit(&hold->writers, memory_order_acquire) != 0;
}

static inline bool hold_has_writers(const struct hold *hold)
{
    return atomic_load_explicit(&hold->writers, memory_order_acquire) & ~HOLD_WRITER_ELSEWHERE;
}

/* Whether a stream of this process may still be reading the block. */
static inline bool hold_was_read(const struct hold *hold)
{
    return atomic_load_explicit(&hold->last_read, memory_order_relaxed) != 0;
}

/* Each forgets the hold's last read, which the caller keeps others from adding to: if that is over;
 * once it is; or, for a hold that is about to be released, if the record can stand for it. */
COLD bool hold_forget_read(accel_context *context, struct hold *hold);
void hold_await_read(accel_context *context, struct hold *hold);
bool hold_shed_read(accel_context *context, struct hold *hold);

/* For a hold that has no handle left, through the shared seat: entering it, or under its lock. */
COLD void hold_release_shared(accel_context *context, struct hold *hold);
void hold_release_locked(accel_context *context, struct hold *hold);

/* Each finishes with a record that is announced in this thread's own seat, and leaves that: by
 * tearing it down, or by giving back a count that has no cell. They are out of line so that the
 * usual paths need no stack frame. */
void hold_finish_tear_down(accel_context *context, struct seat *seat, uint32_t index);
COLD void hold_give_back(struct seat *seat, uint32_t index);

/* For a hold that has no handle left, and no read. */
static ALWAYS_INLINE void hold_release_cell(accel_context *context, struct hold *hold)
{
    struct seat *seat = seat_own(context);
    uint32_t index = hold->record;
    if (unlikely(!seat) || !seat_enter_announcing(context, seat, index)) {
        hold_release_shared(context, hold);
        return;
    }
    cell_store(hold->cell, 0);
    seat_put_hold(seat, hold);
    if (unlikely(record_count_down(&seat->actor, index))) {
        hold_finish_tear_down(context, seat, index);
        return;
    }
    seat_prefetch_slot(seat);
    intent_retract(&seat->actor, 0);
    seat_leave_own_trimmed(context, seat);
}

/* Gives up one handle's count. Safe without context_check(), since an orphan has no seat of its
 * own. */
static ALWAYS_INLINE void hold_release(accel_context *context, struct hold *hold)
{
    if (!hold_drop_handle(hold))
        return;
    if (unlikely(hold_was_read(hold)))
        deferred_release_read(context, hold);
    else
        hold_release_cell(context, hold);
}

/* A hold, with where its record and block are. */
struct held {
    struct hold *hold;
    struct accel_shm_record *record;
    void *block;
};

static inline struct held hold_look_up(const accel_context *context, struct hold *hold)
{
    const struct region *region = &context->region;
    return (struct held){hold, record_at(region, hold->record), record_block(region, hold->record)};
}

/* Starts fetching a record and its block's first line, and says where they are. */
static ALWAYS_INLINE struct held held_prefetch(const struct region *region, uint32_t index)
{
    struct held held = {NULL, record_at(region, index), record_block(region, index)};
    prefetch_for_write(held.record);
    prefetch_for_write(held.block);
    return held;
}

/* The usual way of hold_allocate(), for up to BLOCK_MAX_BYTES of host memory: the block that this
 * thread last freed, or else the one after the last that it took. If anything is in the way, the
 * hold is NULL, and nothing has changed. */
static ALWAYS_INLINE struct held hold_allocate_quickly(accel_context *context, uint32_t pool,
                                                       uint64_t bytes)
{
    const struct region *region = &context->region;
    struct seat *seat = seat_own(context);
    if (unlikely(!seat))
        return (struct held){0};
    struct block_class wanted = block_class_of(pool, bytes);
    uint32_t *hint = actor_hint(&seat->actor, wanted.bucket);
    uint32_t index = *hint;
    struct accel_shm_record *record = record_at(region, index);
    const struct accel_shm_slab *slab = record_slab(region, index);
    char *place_in_slab = region->heap + index % ACCEL_SHM_SLAB_RECORDS * wanted.bytes;
    prefetch_for_write(place_in_slab + slab_field(slab, offset)); /* alongside the record */
    seat_knock(seat);
    if (unlikely(!block_claim(&seat->actor, record, index))) {
        seat_withdraw(seat);
        return (struct held){0};
    }
    /* A point means that a stream has used the block; see domain/reuse.h. */
    if (!seat_lets_in(context) || unlikely(!seat->free_holds) ||
        unlikely(!slab_is_of(slab, wanted)) || unlikely(!region_is_synced(region)) ||
        unlikely(atomic_load_explicit(&record->ready, memory_order_relaxed))) {
        hold_give_back(seat, index);
        return (struct held){0};
    }
    block_keep(region, hint, index);
    seat_prefetch_slot(seat);
    void *block = place_in_slab + slab_field(slab, offset);
    return (struct held){seat_withdraw_with_hold(seat, index), record, block};
}

/* A free block of at least `bytes`, in a pool that may have ACCEL_SHM_BUCKET_CELLS added. The
 * caller fills in its record with hold_describe(). Safe without context_check(), as above. */
struct hold *hold_allocate(accel_context *context, uint32_t pool, uint64_t bytes);

static inline void record_describe(struct accel_shm_record *record, enum accel_shm_kind kind,
                                   unsigned dtype, int ndim)
{
    record->kind = (uint8_t)kind;
    record->dtype = (uint8_t)dtype;
    record->ndim = (uint8_t)ndim;
    record->depth = 0;
}

/* Resets the plain fields of a newly allocated record, and returns it. */
static inline struct accel_shm_record *hold_describe(accel_context *context,
                                                     const struct hold *hold,
                                                     enum accel_shm_kind kind, unsigned dtype)
{
    struct accel_shm_record *record = record_at(&context->region, hold->record);
    record_describe(record, kind, dtype, 0);
    return record;
}

/* In these three, something that the caller has keeps the record `index` alive meanwhile. */

/* A new hold on that record. */
struct hold *hold_record(accel_context *context, uint32_t index);

/* Makes a hold that has one handle refer to that record instead. */
void hold_repoint(accel_context *context, struct hold *hold, uint32_t index);

/* Makes an empty cell, in a record that only the caller holds, refer to that record. */
void hold_fill_cell(accel_context *context, accel_shm_cell *cell, uint32_t index);

#endif
