/* Callbacks as ops. */
#include <accel/host_function.h>
#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "base/text.h"
#include "ops/to_host.h"
#include "tape/handles.h"
#include "tape/tape.h"
#include "tensor/hook.h"

struct accel_host_function {
    /* The caller's, and one for each recorded call. The acq_rel decrement pairs with itself. */
    _Atomic size_t references;
    accel_host_fn *callback;
    void *state;
    accel_host_function_options options;
    char name[];
};

/* A call on the tapes. */
struct recorded_call {
    accel_host_function *function;
    accel_host_call call;
    accel_tensor *saved[]; /* the inputs, then the outputs */
};

accel_host_function *accel_host_function_new(const char *name, accel_host_fn *callback, void *state,
                                             const accel_host_function_options *options)
{
    accel_host_function_options known;
    if (REPORT_IF_NULL(name) || REPORT_IF_NULL(callback) ||
        report(__func__, sized_read(&known, sizeof known, options)) != ACCEL_OK)
        return NULL;
    size_t name_bytes = strlen(name) + 1;
    accel_host_function *function = malloc(sizeof *function + name_bytes);
    if (!function) {
        report(__func__, fail_no_memory());
        return NULL;
    }
    atomic_init(&function->references, 1);
    function->callback = callback;
    function->state = state;
    function->options = known;
    memcpy(function->name, name, name_bytes);
    return function;
}

void accel_host_function_free(accel_host_function *function)
{
    if (!function || atomic_fetch_sub_explicit(&function->references, 1, memory_order_acq_rel) > 1)
        return;
    if (function->options.deleter)
        closure_delete_state(function->options.deleter, function->state);
    free(function);
}

/* An array with room for that many handles, all NULL. */
static accel_tensor **new_handles(size_t count)
{
    accel_tensor **handles = calloc(count ? count : 1, sizeof(accel_tensor *));
    if (!handles)
        (void)fail_no_memory();
    return handles;
}

static void free_brought(size_t count, accel_tensor *const *originals, accel_tensor **brought)
{
    for (size_t i = 0; brought && i < count; i++)
        if (brought[i] != originals[i])
            accel_tensor_release(brought[i]);
    free(brought);
}

/* An array for free_brought(), or NULL. What is NULL stays so. */
static accel_tensor **bring_all(size_t count, accel_tensor *const *originals)
{
    accel_tensor **brought = new_handles(count);
    for (size_t i = 0; brought && i < count; i++) {
        if (originals[i] && !(brought[i] = bring_to_host(originals[i]))) {
            free_brought(i, originals, brought);
            return NULL;
        }
    }
    return brought;
}

/* Forgets the results that the callback had no right to give away, which would be released twice.
 */
static bool drop_borrowed(size_t lent_count, accel_tensor *const *lent, size_t count,
                          accel_tensor **results)
{
    bool any = false;
    for (size_t i; (i = handles_find_repeat(lent_count, lent, count, results)) < count; any = true)
        results[i] = NULL;
    return any;
}

static accel_status refuse_borrowed(const accel_host_function *function)
{
    return fail(ACCEL_INVALID_ARGUMENT,
                "the host function %s stored a handle that was not a new one; accel_identity() "
                "makes one",
                quoted(function->name).text);
}

/* The tapes expect each gradient beside its input, which here is on the host. */
static accel_status settle_gradients(size_t count, accel_tensor **gradients)
{
    for (size_t i = 0; i < count; i++) {
        accel_tensor *given = gradients[i];
        gradients[i] = given ? bring_to_host(given) : NULL;
        if (gradients[i] != given)
            accel_tensor_release(given);
        if (given && !gradients[i])
            return error_status();
    }
    return ACCEL_OK;
}

/* The backward pass has paused the scopes, and takes the text of a failure from what is reported.
 */
static accel_status backward(void *state, accel_tensor *const *output_gradients, const bool *needed,
                             accel_tensor **input_gradients)
{
    const struct recorded_call *recorded = state;
    const accel_host_function *function = recorded->function;
    const accel_host_call *call = &recorded->call;
    accel_tensor **seeds = bring_all(call->output_count, output_gradients);
    if (!seeds)
        return report("accel_to_host", error_status());
    struct span span;
    span_begin_callback(&span, "host_gradient", function->name);
    accel_status status = span_end(
        &span, function->options.gradient(function->state, call, seeds, needed, input_gradients));
    bool stored_seed = drop_borrowed(call->output_count, seeds, call->input_count, input_gradients);
    bool stored_saved = drop_borrowed(call->input_count + call->output_count, recorded->saved,
                                      call->input_count, input_gradients);
    free_brought(call->output_count, output_gradients, seeds);
    if (status != ACCEL_OK)
        return status;
    return report("accel_host_function_call",
                  stored_seed || stored_saved
                      ? refuse_borrowed(function)
                      : settle_gradients(call->input_count, input_gradients));
}

static void free_recorded(void *state)
{
    struct recorded_call *recorded = state;
    handles_release(recorded->call.input_count + recorded->call.output_count, recorded->saved);
    accel_host_function_free(recorded->function);
    free(recorded);
}

