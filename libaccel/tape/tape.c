/* A tape's life, and what goes onto it. */
#include "tape/tape.h"

#include <stdlib.h>
#include <string.h>

#include "domain/context.h"
#include "tape/graph.h"

THREAD_LOCAL unsigned tape_recording;

accel_tape *accel_tape_begin(accel_context *context, unsigned flags)
{
    if (REPORT_IF_NULL(context))
        return NULL;
    if (flags & ~(unsigned)ACCEL_TAPE_PERSISTENT) {
        report(__func__, fail(ACCEL_INVALID_ARGUMENT, "unknown flags in %#x", flags));
        return NULL;
    }
    accel_tape *tape = malloc(sizeof *tape);
    if (!tape) {
        report(__func__, fail_no_memory());
        return NULL;
    }
    context_retain(context);
    graph_lock();
    *tape = (accel_tape){.context = context,
                         .recorder = graph_thread(),
                         .persistent = flags & ACCEL_TAPE_PERSISTENT};
    graph_unlock();
    tape_recording++;
    return tape;
}

void tape_stop_recording(accel_tape *tape)
{
    if (tape->recorder == graph_thread())
        tape_recording--;
    tape->recorder = 0;
}

accel_status accel_tape_watch(accel_tape *tape, accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tape) || REPORT_IF_NULL(tensor))
        return error_status();
    graph_lock();
    accel_status status = tape->recorder
                              ? graph_watch(tape, tensor)
                              : fail(ACCEL_FAILED_PRECONDITION, "the tape has stopped recording");
    graph_unlock();
    return report(__func__, status);
}

accel_status accel_tape_end(accel_tape *tape)
{
    if (REPORT_IF_NULL(tape))
        return error_status();
    graph_lock();
    bool ended_before = tape->ended;
    tape->ended = true;
    tape_stop_recording(tape);
    graph_unlock();
    if (ended_before)
        return report(__func__, fail(ACCEL_FAILED_PRECONDITION, "the tape has already ended"));
    return ACCEL_OK;
}

void accel_tape_free(accel_tape *tape)
{
    if (!tape)
        return;
    graph_lock();
    tape_stop_recording(tape);
    graph_clear(tape);
    graph_unlock();
    context_drop(tape->context);
    free(tape);
}

bool tape_is_recorded(const accel_tensor *tensor)
{
    /* Relaxed, with no partner: the pointer is followed only under the lock. */
    if (!tape_may_record() || !atomic_load_explicit(&tensor->identity, memory_order_relaxed))
        return false;
    graph_lock();
    bool recorded = graph_is_recorded(tensor);
    graph_unlock();
    return recorded;
}

accel_tensor *tape_save(accel_tensor *tensor)
{
    accel_tensor *saved =
        tensor_is_aliased(tensor) ? tensor_copy(tensor, NULL) : tensor_share(tensor);
    if (!saved)
        return NULL;
    graph_lock();
    accel_status status = graph_lend_identity(saved, tensor);
    graph_unlock();
    if (status != ACCEL_OK) {
        accel_tensor_release(saved);
        return NULL;
    }
    return saved;
}

accel_tensor *accel_tape_save(accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    return report_pointer(__func__, tape_save(tensor));
}

accel_status tape_record(struct closure *closure, accel_tensor *const *inputs,
                         accel_tensor *const *outputs)
{
    graph_lock();
    accel_status status = graph_record(closure, inputs, outputs);
    closure_drop(closure);
    graph_unlock();
    return status == ACCEL_OK ? status : fail_no_memory(); /* anew, since the deleter has run */
}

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
    for (size_t i = 0; i < op->input_count; i++)
        if (!op->inputs || !op->inputs[i])
            return "an input";
    for (size_t i = 0; i < op->output_count; i++)
        if (!op->outputs || !op->outputs[i])
            return "an output";
    return NULL;
}

static accel_status check_outputs(const struct custom_op *op)
{
    for (size_t i = 0; i < op->output_count; i++) {
        const accel_tensor *output = op->outputs[i];
        if (output->identity_is_weak || tensor_is_among(output, op->input_count, op->inputs) ||
            tensor_is_among(output, i, op->outputs))
            return fail(ACCEL_INVALID_ARGUMENT,
                        "output %zu of \"%s\" is an input, an earlier output or a saved handle; "
                        "give it its own with accel_tensor_share()",
                        i, op->name);
    }
    return ACCEL_OK;
}

/* Leaves *closure NULL if no tape tracks an input. */
static accel_status make_closure(const struct custom_op *op, struct closure **closure)
{
    bool wanted = false;
    for (size_t i = 0; i < op->input_count && !wanted; i++)
        wanted = tape_is_recorded(op->inputs[i]);
    if (!wanted)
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
