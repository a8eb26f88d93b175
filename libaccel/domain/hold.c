#include "domain/hold.h"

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

static accel_status grow(accel_context *context, uint32_t pool, uint64_t bytes)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_GROW);
    call.request.memory = (struct accel_msg_memory){.bytes = bytes, .bucket = pool};
    return context_call(context, &call);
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
    } while (!hold && grow(context, pool, bytes) == ACCEL_OK);
    return hold;
}

struct hold *hold_allocate_further(accel_context *context, uint32_t pool, uint64_t bytes,
                                   struct hold *hold)
{
    if (!hold)
        hold = search_or_grow(context, pool, bytes);
    if (!hold || region_sync(&context->region) == ACCEL_OK)
        return hold;
    hold_release(context, hold);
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
