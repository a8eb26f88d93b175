/* What a call carries: putting a tensor in its cell, and taking one out. */
#ifndef ACCEL_CALL_CARGO_H
#define ACCEL_CALL_CARGO_H

#include "call/service.h"
#include "tensor/pack.h"

/* A hold that has one handle, no reader and no writer, and so can give up its cell. */
static inline bool cargo_can_move(accel_context *context, struct hold *hold)
{
    return hold_has_one_handle(hold) && !hold_was_lent(hold) &&
           (likely(!hold_was_read(hold)) || hold_forget_read(context, hold));
}

/* call_swap_in() for a hold. One that `moves` is freed on success. */
bool cargo_load(accel_context *context, struct accel_shm_call *call, uint64_t seen, uint64_t next,
                struct hold *hold, bool moves);

/* Changes the state, and makes *tensor a handle on what its cell had, or NULL. The open scope
 * adopts that. INTERRUPTED, with no error set, if the state has changed meanwhile. */
accel_status cargo_unload_tensor(accel_context *context, struct accel_shm_call *call, uint64_t seen,
                                 uint64_t next, accel_tensor **tensor);

static inline accel_status cargo_unload(accel_context *context, struct accel_shm_call *call,
                                        uint64_t seen, uint64_t next, accel_tensor **tensor)
{
    *tensor = NULL;
    if (slot_record(seen))
        return cargo_unload_tensor(context, call, seen, next, tensor);
    return call_swap(call, seen, next) ? ACCEL_OK : ACCEL_INTERRUPTED;
}

/* A hold on a failure's text, or NULL if there is no memory for it. It keeps the last error. */
struct hold *cargo_pack_text(accel_context *context, const char *text);

/* The text in an answer that the caller has yet to free. */
const char *cargo_text(accel_context *context, uint64_t state);

#endif
