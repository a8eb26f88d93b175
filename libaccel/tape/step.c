#include "tape/step.h"

#include "tape/handles.h"
#include "tensor/caller.h"
#include "tensor/hook.h"
#include "tensor/shape.h"

/* The device of some output's gradient, or NULL if none has one. */
static const accel_device *gradient_device(const struct step *step)
{
    for (size_t i = 0; i < step->closure->output_count; i++)
        if (step->outputs[i].sum.value)
            return step->outputs[i].sum.value->device;
    return NULL;
}

static accel_status lend_output_gradients(const struct step *step, const accel_device *device,
                                          accel_tensor **gradients)
{
    const struct closure *closure = step->closure;
    for (size_t i = 0; i < closure->output_count; i++) {
        const struct form *form = &closure->forms[closure->input_count + i];
        if (sum_join(&step->outputs[i].sum) != ACCEL_OK)
            return error_status();
        gradients[i] = step->outputs[i].sum.value;
        if (!gradients[i] && form->dtype != ACCEL_VARIANT &&
            !(gradients[i] = tensor_zeros(device, form->dtype, form->ndim, form->shape)))
            return error_status();
    }
    return ACCEL_OK;
}

/* Releases what was lent, except the gradients that the caller asked for. */
static void retire_output_gradients(const struct step *step, accel_tensor **gradients)
{
    for (size_t i = 0; i < step->closure->output_count; i++) {
        struct slot *slot = &step->outputs[i];
        if (slot->is_source && slot->sum.value)
            gradients[i] = NULL;
        else if (gradients[i])
            slot->sum.value = NULL;
    }
    handles_release(step->closure->output_count, gradients);
}

static bool lacks_needed_result(const struct closure *closure, const struct plan *plan)
{
    for (size_t i = 0; i < closure->input_count; i++)
        if (plan->needed[i] && !plan->input_gradients[i])
            return true;
    return false;
}

/* A trap passes NULL results through the function's ops as a scope would, and keeps the cause. So
 * a NULL that a failed op left can be told from one that means "no gradient". */
static accel_status call_backward(const struct closure *closure, const struct plan *plan)
{
    struct error_trap trap;
    trap.status = ACCEL_OK;
    struct error_trap *outer = error_trap_swap(&trap);
    struct span span;
    span.op = NULL;
    if (hooks_are_set() && !caller_is_library((uintptr_t)closure->backward))
        span_begin_callback(&span, "custom_backward", closure->op);
    accel_status status = closure->backward(closure->state, plan->output_gradients, plan->needed,
                                            plan->input_gradients);
    span_end(&span, status);
    error_trap_swap(outer);
    if (status == ACCEL_OK && lacks_needed_result(closure, plan))
        status = trap.status;
    if (status == ACCEL_OK)
        return ACCEL_OK;
    return fail(status, "the backward function of \"%s\" failed: %s", closure->op,
                trap.status == status ? trap.text : accel_status_name(status));
}

/* Forgets any result that the function had no right to give away, which would be released twice. */
static bool drop_borrowed_results(const struct closure *closure, const struct plan *plan)
{
    for (bool dropped = false;; dropped = true) {
        size_t borrowed = handles_find_repeat(closure->output_count, plan->output_gradients,
                                              closure->input_count, plan->input_gradients);
        if (borrowed == closure->input_count)
            return dropped;
        plan->input_gradients[borrowed] = NULL;
    }
}

static accel_status check_result(const struct closure *closure, size_t input,
                                 const accel_tensor *result)
{
    const struct form *form = &closure->forms[input];
    if (result->dtype == form->dtype &&
        shape_equal(result->ndim, result->shape, form->ndim, form->shape))
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT,
                "the backward function of \"%s\" gave %s %s for input %zu, which is %s %s",
                closure->op, accel_dtype_name(result->dtype),
                shape_text(result->ndim, result->shape).text, input, accel_dtype_name(form->dtype),
                shape_text(form->ndim, form->shape).text);
}

static accel_status differentiate(const struct step *step, const struct plan *plan)
{
    const struct closure *closure = step->closure;
    /* This keeps a pass over n slices of one tensor linear in n. */
    const struct slot *first = closure->accumulate ? step->inputs[0] : NULL;
    if (first && sum_takes_part(&first->sum, &closure->forms[0], plan->output_gradients[0]))
        return closure->accumulate(closure->state, plan->output_gradients[0], first->sum.value);
    for (size_t i = 0; i < closure->input_count; i++)
        plan->needed[i] = step->inputs[i] != NULL;
    accel_status status = call_backward(closure, plan);
    if (drop_borrowed_results(closure, plan) && status == ACCEL_OK)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the backward function of \"%s\" stored a handle that was not a new one; "
                    "accel_identity() makes one",
                    closure->op);
    return status;
}

static accel_status pass_upstream(const struct step *step, accel_tensor **results)
{
    const struct closure *closure = step->closure;
    for (size_t i = 0; i < closure->input_count; i++) {
        accel_tensor *result = results[i];
        if (!result || !step->inputs[i])
            continue;
        if (!closure->item && check_result(closure, i, result) != ACCEL_OK)
            return error_status();
        results[i] = NULL;
        struct sum *sum = &step->inputs[i]->sum;
        accel_status status =
            closure->item ? sum_add_item(sum, closure->item, result) : sum_add(sum, result);
        if (status != ACCEL_OK)
            return status;
    }
    return ACCEL_OK;
}

/* Leaves the plan's argument arrays all NULL, as it found them. */
void step_run(const struct step *step, const struct plan *plan, struct error_trap *error)
{
    const accel_device *device = gradient_device(step);
    if (!device)
        return;
    if (lend_output_gradients(step, device, plan->output_gradients) != ACCEL_OK ||
        differentiate(step, plan) != ACCEL_OK)
        error_save(error);
    /* First, so that a result that shares their storage can be added to in place. */
    retire_output_gradients(step, plan->output_gradients);
    if (error->status == ACCEL_OK && pass_upstream(step, plan->input_gradients) != ACCEL_OK)
        error_save(error);
    handles_release(step->closure->input_count, plan->input_gradients);
}
