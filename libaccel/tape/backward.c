/* The backward pass: runs a plan, outside the lock and outside any scope. */
#include <string.h>

#include "tape/arithmetic.h"
#include "tape/graph.h"
#include "tape/plan.h"
#include "tape/tape.h"
#include "tensor/shape.h"

static void release_all(size_t count, accel_tensor **tensors)
{
    for (size_t i = 0; i < count; i++) {
        accel_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

/* The device of some output's gradient, or NULL if none has one. */
static const accel_device *gradient_device(const struct step *step)
{
    for (size_t i = 0; i < step->closure->output_count; i++)
        if (step->outputs[i].gradient)
            return step->outputs[i].gradient->device;
    return NULL;
}

static accel_status lend_output_gradients(const struct step *step, const accel_device *device,
                                          accel_tensor **gradients)
{
    const struct closure *closure = step->closure;
    for (size_t i = 0; i < closure->output_count; i++) {
        const struct form *form = &closure->forms[closure->input_count + i];
        gradients[i] = step->outputs[i].gradient;
        if (gradients[i] || form->dtype == ACCEL_VARIANT)
            continue;
        gradients[i] = tensor_new(device, form->dtype, form->ndim, form->shape);
        if (!gradients[i])
            return error_status();
        memset(gradients[i]->data, 0,
               (size_t)gradients[i]->elements * accel_dtype_size(form->dtype));
    }
    return ACCEL_OK;
}

/* Releases what was lent, except the gradients that the caller asked for. */
static void retire_output_gradients(const struct step *step, accel_tensor **gradients)
{
    for (size_t i = 0; i < step->closure->output_count; i++) {
        struct slot *slot = &step->outputs[i];
        if (slot->is_source && slot->gradient)
            gradients[i] = NULL;
        else if (gradients[i])
            slot->gradient = NULL;
    }
    release_all(step->closure->output_count, gradients);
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
    accel_status status = closure->backward(closure->state, plan->output_gradients, plan->needed,
                                            plan->input_gradients);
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
    bool dropped = false;
    for (size_t i = 0; i < closure->input_count; i++) {
        accel_tensor *result = plan->input_gradients[i];
        if (result && (tensor_is_among(result, closure->output_count, plan->output_gradients) ||
                       tensor_is_among(result, i, plan->input_gradients))) {
            plan->input_gradients[i] = NULL;
            dropped = true;
        }
    }
    return dropped;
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
    for (size_t i = 0; i < step->closure->input_count; i++) {
        accel_tensor *result = results[i];
        if (!result || !step->inputs[i])
            continue;
        accel_status status = check_result(step->closure, i, result);
        if (status != ACCEL_OK)
            return status;
        results[i] = NULL;
        status = gradient_add(&step->inputs[i]->gradient, result);
        if (status != ACCEL_OK)
            return status;
    }
    return ACCEL_OK;
}

/* Leaves the plan's argument arrays all NULL, as it found them. A failure goes to *error. */
static void run_step(const struct step *step, const struct plan *plan, struct error_trap *error)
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
    release_all(step->closure->input_count, plan->input_gradients);
}

static void run_steps(struct plan *plan, const accel_tensor *target, struct error_trap *error)
{
    if (!plan->target)
        return;
    plan->target->gradient = gradient_seed(target);
    if (!plan->target->gradient)
        error_save(error);
    for (size_t i = 0; i < plan->step_count && error->status == ACCEL_OK; i++) {
        struct step *step = &plan->steps[i];
        run_step(step, plan, error);
        graph_lock();
        closure_drop(step->closure);
        step->closure = NULL;
        graph_unlock();
    }
}

/* Gives `scope`, which may be NULL, the results. On failure it leaves nothing to release. */
static void collect(const struct plan *plan, accel_scope *scope, size_t count,
                    accel_tensor **gradients, struct error_trap *error)
{
    for (size_t i = 0; i < count; i++) {
        accel_tensor *sum = plan->sources[i] ? plan->sources[i]->gradient : NULL;
        gradients[i] = sum ? gradient_dense(sum) : NULL;
        if (sum && (!gradients[i] || (scope && scope_adopt(scope, gradients[i]) != ACCEL_OK))) {
            error_save(error);
            release_all(i + 1, gradients);
            return;
        }
    }
}

/* Using a tape up runs, on unlocking, the deleters of the ops that the plan does not need. */
static struct plan *make_plan(accel_tape *tape, const accel_tensor *target, size_t count,
                              accel_tensor *const *sources)
{
    struct plan *plan = NULL;
    graph_lock();
    if (tape->used_up)
        error_set(ACCEL_FAILED_PRECONDITION, "the tape has already given its gradients; begin it "
                                             "with ACCEL_TAPE_PERSISTENT to ask more than once");
    else if (target->dtype == ACCEL_VARIANT)
        error_set(ACCEL_INVALID_ARGUMENT, "the target is a variant, which has no elements to sum");
    else
        plan = plan_new(tape, target, count, sources);
    if (plan && !tape->persistent) {
        tape->used_up = true;
        tape_stop_recording(tape);
        graph_clear(tape);
    }
    graph_unlock();
    return plan;
}

static accel_status compute(accel_tape *tape, const accel_tensor *target, size_t count,
                            accel_tensor *const *sources, accel_tensor **gradients)
{
    struct plan *plan = make_plan(tape, target, count, sources);
    if (!plan)
        return error_status();
    struct error_trap error;
    error.status = ACCEL_OK;
    struct scope_pause paused = scope_pause();
    run_steps(plan, target, &error);
    if (error.status == ACCEL_OK)
        collect(plan, paused.scope, count, gradients, &error);
    plan_free(plan);
    scope_resume(paused);
    if (error.status != ACCEL_OK)
        error_restore(&error); /* deleters have run since */
    return error.status;
}

/* The name of an argument that is NULL, if any. */
static const char *find_null(const accel_tape *tape, const accel_tensor *target, size_t count,
                             accel_tensor *const *sources, accel_tensor **gradients)
{
    if (!tape || !target)
        return tape ? "target" : "tape";
    for (size_t i = 0; i < count; i++)
        if (!sources || !sources[i])
            return "a source";
    return count > 0 && !gradients ? "gradients" : NULL;
}

accel_status accel_tape_gradient(accel_tape *tape, accel_tensor *target, size_t count,
                                 accel_tensor *const *sources, accel_tensor **gradients)
{
    const char *null_argument = find_null(tape, target, count, sources, gradients);
    if (null_argument)
        error_report_null(__func__, null_argument);
    else if (report(__func__, compute(tape, target, count, sources, gradients)) == ACCEL_OK)
        return ACCEL_OK;
    for (size_t i = 0; gradients && i < count; i++)
        gradients[i] = NULL;
    return error_status();
}
