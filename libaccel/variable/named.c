/* Named variables: a slot in the domain. A write never touches the old value's block, since a
 * reader can arrive at any time, and a writer can be killed halfway. */
#include <stdlib.h>
#include <string.h>

#include "shm/origin.h"
#include "shm/value.h"
#include "tensor/pack.h"
#include "variable/write.h"

struct named_variable {
    accel_variable base;
    struct endpoint endpoint;
    char name[];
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

/* The slot's word, and a handle on its value, which is NULL if it has none. */
static inline accel_status load(accel_variable *variable, uint64_t *seen, accel_tensor **value)
{
    struct hold *hold = NULL;
    if (unlikely(handle_reserve() != ACCEL_OK || snapshot(variable, seen, &hold) != ACCEL_OK))
        return error_status();
    *value = likely(hold) ? tensor_unpack_quietly(variable->context, hold) : NULL;
    tensor_announce(*value, "variable_read");
    return ACCEL_OK;
}

static accel_tensor *read_named(accel_variable *variable, uint64_t *version)
{
    uint64_t seen = 0;
    accel_tensor *value = NULL;
    if (load(variable, &seen, &value) == ACCEL_OK && unlikely(!value))
        variable_fail_unassigned(variable);
    *version = value_version(seen);
    return value;
}

static accel_status begin_named(struct variable_write *write)
{
    return load(write->variable, &write->seen, &write->current);
}

static accel_status stage_named(struct variable_write *write)
{
    write->packed = tensor_pack(write->next, write->variable->context);
    return write->packed ? ACCEL_OK : error_status();
}

/* For a value that has just been replaced. */
static void note_origin(const struct variable_write *write)
{
    const struct region *region = &write->variable->context->region;
    const struct hold *hold = write->current->hold;
    if (origin_outlasts_cell(region, hold->record))
        origin_note(region, hold->record,
                    origin_at(value_version(write->seen), write->variable->origin_label));
}

/* The handle may be a replica's, which shares the steps of a write, and is no named_variable. */
static bool commit_named(struct variable_write *write)
{
    accel_variable *variable = write->variable;
    struct seat *seat = seat_enter(variable->context);
    bool written = write->packed ? value_write(&seat->actor, variable->slot, write->seen,
                                               write->packed->record)
                                 : value_clear(&seat->actor, variable->slot, write->seen);
    seat_leave(variable->context, seat);
    if (written && write->current)
        note_origin(write);
    return written;
}

static void end_named(struct variable_write *write)
{
    if (write->packed)
        hold_release(write->variable->context, write->packed);
    accel_tensor_release(write->current);
}

static void close_named(accel_variable *variable)
{
    endpoint_close(&((struct named_variable *)variable)->endpoint);
    free(variable);
}

accel_variable *named_variable_open(accel_context *context, const char *name)
{
    static const struct variable_kind kind = {read_named,  close_named,  begin_named,
                                              stage_named, commit_named, end_named};
    static const struct accel_msg_open request = {.kind = ACCEL_SHM_VARIABLE,
                                                  .roles = 1 << ACCEL_SHM_RECEIVERS};
    size_t name_bytes = strlen(name) + 1;
    struct named_variable *variable = calloc(1, sizeof *variable + name_bytes);
    if (!variable) {
        (void)fail_no_memory();
        return NULL;
    }
    if (endpoint_open(&variable->endpoint, context, name, &request) != ACCEL_OK) {
        free(variable);
        return NULL;
    }
    variable->base.kind = &kind;
    variable->base.is_read_from_slot = true;
    variable->base.slot = &variable->endpoint.name->value.word;
    variable->base.bell = &variable->endpoint.name->bell[ACCEL_SHM_RECEIVERS];
    variable->base.name = memcpy(variable->name, name, name_bytes);
    variable->base.origin_label = origin_label(variable->endpoint.index, name);
    variable->base.label = quoted(name);
    return &variable->base;
}
