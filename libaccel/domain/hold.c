#include "domain/hold.h"

#include "domain/gpu_memory.h"
#include "domain/growth.h"

void hold_release_locked(accel_context *context, struct hold *hold)
{
    struct seat *seat = &context->shared_seat;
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

static struct hold *search_or_grow(accel_context *context, uint32_t pool, uint64_t bytes)
{
    struct hold *hold = NULL;
    if (context_check(context) != ACCEL_OK)
        return NULL;
    do {
        struct seat *seat = seat_enter_with_hold(context);
        if (!seat)
            return NULL;
        uint32_t index =
            block_search(&seat->actor, block_class_of(pool, bytes), seat_free_cell(seat));
        if (index)
            hold = seat_take_hold(seat, index);
        seat_leave(context, seat);
    } while (!hold && context_grow(context, pool, bytes) == ACCEL_OK);
    return hold;
}

static accel_status map_block(accel_context *context, uint32_t pool, const struct hold *hold)
{
    accel_status status = region_sync(&context->region);
    if (status != ACCEL_OK || !(pool & ACCEL_SHM_POOL_GPU))
        return status;
    const void *block = record_block(&context->region, hold->record);
    return gpu_address(device_of_bucket(context, pool), block) ? ACCEL_OK : error_status();
}

struct hold *hold_allocate_further(accel_context *context, uint32_t pool, uint64_t bytes,
                                   struct hold *hold)
{
    /* A daemon that says that a GPU segment is lost has closed it, so the next block is elsewhere.
     */
    accel_status status = ACCEL_DATA_LOSS;
    for (int lost = 0; lost < ACCEL_SHM_MAX_WINDOWS && status == ACCEL_DATA_LOSS; lost++) {
        if (!hold || lost > 0)
            hold = search_or_grow(context, pool, bytes);
        status = hold ? map_block(context, pool, hold) : ACCEL_OK;
        if (status == ACCEL_OK)
            return hold;
        hold_release(context, hold);
    }
    return NULL;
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
