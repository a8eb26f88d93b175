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

/* Gives up one handle's count. Safe without context_check(). */
static inline void hold_release(accel_context *context, struct hold *hold)
{
    if (!hold_has_one_handle(hold) &&
        atomic_fetch_sub_explicit(&hold->handles, 1, memory_order_acq_rel) != 1)
        return;
    struct seat *seat = seat_enter_now(context);
    if (likely(!context->orphaned_because))
        cell_release(&seat->actor, 0, hold->cell, hold->record);
    seat_put_hold(seat, hold);
    seat_leave(context, seat);
}

/* Asks the daemon for more blocks of `bytes` in a pool. */
COLD accel_status hold_grow(accel_context *context, uint32_t pool, uint64_t bytes);

/* A free block of at least `bytes`, in a pool that may have ACCEL_SHM_BUCKET_CELLS added. The
 * caller fills in its record with hold_describe(). */
static inline struct hold *hold_allocate(accel_context *context, uint32_t pool, uint64_t bytes)
{
    struct block_class wanted = block_class_of(pool, min_u64(bytes, BLOCK_MAX_BYTES));
    struct hold *hold = NULL;
    do {
        struct seat *seat = seat_enter_with_hold(context);
        if (unlikely(!seat))
            return NULL;
        uint32_t index = block_take(&seat->actor, wanted, seat_free_cell(seat));
        if (likely(index))
            hold = seat_take_hold(seat, index);
        seat_leave(context, seat);
    } while (unlikely(!hold) && hold_grow(context, pool, bytes) == ACCEL_OK);

    if (likely(hold) && unlikely(region_sync(&context->region) != ACCEL_OK)) {
        hold_release(context, hold);
        return NULL;
    }
    return hold;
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
    record->flags = 0;
    record->layout = 0;
    record->ready_timeline = 0;
    record->ready_value = 0;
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
