/* Handles: opening, properties, reading and waiting. */
#include "variable/variable.h"

#include <accel/numa.h>

#include "base/sized.h"
#include "domain/padded_device.h"
#include "shm/value.h"
#include "tape/tape.h"
#include "tensor/pack.h"
#include "variable/replica.h"

accel_status variable_fail_unassigned(const accel_variable *variable)
{
    return fail(ACCEL_FAILED_PRECONDITION, "the variable %s has not been assigned",
                variable->label.text);
}

/* Finishes a handle that its kind has opened, or failed to. */
static accel_variable *set_up(accel_variable *variable, accel_context *context)
{
    if (variable) {
        variable->context = context;
        atomic_init(&variable->is_trainable, true);
        waiter_init_adaptive(&variable->waiter);
    }
    return variable;
}

accel_variable *variable_open(accel_context *context, const char *name)
{
    if (context_check(context) != ACCEL_OK)
        return NULL;
    return set_up(name ? named_variable_open(context, name) : private_variable_open(context),
                  context);
}

accel_variable *accel_variable_open(accel_context *context, const char *name)
{
    return REPORT_IF_NULL(context) ? NULL : report_pointer(__func__, variable_open(context, name));
}

accel_variable *accel_variable_open_replica(const accel_device *device, const char *name)
{
    if (REPORT_IF_NULL(device) || REPORT_IF_NULL(name))
        return NULL;
    return report_pointer(__func__,
                          set_up(replica_open(device_base(device), name), device->context));
}

const accel_device *accel_variable_replica_device(const accel_variable *variable)
{
    return REPORT_IF_NULL(variable) ? NULL : variable->replica_device;
}

accel_variable *accel_variable_original(accel_variable *variable)
{
    if (REPORT_IF_NULL(variable))
        return NULL;
    return variable->replica_device ? replica_original(variable) : variable;
}

void accel_variable_close(accel_variable *variable)
{
    if (!variable)
        return;
    variable_forget_mirror(variable);
    anchor_release(&variable->anchor);
    variable->kind->close(variable);
}

const char *accel_variable_name(const accel_variable *variable)
{
    return REPORT_IF_NULL(variable) ? NULL : variable->name;
}

bool accel_variable_is_assigned(const accel_variable *variable)
{
    return !REPORT_IF_UNUSABLE(variable) && slot_record(atomic_load(variable->slot)) != 0;
}

uint64_t accel_variable_version(const accel_variable *variable)
{
    return REPORT_IF_UNUSABLE(variable) ? 0 : value_version(atomic_load(variable->slot));
}

accel_status accel_variable_set_trainable(accel_variable *variable, bool trainable)
{
    if (REPORT_IF_NULL(variable))
        return error_status();
    atomic_store_explicit(&variable->is_trainable, trainable, memory_order_relaxed);
    return ACCEL_OK;
}

accel_status accel_variable_set_fixed_shape(accel_variable *variable, bool fixed)
{
    if (REPORT_IF_NULL(variable))
        return error_status();
    atomic_store_explicit(&variable->has_fixed_shape, fixed, memory_order_relaxed);
    return ACCEL_OK;
}

accel_status accel_variable_counters(const accel_variable *variable, accel_write_counters *counters)
{
    if (REPORT_IF_NULL(variable) || REPORT_IF_NULL(counters))
        return error_status();
    const _Atomic uint64_t *writes = variable->writes;
    const accel_write_counters ours = {
        .adopted = atomic_load_explicit(&writes[STORAGE_ADOPTED], memory_order_relaxed),
        .reused = atomic_load_explicit(&writes[STORAGE_REUSED], memory_order_relaxed),
        .allocated = atomic_load_explicit(&writes[STORAGE_ALLOCATED], memory_order_relaxed)};
    return report(__func__, sized_write(counters, &ours, sizeof ours));
}

/* Ends a public read, which got `value` of the version `found`, or NULL. */
static ALWAYS_INLINE accel_tensor *return_read(const char *function, accel_variable *variable,
                                               accel_tensor *value, const uint64_t *found,
                                               uint64_t *version)
{
    if (tape_may_record() && value) {
        bool trainable = atomic_load_explicit(&variable->is_trainable, memory_order_relaxed);
        value = release_unless(anchor_record_read(&variable->anchor, trainable, value) == ACCEL_OK,
                               value);
    }
    value = tensor_return(function, value);
    if (value && version)
        *version = *found;
    return value;
}

static NOINLINE accel_tensor *read_otherwise(accel_variable *variable, uint64_t *version)
{
    static const char function[] = "accel_variable_read";
    if (report(function, context_check(variable->context)) != ACCEL_OK)
        return NULL;
    uint64_t found = 0;
    return return_read(function, variable, variable->kind->read(variable, &found), &found, version);
}

/* A hold on the value of a named variable whose slot has `seen`. If anything is in the way, NULL
 * with nothing done. */
