/* Named variables: a slot in the domain. A write never touches the old value's block, since a
 * reader can arrive at any time, and a writer can be killed halfway. */
#include <stdlib.h>

#include "shm/value.h"
#include "tensor/pack.h"
#include "variable/variable.h"

struct named_variable {
    accel_variable base;
    struct endpoint endpoint;
};

/* The slot's word, and a hold on its record, which is NULL if it has none. */
static inline accel_status snapshot(accel_variable *variable, uint64_t *seen, struct hold **hold)
{
    accel_context *context = variable->context;
    struct seat *seat = seat_enter_with_hold(context);
    if (unlikely(!seat))
        return error_status();
    accel_status status;
    do {
        *seen = atomic_load(variable->slot);
        status = region_sync(&context->region);
    } while (status == ACCEL_OK && slot_record(*seen) &&
             !value_read(&seat->actor, variable->slot, *seen, seat_free_cell(seat)));
    *hold =
        status == ACCEL_OK && slot_record(*seen) ? seat_take_hold(seat, slot_record(*seen)) : NULL;
    seat_leave(context, seat);
    return status;
}

static accel_tensor *read_word(accel_variable *variable, uint64_t *seen)
{
    struct hold *hold = NULL;
    if (unlikely(handle_reserve() != ACCEL_OK || snapshot(variable, seen, &hold) != ACCEL_OK))
        return NULL;
    if (likely(hold))
        return tensor_unpack(variable->context, hold);
    variable_fail_unassigned(variable);
    return NULL;
}

static accel_tensor *read_named(accel_variable *variable, uint64_t *version)
{
    uint64_t seen = 0;
    accel_tensor *value = read_word(variable, &seen);
    *version = value_version(seen);
    return value;
}

static bool try_write(accel_variable *variable, uint64_t seen, const struct hold *value)
{
    struct seat *seat = seat_enter(variable->context);
    bool written = value_write(&seat->actor, variable->slot, seen, value->record);
    seat_leave(variable->context, seat);
    return written;
}

/* The slot's word, if its value may be replaced by one of that dtype. */
static accel_status check_current(accel_variable *variable, accel_dtype dtype, uint64_t *seen)
{
    struct hold *current = NULL;
    accel_status status = snapshot(variable, seen, &current);
    if (!current)
        return status;
    accel_dtype held = record_at(&variable->context->region, current->record)->dtype;
    hold_release(variable->context, current);
    return variable_check_dtype(variable, held, dtype);
}

static accel_status assign_named(accel_variable *variable, const accel_tensor *value)
{
    struct hold *hold = tensor_pack(value, variable->context);
    if (!hold)
        return error_status();
    uint64_t seen = 0;
    accel_status status;
    do
        status = check_current(variable, value->dtype, &seen);
    while (status == ACCEL_OK && !try_write(variable, seen, hold));
    hold_release(variable->context, hold);
    return status;
}

/* A hold on the value plus delta, with the word that the value came from. NULL on failure. */
static struct hold *pack_sum(accel_variable *variable, const accel_tensor *delta, uint64_t *seen)
{
    accel_tensor *value = read_word(variable, seen);
    accel_tensor *sum = NULL;
    if (value && variable_check_delta(variable, value, delta) == ACCEL_OK)
        sum = variable_sum(value, delta);
    struct hold *hold = sum ? tensor_pack(sum, variable->context) : NULL;
    accel_tensor_release(sum);
    accel_tensor_release(value);
    return hold;
}

static accel_status add_named(accel_variable *variable, const accel_tensor *delta)
{
    for (bool written = false; !written;) {
        uint64_t seen = 0;
        struct hold *sum = pack_sum(variable, delta, &seen);
        if (!sum)
            return error_status();
        written = try_write(variable, seen, sum);
        hold_release(variable->context, sum);
    }
    return ACCEL_OK;
}

static void close_named(accel_variable *variable)
{
    endpoint_close(&((struct named_variable *)variable)->endpoint);
    free(variable);
}

accel_variable *named_variable_open(accel_context *context, const char *name)
{
    static const struct variable_kind kind = {read_named, assign_named, add_named, close_named};
    static const struct accel_msg_open request = {.kind = ACCEL_SHM_VARIABLE,
                                                  .roles = 1 << ACCEL_SHM_RECEIVERS};
    struct named_variable *variable = malloc(sizeof *variable);
    if (!variable) {
        (void)fail_no_memory();
        return NULL;
    }
    if (endpoint_open(&variable->endpoint, context, name, &request) != ACCEL_OK) {
        free(variable);
        return NULL;
    }
    variable->base.kind = &kind;
    variable->base.slot = &variable->endpoint.name->value.word;
    variable->base.bell = &variable->endpoint.name->bell[ACCEL_SHM_RECEIVERS];
    variable->base.label = quoted(name);
    return &variable->base;
}
