#include "variable/write.h"
#include "tensor/hook.h"

accel_status write_begin(struct variable_write *write, accel_variable *variable)
{
    *write = (struct variable_write){.variable = variable};
    return variable->kind->begin(write);
}

accel_status write_stage(struct variable_write *write, accel_tensor *next, enum storage_fate fate)
{
    write->next = next;
    write->fate = fate;
    accel_status status = next ? write->variable->kind->stage(write) : error_status();
    write->is_staged = status == ACCEL_OK;
    return status;
}

void write_stage_in_place(struct variable_write *write, enum storage_fate fate)
{
    write->fate = fate;
    write->is_staged = true;
}

bool write_commit(struct variable_write *write)
{
    accel_variable *variable = write->variable;
    if (!write->is_staged)
        return true;
    if (!variable->kind->commit(write))
        return false;
    atomic_fetch_add_explicit(&variable->writes[write->fate], 1, memory_order_relaxed);
    bell_ring(variable->bell);
    return true;
}

void write_end(struct variable_write *write)
{
    write->variable->kind->end(write);
    accel_tensor_release(write->next);
}

static ALWAYS_INLINE accel_status try_until_committed(accel_variable *variable, write_edit *edit,
                                                      void *argument)
{
    for (;;) {
        struct variable_write write;
        accel_status status = write_begin(&write, variable);
        if (status != ACCEL_OK)
            return status;
        status = edit(&write, argument);
        bool is_over = status != ACCEL_OK || write_commit(&write);
        write_end(&write);
        if (is_over)
            return status;
    }
}

static COLD accel_status write_in_span(accel_variable *variable, write_edit *edit, void *argument)
{
    struct span span;
    span_begin(&span, "variable_write", variable->name);
    return span_end(&span, try_until_committed(variable, edit, argument));
}

accel_status write_through(accel_variable *variable, write_edit *edit, void *argument)
{
    return hooks_are_set() ? write_in_span(variable, edit, argument)
                           : try_until_committed(variable, edit, argument);
}

accel_status write_check_dtype(const struct variable_write *write, accel_dtype dtype)
{
    if (write->current->dtype == dtype)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "the variable %s has dtype %s, but the tensor has %s",
                write->variable->label.text, accel_dtype_name(write->current->dtype),
                accel_dtype_name(dtype));
}
