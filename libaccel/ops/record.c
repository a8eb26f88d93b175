/* The backward half of every op: the closure that puts a row's gradient on the tapes. */
#include "ops/op.h"
#include "tape/tape.h"

struct recorded_op {
    const struct op *op;
    struct op_backward saved;
};

static accel_status backward(void *state, accel_tensor *const *output_gradients, const bool *needed,
                             accel_tensor **input_gradients)
{
    const struct recorded_op *recorded = state;
    accel_tensor *g = output_gradients[0];
    accel_scope *scope = accel_scope_begin();
    if (!scope)
        return error_status();
    const struct op *op = recorded->op;
    if (op->gradients)
        op->gradients(&recorded->saved, g, needed, input_gradients);
    for (size_t i = 0; i < recorded->saved.input_count; i++) {
        if (!needed[i])
            continue;
        accel_tensor *result =
            op->gradients ? input_gradients[i] : op->gradient(&recorded->saved, g, (int)i);
        input_gradients[i] = accel_scope_keep(result == g ? accel_identity(g) : result);
    }
    return accel_scope_end(scope);
}

static accel_status accumulate(void *state, const accel_tensor *g, accel_tensor *total)
{
    const struct recorded_op *recorded = state;
    return recorded->op->accumulate(&recorded->saved, g, total);
}

static void release_saved(void *state)
{
    struct recorded_op *recorded = state;
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        accel_tensor_release(recorded->saved.inputs[i]);
    accel_tensor_release(recorded->saved.output);
}

static bool save_if(bool wanted, accel_tensor *tensor, accel_tensor **saved)
{
    if (wanted)
        *saved = tape_save(tensor);
    return !wanted || *saved;
}

static accel_status save_values(struct recorded_op *recorded, const struct op_call *call,
                                accel_tensor *out, unsigned saves)
{
    bool saved = save_if(saves & SAVE_OUTPUT, out, &recorded->saved.output);
    for (int i = 0; saved && i < OP_MAX_INPUTS && (size_t)i < call->input_count; i++)
        saved = save_if(saves >> i & 1, call->inputs[i], &recorded->saved.inputs[i]);
    if (saved)
        return ACCEL_OK;
    release_saved(recorded);
    return error_status();
}

accel_status op_record(const struct op_call *call, accel_tensor *out)
{
    const struct op *op = call->op;
    /* Saving only what a tracked input needs lets the rest be freed, or updated in place. */
    bool wanted = false;
    unsigned saves = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        if (tape_is_recorded(call->inputs[i])) {
            wanted = true;
            saves |= i < OP_MAX_INPUTS ? op->saves[i] : 0;
        }
    }
    if (!wanted || !tape_can_track(out->dtype))
        return ACCEL_OK;

    /* The attributes come last, and are a quarter of all that an entry takes. */
    size_t bytes =
        call->with ? sizeof(struct recorded_op) : offsetof(struct recorded_op, saved.with);
    struct closure *closure =
        closure_new(op->name, call->input_count, call->inputs, 1, &out, backward, bytes);
    if (!closure)
        return error_status();
    struct recorded_op *recorded = closure->state;
    recorded->op = op;
    recorded->saved.input_count = call->input_count;
    recorded->saved.forms = closure->forms;
    recorded->saved.output = NULL;
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        recorded->saved.inputs[i] = NULL;
    if (call->with)
        recorded->saved.with = *call->with;

    accel_status status = saves ? save_values(recorded, call, out, saves) : ACCEL_OK;
    if (status != ACCEL_OK) {
        closure_drop(closure);
        closure_delete_due();
        return status;
    }
    closure->accumulate = op->accumulate ? accumulate : NULL;
    closure->deleter = saves ? release_saved : NULL;
    return tape_record_new(closure, call->inputs, out);
}
