/* The backward pass: checks a request, and runs its plan outside the lock and outside any scope. */
#include "tape/handles.h"
#include "tape/primitives.h"
#include "tape/step.h"
#include "tape/tape.h"
#include "tape/unconnected.h"
#include "tensor/hook.h"

static accel_tensor *seed_of(const struct request *request, size_t target)
{
    return request->seeds ? request->seeds[target] : NULL;
}

static accel_status check_seed(const struct request *request, size_t index)
{
    const accel_tensor *target = request->targets[index];
    const accel_tensor *seed = seed_of(request, index);
    if (!seed && target->dtype == ACCEL_VARIANT)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "target %zu is a variant, which has no elements to sum, and so needs a seed",
                    index);
    if (seed && (seed->dtype != target->dtype ||
                 !shape_equal(seed->ndim, seed->shape, target->ndim, target->shape)))
        return fail(ACCEL_INVALID_ARGUMENT, "seed %zu is %s %s, but its target is %s %s", index,
                    accel_dtype_name(seed->dtype), shape_text(seed->ndim, seed->shape).text,
                    accel_dtype_name(target->dtype), shape_text(target->ndim, target->shape).text);
    return seed ? variant_check_total(seed) : ACCEL_OK;
}

static accel_status check_request(const struct request *request)
{
    if ((unsigned)request->unconnected > ACCEL_UNCONNECTED_ERROR)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown mode %d for unconnected sources",
                    (int)request->unconnected);
    for (size_t i = 0; i < request->target_count; i++)
        if (check_seed(request, i) != ACCEL_OK)
            return error_status();
    for (size_t i = 0; request->unconnected == ACCEL_UNCONNECTED_ZEROS && i < request->source_count;
         i++)
        if (variant_check_total(request->sources[i]) != ACCEL_OK)
            return error_status();
    return ACCEL_OK;
}

/* Under the lock. It may leave a plan even if it fails. Using a tape up runs, on unlocking, the
 * deleters of the ops that the plan does not need. */
static accel_status make_plan(accel_tape *tape, const struct request *request, struct plan **plan)
{
    if (tape->used_up)
        return fail(ACCEL_FAILED_PRECONDITION, "the tape has already given its gradients; begin it "
                                               "with ACCEL_TAPE_PERSISTENT to ask more than once");
    *plan = plan_new(tape, request);
    if (!*plan || (request->unconnected == ACCEL_UNCONNECTED_ERROR &&
                   unconnected_check(tape, request, *plan) != ACCEL_OK))
        return error_status();
    if (!tape->persistent)
        tape_use_up(tape);
    return ACCEL_OK;
}

static accel_status sow(const struct plan *plan, const struct request *request)
{
    for (size_t i = 0; i < request->target_count; i++) {
        if (!plan->targets[i])
            continue;
        accel_tensor *given = seed_of(request, i);
        accel_tensor *seed = given ? recorded_share(given) : gradient_ones(request->targets[i]);
        if (!seed || sum_add(&plan->targets[i]->sum, seed) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static void run_steps(struct plan *plan, struct error_trap *error)
{
    for (size_t i = 0; i < plan->step_count && error->status == ACCEL_OK; i++) {
        struct step *step = &plan->steps[i];
        step_run(step, plan, error);
        closure_drop(step->closure);
        step->closure = NULL;
        closure_delete_due();
    }
}

static accel_status collect_one(const struct plan *plan, const struct request *request,
                                size_t index, accel_tensor **gradient)
{
    struct sum nothing = {0};
    struct sum *sum = plan->sources[index] ? &plan->sources[index]->sum : &nothing;
    bool zeros = request->unconnected == ACCEL_UNCONNECTED_ZEROS;
    if (!sum->value && !zeros)
        return request->unconnected == ACCEL_UNCONNECTED_ERROR ? unconnected_fail_unreached(index)
                                                               : ACCEL_OK;
    *gradient = sum_result(sum, zeros ? request->sources[index] : NULL);
    sum_clear(&nothing);
    return *gradient ? ACCEL_OK : error_status();
}

/* Gives `scope`, which may be NULL, the results. On failure it leaves nothing to release. */
static void collect(const struct plan *plan, const struct request *request, accel_scope *scope,
                    accel_tensor **gradients, struct error_trap *error)
{
    for (size_t i = 0; i < request->source_count; i++) {
        accel_tensor *gradient = NULL;
        if (collect_one(plan, request, i, &gradient) != ACCEL_OK) {
            error_save(error);
            handles_release(i, gradients);
            return;
        }
        gradients[i] = gradient;
    }
    if (handles_adopt(scope, request->source_count, gradients) != ACCEL_OK)
        error_save(error);
}

static accel_status compute(accel_tape *tape, const struct request *request,
                            accel_tensor **gradients)
{
    struct error_trap error;
    error.status = ACCEL_OK;
    struct plan *plan = NULL;
    struct scope_pause paused = scope_pause();
    graph_lock();
    if (make_plan(tape, request, &plan) != ACCEL_OK)
        error_save(&error);
    graph_unlock();
    if (plan) {
        if (error.status == ACCEL_OK && sow(plan, request) != ACCEL_OK)
            error_save(&error);
        run_steps(plan, &error);
        if (error.status == ACCEL_OK)
            collect(plan, request, paused.scope, gradients, &error);
        plan_free(plan);
    }
    scope_resume(paused);
    if (error.status != ACCEL_OK)
        error_restore(&error); /* deleters have run since */
    return error.status;
}

/* The name of an argument that is NULL, if any. */
static const char *find_null(const accel_tape *tape, const struct request *request,
                             accel_tensor **gradients)
{
    if (!tape)
        return "tape";
    if (handles_have_null(request->target_count, request->targets))
        return "a target";
    if (handles_have_null(request->source_count, request->sources))
        return "a source";
    return request->source_count > 0 && !gradients ? "gradients" : NULL;
}

static accel_status compute_in_span(accel_tape *tape, const struct request *request,
                                    accel_tensor **gradients)
{
    struct span span;
    span_begin(&span, "tape_gradient", NULL);
    return span_end(&span, compute(tape, request, gradients));
}

/* For the public functions, whose name it reports under. */
static accel_status answer(const char *function, accel_tape *tape, const struct request *request,
                           accel_tensor **gradients)
{
    const char *null_argument = find_null(tape, request, gradients);
    if (null_argument)
        error_report_null(function, null_argument);
    else if (check_request(request) == ACCEL_OK &&
             compute_in_span(tape, request, gradients) == ACCEL_OK)
        return ACCEL_OK;
    else
        error_report(function);
    for (size_t i = 0; gradients && i < request->source_count; i++)
        gradients[i] = NULL;
    return error_status();
}

accel_status accel_tape_gradients(accel_tape *tape, size_t target_count,
                                  accel_tensor *const *targets, accel_tensor *const *seeds,
                                  size_t source_count, accel_tensor *const *sources,
                                  accel_unconnected unconnected, accel_tensor **gradients)
{
    const struct request request = {target_count, source_count, targets,
                                    seeds,        sources,      unconnected};
    return answer(__func__, tape, &request, gradients);
}

accel_status accel_tape_gradient(accel_tape *tape, accel_tensor *target, size_t count,
                                 accel_tensor *const *sources, accel_tensor **gradients)
{
    const struct request request = {1, count, &target, NULL, sources, ACCEL_UNCONNECTED_NONE};
    return answer(__func__, tape, &request, gradients);
}