static ALWAYS_INLINE struct hold *hold_value_quickly(accel_variable *variable, struct seat *seat,
                                                     struct accel_shm_record *record, uint64_t seen)
{
    uint32_t index = slot_record(seen);
    seat_knock(seat);
    if (unlikely(!value_count(&seat->actor, record, index))) {
        seat_withdraw(seat);
        return NULL;
    }
    if (!seat_lets_in(variable->context) || unlikely(!seat->free_holds) ||
        unlikely(atomic_load(variable->slot) != seen)) {
        hold_give_back(seat, index);
        return NULL;
    }
    return seat_withdraw_with_hold(seat, index);
}

accel_tensor *accel_variable_read(accel_variable *variable, uint64_t *version)
{
    if (REPORT_IF_NULL(variable))
        return NULL;
    accel_context *context = variable->context;
    const struct region *region = &context->region;
    struct seat *seat = seat_own(context);
    if (!variable->is_read_from_slot || unlikely(!seat) || tape_may_record() ||
        !tensor_returns_plainly() || unlikely(!handle_cache.first))
        return read_otherwise(variable, version);
    uint64_t seen = atomic_load(variable->slot);
    uint32_t index = slot_record(seen);
    if (unlikely(!index) || unlikely(!region_is_synced(region)))
        return read_otherwise(variable, version);
    struct held held = {.record = record_at(region, index)};
    held.hold = hold_value_quickly(variable, seat, held.record, seen);
    if (unlikely(!held.hold))
        return read_otherwise(variable, version);
    if (version)
        *version = value_version(seen);
    held.block = record_block(region, index);
    return tensor_unpack_held(context, held, device_of_record(context, index));
}

accel_tensor *accel_variable_read_timed(accel_variable *variable, uint64_t *version,
                                        int64_t timeout_ns)
{
    if (REPORT_IF_UNUSABLE(variable) ||
        report(__func__, wait_check_timeout(timeout_ns)) != ACCEL_OK)
        return NULL;
    uint64_t found = 0;
    accel_tensor *value = variable->replica_device ? replica_read(variable, &found, timeout_ns)
                                                   : variable->kind->read(variable, &found);
    return return_read(__func__, variable, value, &found, version);
}

accel_tensor *accel_variable_source(accel_variable *variable)
{
    if (REPORT_IF_UNUSABLE(variable))
        return NULL;
    uint64_t version;
    accel_tensor *source = variable->kind->read(variable, &version);
    if (source)
        source = release_unless(anchor_lend(&variable->anchor, source) == ACCEL_OK, source);
    return tensor_return(__func__, source);
}

struct awaited {
    accel_variable *variable;
    uint64_t newer_than;
};

static bool is_newer(uint64_t slot, uint64_t than)
{
    return slot_record(slot) != 0 && value_version(slot) > than;
}

static bool is_newer_or_stopped(void *argument)
{
    const struct awaited *awaited = argument;
    const accel_variable *variable = awaited->variable;
    return is_newer(atomic_load(variable->slot), awaited->newer_than) ||
           link_is_stopped(&variable->context->link);
}

static accel_status await_version(accel_variable *variable, uint64_t newer_than, int64_t timeout_ns)
{
    struct awaited awaited = {variable, newer_than};
    struct wait wait = wait_begin(variable->bell, &variable->waiter, timeout_ns);
    accel_status status = ACCEL_OK;
    while (status == ACCEL_OK) {
        uint64_t seen = atomic_load(variable->slot);
        if (is_newer(seen, newer_than))
            return ACCEL_OK;
        if (link_is_stopped(&variable->context->link))
            return link_check_running(&variable->context->link);
        waiter_spin(&variable->waiter, timeout_ns, variable->slot, seen);
        /* After any change too, or a stream of versions that are still too old would defeat the
         * timeout. */
        if (!is_newer_or_stopped(&awaited))
            status = wait_pause(&wait, is_newer_or_stopped, &awaited);
    }
    if (status == ACCEL_TIMED_OUT)
        return fail(status, "the variable %s has no version above %llu after %lld ns",
                    variable->label.text, (unsigned long long)newer_than, (long long)timeout_ns);
    return fail(status, "the wait on the variable %s was interrupted", variable->label.text);
}

accel_status accel_variable_wait(accel_variable *variable, uint64_t newer_than, int64_t timeout_ns)
{
    if (REPORT_IF_UNUSABLE(variable) ||
        report(__func__, wait_check_timeout(timeout_ns)) != ACCEL_OK)
        return error_status();
    struct span span;
    span_begin(&span, __func__, variable->name);
    return report(__func__, span_end(&span, await_version(variable, newer_than, timeout_ns)));
}

void accel_variable_interrupt(accel_variable *variable)
{
    if (variable && !variable->context->orphaned_because)
        waiter_interrupt(&variable->waiter, variable->bell, 1);
}
