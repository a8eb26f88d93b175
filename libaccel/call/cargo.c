#include "call/cargo.h"

#include <string.h>

bool cargo_load(accel_context *context, struct accel_shm_call *call, uint64_t seen, uint64_t next,
                struct hold *hold, bool moves)
{
    struct seat *seat = seat_enter(context);
    bool loaded =
        call_swap_in(&seat->actor, call, seen, next, hold->record, moves ? hold->cell : NULL);
    if (loaded && moves)
        seat_put_hold(seat, hold);
    seat_leave(context, seat);
    return loaded;
}

accel_status cargo_unload_tensor(accel_context *context, struct accel_shm_call *call, uint64_t seen,
                                 uint64_t next, accel_tensor **tensor)
{
    /* Whatever can fail comes before the tensor is taken, or it would be lost. */
    if (unlikely(region_sync(&context->region) != ACCEL_OK || handle_reserve() != ACCEL_OK ||
                 (scope_current && scope_reserve(scope_current) != ACCEL_OK)))
        return error_status();
    prefetch_for_write(call);
    prefetch_for_write(record_at(&context->region, slot_record(seen)));
    prefetch_for_write(record_block(&context->region, slot_record(seen)));
    struct seat *seat = seat_enter_with_hold(context);
    if (unlikely(!seat))
        return error_status();
    struct hold *hold = call_swap_out(&seat->actor, call, seen, next, seat_free_cell(seat))
                            ? seat_take_hold(seat, slot_record(seen))
                            : NULL;
    seat_leave(context, seat);
    if (unlikely(!hold))
        return ACCEL_INTERRUPTED;
    *tensor = tensor_unpack(context, hold);
    return scope_current ? scope_adopt(scope_current, *tensor) : ACCEL_OK;
}

struct hold *cargo_pack_text(accel_context *context, const char *text)
{
    /* Copied first, since the text may be the last error, which allocating may overwrite. */
    char copy[ERROR_TEXT_BYTES] = "";
    size_t length = strnlen(text, sizeof copy - 1);
    memcpy(copy, text, length);
    struct error_trap last;
    error_save(&last);
    struct hold *hold = hold_allocate(context, ACCEL_SHM_CONTROL_POOL, sizeof copy);
    if (hold) {
        hold_describe(context, hold, ACCEL_SHM_DENSE, ACCEL_UINT8);
        memcpy(record_block(&context->region, hold->record), copy, sizeof copy);
    }
    error_restore(&last);
    return hold;
}

const char *cargo_text(accel_context *context, uint64_t state)
{
    if (!slot_record(state))
        return "(no memory was left for its message)";
    return record_block(&context->region, slot_record(state));
}
