/* Ops that users record, with backward functions of their own. */
#include <string.h>

#include "tape/handles.h"
#include "tape/tape.h"

/* The arguments of accel_tape_record(). */
struct custom_op {
    const char *name;
    size_t input_count, output_count;
    accel_tensor *const *inputs, *const *outputs;
    accel_backward_fn *backward;
};

/* The name of an argument that is NULL, if any. */
static const char *find_null(const struct custom_op *op)
{
    if (!op->name || !op->backward)
        return op->name ? "backward" : "op";
    if (handles_have_null(op->input_count, op->inputs))
        return "an input";
    return handles_have_null(op->output_count, op->outputs) ? "an output" : NULL;
}

static accel_status check_outputs(const struct custom_op *op)
{
    size_t wrong = handles_find_repeat(op->input_count, op->inputs, op->output_count, op->outputs);
    for (size_t i = 0; i < wrong; i++)
        if (op->outputs[i]->identity_is_weak)
            wrong = i;
    if (wrong == op->output_count)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT,
                "output %zu of \"%s\" is an input, an earlier output or a saved handle; "
                "give it its own with accel_tensor_share()",
                wrong, op->name);
}

/* Leaves *closure NULL if no tape tracks an input. */
static accel_status make_closure(const struct custom_op *op, struct closure **closure)
{
    if (!tape_any_is_recorded(op->input_count, op->inputs))
        return ACCEL_OK;
    size_t name_bytes = strlen(op->name) + 1;
    *closure = closure_new(op->name, op->input_count, op->inputs, op->output_count, op->outputs,
                           op->backward, name_bytes);
    if (!*closure)
        return error_status();
    (*closure)->op = memcpy((*closure)->state, op->name, name_bytes);
    return ACCEL_OK;
}

/* Runs the deleter of an op that has no closure. Returns `status`, and keeps the error with it. */
static accel_status decline(accel_status status, void *state, void (*deleter)(void *state))
{
    if (!deleter)
        return status;
    struct error_trap error;
    if (status != ACCEL_OK)
        error_save(&error);
    closure_delete_state(deleter, state);
    if (status != ACCEL_OK)
        error_restore(&error);
    return status;
}

accel_status accel_tape_record(const char *op, size_t input_count, accel_tensor *const *inputs,
                               size_t output_count, accel_tensor *const *outputs,
                               accel_backward_fn *backward, void *state,
                               void (*deleter)(void *state))
{
    const struct custom_op custom = {op, input_count, output_count, inputs, outputs, backward};
    const char *null_argument = find_null(&custom);
    if (null_argument) {
        error_report_null(__func__, null_argument);
        return decline(error_status(), state, deleter);
    }
    struct closure *closure = NULL;
    accel_status status = check_outputs(&custom);
    if (status == ACCEL_OK)
        status = make_closure(&custom, &closure);
    if (!closure)
        return decline(report(__func__, status), state, deleter);
    closure->state = state;
    closure->deleter = deleter;
    return report(__func__, tape_record(closure, inputs, outputs));
}
