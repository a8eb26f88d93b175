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

/* For a hold that has no handle left, and no read. */
static ALWAYS_INLINE void hold_release_cell(accel_context *context, struct hold *hold)
{
    struct seat *seat = seat_enter_own(context);
    if (unlikely(!seat)) {
        hold_release_shared(context, hold);
        return;
    }
    cell_release(&seat->actor, 0, hold->cell, hold->record);
    seat_prefetch_slot(seat);
    seat_put_hold(seat, hold);
    seat_leave(context, seat);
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

/* Whether a stream has used the block that the caller has just taken; see domain/reuse.h. */
static inline bool hold_has_point(const accel_context *context, const struct hold *hold)
{
    return atomic_load_explicit(&record_at(&context->region, hold->record)->ready,
                                memory_order_relaxed) != 0;
}

/* hold_allocate() after a first try, which may have got `hold`, but in memory that is not yet
 * mapped, or that a stream may be using. */
struct hold *hold_allocate_further(accel_context *context, uint32_t pool, uint64_t bytes,
                                   struct hold *hold);

/* A free block of at least `bytes`, in a pool that may have ACCEL_SHM_BUCKET_CELLS added. The
 * caller fills in its record with hold_describe(). Safe without context_check(), as above. */
static ALWAYS_INLINE struct hold *hold_allocate(accel_context *context, uint32_t pool,
                                                uint64_t bytes)
{
    struct block_class wanted = block_class_of(pool, bytes);
    struct hold *hold = NULL;
    struct seat *seat = seat_enter_own_with_hold(context);
    if (likely(seat)) {
        uint32_t index = block_take_hinted(&seat->actor, wanted, seat_free_cell(seat));
        if (likely(index))
            hold = seat_take_hold(seat, index);
        seat_prefetch_slot(seat);
        seat_leave_own(seat);
    }
    if (likely(hold && region_is_synced(&context->region) && !hold_has_point(context, hold) &&
               !(pool & ACCEL_SHM_POOL_GPU)))
        return hold;
    return hold_allocate_further(context, pool, bytes, hold);
}

/* Resets the plain fields of a newly allocated record, and returns it. */
static inline struct accel_shm_record *hold_describe(accel_context *context,
                                                     const struct hold *hold,
                                                     enum accel_shm_kind kind, unsigned dtype)
{
    struct accel_shm_record *record = record_at(&context->region, hold->record);
    record->kind = (uint8_t)kind;
    record->dtype = (uint8_t)dtype;
    record->ndim = 0;
    record->depth = 0;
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
