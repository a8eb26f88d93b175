#include "domain/hold.h"

#include "domain/gpu_memory.h"
#include "domain/point.h"
#include "domain/reuse.h"

bool hold_forget_read(accel_context *context, struct hold *hold)
{
    if (point_state(&context->region, atomic_load(&hold->last_read)) == POINT_PENDING)
        return false;
    atomic_store_explicit(&hold->last_read, 0, memory_order_relaxed);
    return true;
}

void hold_await_read(accel_context *context, struct hold *hold)
{
    uint64_t point = atomic_load(&hold->last_read);
    point_await(context, point, NEVER);
    /* Other handles on aliased storage may have been read meanwhile. */
    atomic_compare_exchange_strong(&hold->last_read, &point, 0);
}

/* The last holder leaves the point to the next allocator, unless the record has one that matters.
 */
bool hold_shed_read(accel_context *context, struct hold *hold)
{
    if (hold_forget_read(context, hold))
        return true;
    if (!record_has_one_holder(&context->region, hold->record))
        return false;
    _Atomic uint64_t *ready = &record_at(&context->region, hold->record)->ready;
    uint64_t written = atomic_load(ready);
    uint64_t read = atomic_load(&hold->last_read);
    if (point_is_covered(written, read) || point_state(&context->region, written) == POINT_PASSED)
        atomic_store_explicit(ready, read, memory_order_relaxed); /* the release publishes it */
    else if (!point_is_covered(read, written))
        return false;
    atomic_store_explicit(&hold->last_read, 0, memory_order_relaxed);
    return true;
}

void hold_release_locked(accel_context *context, struct hold *hold)
{
    struct seat *seat = &context->shared_seat;
    if (unlikely(hold_was_read(hold)) && !hold_shed_read(context, hold))
        hold_await_read(context, hold);
    if (!context->orphaned_because)
        cell_release(&seat->actor, 0, hold->cell, hold->record);
    seat_put_hold(seat, hold);
}

void hold_release_shared(accel_context *context, struct hold *hold)
{
    struct seat *seat = seat_enter_shared(context, false);
    hold_release_locked(context, hold);
    seat_leave(context, seat);
}

void hold_finish_tear_down(accel_context *context, struct seat *seat, uint32_t index)
{
    record_tear_down(&seat->actor, 0, index);
    intent_retract(&seat->actor, 0);
    seat_leave_own_trimmed(context, seat);
}

void hold_give_back(struct seat *seat, uint32_t index)
{
    record_decrement(&seat->actor, 0, index);
    seat_withdraw(seat);
}

static accel_status map_block(accel_context *context, uint32_t pool, const struct hold *hold)
{
    if (!(pool & ACCEL_SHM_POOL_GPU))
        return ACCEL_OK;
    const void *block = record_block(&context->region, hold->record);
    return gpu_address(device_of_bucket(context, pool), block) ? ACCEL_OK : error_status();
}

static NOINLINE struct hold *allocate_slowly(accel_context *context, uint32_t pool, uint64_t bytes)
{
    /* A daemon that says that a GPU segment is lost has closed it, so the next block is elsewhere.
     */
    accel_status status = ACCEL_DATA_LOSS;
    for (int lost = 0; lost < ACCEL_SHM_MAX_WINDOWS && status == ACCEL_DATA_LOSS; lost++) {
        struct hold *hold = reuse_find(context, pool, bytes);
        status = hold ? map_block(context, pool, hold) : ACCEL_OK;
        if (status == ACCEL_OK)
            return hold;
        hold_release(context, hold);
    }
    return NULL;
}

struct hold *hold_allocate(accel_context *context, uint32_t pool, uint64_t bytes)
{
    bool is_usual = !(pool & ACCEL_SHM_POOL_GPU) && bytes <= BLOCK_MAX_BYTES;
    struct hold *hold = is_usual ? hold_allocate_quickly(context, pool, bytes).hold : NULL;
    return likely(hold) ? hold : allocate_slowly(context, pool, bytes);
}

struct hold *hold_record(accel_context *context, uint32_t index)
{
    struct seat *seat = seat_enter_with_hold(context);
    if (!seat)
        return NULL;
    cell_fill(&seat->actor, seat_free_cell(seat), index);
    struct hold *hold = seat_take_hold(seat, index);
    seat_leave(context, seat);
    return hold;
}

void hold_repoint(accel_context *context, struct hold *hold, uint32_t index)
{
    struct seat *seat = seat_enter_now(context);
    cell_replace(&seat->actor, hold->cell, index);
    hold->record = index;
    seat_leave(context, seat);
}

void hold_fill_cell(accel_context *context, accel_shm_cell *cell, uint32_t index)
{
    struct seat *seat = seat_enter_now(context);
    cell_fill(&seat->actor, cell, index);
    seat_leave(context, seat);
}
