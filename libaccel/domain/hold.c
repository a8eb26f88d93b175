#include "domain/hold.h"

accel_status hold_grow(accel_context *context, uint32_t pool, uint64_t bytes)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_GROW);
    call.request.memory = (struct accel_msg_memory){.bytes = bytes, .bucket = pool};
    return context_call(context, &call);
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