static accel_status record(accel_host_function *function, const accel_host_call *call)
{
    size_t inputs = call->input_count, count = inputs + call->output_count;
    struct recorded_call *recorded = calloc(1, sizeof *recorded + count * sizeof(accel_tensor *));
    if (!recorded)
        return fail_no_memory();
    atomic_fetch_add_explicit(&function->references, 1, memory_order_relaxed);
    recorded->function = function;
    recorded->call =
        (accel_host_call){inputs, recorded->saved, call->output_count, recorded->saved + inputs};
    for (size_t i = 0; i < count; i++) {
        recorded->saved[i] = tape_save(i < inputs ? call->inputs[i] : call->outputs[i - inputs]);
        if (!recorded->saved[i]) {
            free_recorded(recorded);
            return error_status();
        }
    }
    return accel_tape_record(function->name, inputs, call->inputs, call->output_count,
                             call->outputs, backward, recorded, free_recorded);
}

/* A trap passes NULL results through the callback's ops as a scope would, and keeps the cause. */
static accel_status invoke(const accel_host_function *function, const accel_host_call *call,
                           accel_tensor **outputs)
{
    struct error_trap trap;
    trap.status = ACCEL_OK;
    struct error_trap *outer = error_trap_swap(&trap);
    struct span span;
    span_begin_callback(&span, "host_function", function->name);
    accel_status status = span_end(&span, function->callback(function->state, call, outputs));
    error_trap_swap(outer);

    bool stored_input = drop_borrowed(call->input_count, call->inputs, call->output_count, outputs);
    if (status == ACCEL_OK && stored_input)
        return refuse_borrowed(function);
    if (status == ACCEL_OK && !handles_have_null(call->output_count, outputs))
        return ACCEL_OK;
    if (status == ACCEL_OK && trap.status == ACCEL_OK)
        return fail(ACCEL_INVALID_ARGUMENT, "the host function %s left an output NULL",
                    quoted(function->name).text);
    status = status == ACCEL_OK ? trap.status : status;
    return fail(status, "the host function %s failed: %s", quoted(function->name).text,
                trap.status == status ? trap.text : accel_status_name(status));
}

/* Gives each its own identity, which no tape knows. */
static accel_status make_strangers(size_t count, accel_tensor **handles)
{
    for (size_t i = 0; i < count; i++) {
        accel_tensor *stranger = tensor_share(handles[i]);
        if (!stranger)
            return error_status();
        accel_tensor_release(handles[i]);
        handles[i] = stranger;
    }
    return ACCEL_OK;
}

static accel_status share_all(size_t count, accel_tensor *const *originals, accel_tensor **copies)
{
    for (size_t i = 0; i < count; i++)
        if (!(copies[i] = tensor_share(originals[i])))
            return error_status();
    return ACCEL_OK;
}

/* The callback works on sharing copies, so no tape records its ops, and it cannot move the caller's
 * handles. It may have used tracked tensors of its own, so its results are cut off too. */
static accel_status run(accel_host_function *function, const accel_host_call *call,
                        accel_tensor *const *lent, accel_tensor **outputs)
{
    accel_host_call untracked = {call->input_count, lent, call->output_count, NULL};
    if (invoke(function, &untracked, outputs) != ACCEL_OK ||
        (tape_may_record() && make_strangers(call->output_count, outputs) != ACCEL_OK))
        return error_status();
    bool is_wanted = function->options.gradient && call->output_count > 0 &&
                     tape_any_is_recorded(call->input_count, call->inputs);
    return is_wanted ? record(function, call) : ACCEL_OK;
}

static accel_status call_on_host(accel_host_function *function, size_t input_count,
                                 accel_tensor *const *inputs, size_t output_count,
                                 accel_tensor **outputs)
{
    accel_tensor **lent = new_handles(input_count);
    accel_tensor **brought = lent ? bring_all(input_count, inputs) : NULL;
    accel_status status = brought ? share_all(input_count, brought, lent) : error_status();
    struct scope_pause paused = scope_pause();
    if (status == ACCEL_OK)
        status = run(function, &(accel_host_call){input_count, brought, output_count, outputs},
                     lent, outputs);
    scope_resume(paused);
    struct error_trap cause; /* releasing can run deleters */
    if (status != ACCEL_OK) {
        error_save(&cause);
        handles_release(output_count, outputs);
    }
    handles_release(lent ? input_count : 0, lent);
    free(lent);
    free_brought(input_count, inputs, brought);
    if (status != ACCEL_OK)
        error_restore(&cause);
    return status == ACCEL_OK ? handles_adopt(scope_current, output_count, outputs) : status;
}

/* For the public functions, whose name it reports under. */
static accel_status call_as(const char *name, accel_host_function *function, size_t input_count,
                            accel_tensor *const *inputs, size_t output_count,
                            accel_tensor **outputs)
{
    for (size_t i = 0; outputs && i < output_count; i++)
        outputs[i] = NULL;
    if (!function || handles_have_null(input_count, inputs) || (output_count > 0 && !outputs)) {
        error_report_null(name, !function ? "function" : outputs ? "an input" : "outputs");
        return error_status();
    }
    return report(name, call_on_host(function, input_count, inputs, output_count, outputs));
}

accel_status accel_host_function_call(accel_host_function *function, size_t input_count,
                                      accel_tensor *const *inputs, size_t output_count,
                                      accel_tensor **outputs)
{
    return call_as(__func__, function, input_count, inputs, output_count, outputs);
}

accel_tensor *accel_host_function_apply(accel_host_function *function, size_t input_count,
                                        accel_tensor *const *inputs)
{
    accel_tensor *output;
    call_as(__func__, function, input_count, inputs, 1, &output);
    return output;
}
