/* The public functions, and the rules that both kinds of variable share. */
#include "variable/variable.h"

#include "kernels/accumulate.h"
#include "shm/value.h"
#include "tensor/pack.h"

accel_status variable_fail_unassigned(const accel_variable *variable)
{
    return fail(ACCEL_FAILED_PRECONDITION, "the variable %s has not been assigned",
                variable->label.text);
}

accel_status variable_check_dtype(const accel_variable *variable, accel_dtype held,
                                  accel_dtype given)
{
    if (held == given)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "the variable %s has dtype %s, but the tensor has %s",
                variable->label.text, accel_dtype_name(held), accel_dtype_name(given));
}

accel_status variable_check_delta(const accel_variable *variable, const accel_tensor *value,
                                  const accel_tensor *delta)
{
    accel_status status = variable_check_dtype(variable, value->dtype, delta->dtype);
    if (status != ACCEL_OK)
        return status;
    if (!accumulate_supports(value->dtype))
        return fail(ACCEL_INVALID_ARGUMENT, "the variable %s has dtype %s, which cannot be added",
                    variable->label.text, accel_dtype_name(value->dtype));
    if (!shape_equal(value->ndim, value->shape, delta->ndim, delta->shape))
        return fail(ACCEL_INVALID_ARGUMENT, "the variable %s has shape %s, but the delta has %s",
                    variable->label.text, shape_text(value->ndim, value->shape).text,
                    shape_text(delta->ndim, delta->shape).text);
    return context_check(tensor_context(delta));
}

accel_tensor *variable_sum(const accel_tensor *value, const accel_tensor *delta)
{
    accel_tensor *sum = tensor_new(value->device, value->dtype, value->ndim, value->shape);
    if (sum)
        accumulate(sum, value, delta);
    return sum;
}

accel_variable *accel_variable_open(accel_context *context, const char *name)
{
    if (REPORT_IF_NULL(context) || report(__func__, context_check(context)) != ACCEL_OK)
        return NULL;
    accel_variable *variable =
        name ? named_variable_open(context, name) : private_variable_open(context);
    if (variable) {
        variable->context = context;
        waiter_init_adaptive(&variable->waiter);
    }
    return report_pointer(__func__, variable);
}

void accel_variable_close(accel_variable *variable)
{
    if (variable)
        variable->kind->close(variable);
}

/* Ends both kinds of write. */
static accel_status wake_readers(accel_variable *variable, accel_status status)
{
    if (status == ACCEL_OK)
        bell_ring(variable->bell);
    return status;
}

accel_status accel_variable_assign(accel_variable *variable, accel_tensor *value)
{
    if (REPORT_IF_NULL(variable) || REPORT_IF_NULL(value) ||
        report(__func__, context_check(variable->context)) != ACCEL_OK)
        return error_status();
    return report(__func__, wake_readers(variable, variable->kind->assign(variable, value)));
}

accel_status accel_variable_assign_add(accel_variable *variable, accel_tensor *delta)
{
    if (REPORT_IF_NULL(variable) || REPORT_IF_NULL(delta) ||
        report(__func__, context_check(variable->context)) != ACCEL_OK)
        return error_status();
    return report(__func__, wake_readers(variable, variable->kind->add(variable, delta)));
}

accel_tensor *accel_variable_read(accel_variable *variable, uint64_t *version)
{
    if (REPORT_IF_NULL(variable) || report(__func__, context_check(variable->context)) != ACCEL_OK)
        return NULL;
    uint64_t found = 0;
    accel_tensor *value = tensor_return(__func__, variable->kind->read(variable, &found));
    if (value && version)
        *version = found;
    return value;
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
    if (REPORT_IF_NULL(variable))
        return error_status();
    if (context_check(variable->context) != ACCEL_OK || wait_check_timeout(timeout_ns) != ACCEL_OK)
        return report(__func__, error_status());
    return report(__func__, await_version(variable, newer_than, timeout_ns));
}

void accel_variable_interrupt(accel_variable *variable)
{
    if (variable && !variable->context->orphaned_because)
        waiter_interrupt(&variable->waiter, variable->bell, 1);
}
