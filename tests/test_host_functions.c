/* Callbacks as ops, with inputs on the host or on a GPU. */
#include "tests/values.h"

static struct {
    int calls, gradient_calls, deletions;
    bool saw_gpu;
    bool needed[2];
} seen;

static void look_at(size_t count, accel_tensor *const *tensors)
{
    for (size_t i = 0; i < count; i++)
        seen.saw_gpu |= accel_device_is_gpu(accel_tensor_device(tensors[i]));
}

static void count_deletion(void *state)
{
    ck_assert_ptr_eq(state, &seen);
    seen.deletions++;
}

static accel_host_function *function_of(accel_host_fn *callback, accel_host_gradient_fn *gradient)
{
    accel_host_function_options options = {sizeof options, gradient, count_deletion};
    accel_host_function *function = accel_host_function_new("f", callback, &seen, &options);
    ck_assert_msg(function, "%s", accel_last_error());
    return function;
}

/* By hand, so it would fault on a GPU's elements. */
static accel_status cube(void *state, const accel_host_call *call, accel_tensor **outputs)
{
    (void)state;
    seen.calls++;
    outputs[0] = accel_tensor_share(call->inputs[0]);
    double *x = accel_tensor_mutable_data(outputs[0]);
    for (int64_t i = 0; i < accel_tensor_elements(outputs[0]); i++)
        x[i] = x[i] * x[i] * x[i];
    return ACCEL_OK;
}

/* 3 y / x, so that the second derivative needs both saved values to be connected. */
static accel_status cube_gradient(void *state, const accel_host_call *call,
                                  accel_tensor *const *output_gradients, const bool *needed,
                                  accel_tensor **input_gradients)
{
    (void)state, (void)needed;
    seen.gradient_calls++;
    look_at(1, call->inputs);
    look_at(1, output_gradients);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *slope = accel_mul(accel_scalar(cpu, ACCEL_FLOAT64, 3),
                                    accel_div(call->outputs[0], call->inputs[0]));
    input_gradients[0] = accel_scope_keep(accel_mul(output_gradients[0], slope));
    return accel_scope_end(scope);
}

START_TEST(it_runs_on_the_host_and_leaves_its_input_alone)
{
    accel_host_function *function = function_of(cube, NULL);
    accel_tensor *x = REALS(2, 3);
    accel_tensor *y = accel_host_function_apply(function, 1, &x);
    ck_assert(!accel_device_is_gpu(accel_tensor_device(y)));
    ck_assert(flat_at(y, 0) == 8 && flat_at(y, 1) == 27 && flat_at(x, 1) == 3);
    accel_host_function_free(function);
    ck_assert(seen.calls == 1 && seen.deletions == 1);
}
END_TEST

START_TEST(its_gradient_goes_back_to_the_inputs_device_and_has_derivatives)
{
    accel_host_function *function = function_of(cube, cube_gradient);
    accel_tensor *x = real(2), *slope, *curvature;
    accel_tape *tape = accel_tape_begin(context, ACCEL_TAPE_PERSISTENT);
    assert_ok(accel_tape_watch(tape, x));
    accel_tensor *y = accel_to_device(accel_host_function_apply(function, 1, &x), test_device());
    accel_host_function_free(function);
    assert_ok(accel_tape_gradient(tape, y, 1, &x, &slope));
    assert_ok(accel_tape_gradient(tape, slope, 1, &x, &curvature));
    ck_assert_ptr_eq(accel_tensor_device(slope), test_device());
    ck_assert(value(slope) == 12 && value(curvature) == 12 && !seen.saw_gpu);
    ck_assert_int_eq(seen.deletions, 0);
    accel_tape_free(tape);
    ck_assert_int_eq(seen.deletions, 1);
}
END_TEST

static accel_tensor *captured;

static accel_status multiply_by_captured(void *state, const accel_host_call *call,
                                         accel_tensor **outputs)
{
    (void)state;
    outputs[0] = accel_mul(call->inputs[0], captured);
    return ACCEL_OK;
}

START_TEST(without_a_gradient_none_flows_through_the_ops_inside)
{
    accel_host_function *function = function_of(multiply_by_captured, NULL);
    captured = accel_scalar(cpu, ACCEL_FLOAT64, 5);
    accel_tensor *sources[] = {real(2), captured}, *gradients[2];
    accel_tape *tape = accel_tape_begin(context, 0);
    assert_ok(accel_tape_watch(tape, sources[0]));
    assert_ok(accel_tape_watch(tape, sources[1]));
    accel_tensor *y = accel_host_function_apply(function, 1, sources);
    assert_ok(accel_tape_gradient(tape, y, 2, sources, gradients));
    ck_assert(value(y) == 10 && !gradients[0] && !gradients[1]);
    accel_tape_free(tape);
    accel_host_function_free(function);
}
END_TEST

static accel_status swap(void *state, const accel_host_call *call, accel_tensor **outputs)
{
    (void)state;
    look_at(2, call->inputs);
    outputs[0] = accel_identity(call->inputs[1]);
    outputs[1] = accel_identity(call->inputs[0]);
    return ACCEL_OK;
}

static accel_status swap_gradient(void *state, const accel_host_call *call,
                                  accel_tensor *const *output_gradients, const bool *needed,
                                  accel_tensor **input_gradients)
{
    (void)state, (void)call;
    for (int i = 0; i < 2; i++)
        if ((seen.needed[i] = needed[i]))
            input_gradients[i] = accel_to_device(output_gradients[1 - i], test_device());
    return ACCEL_OK;
}

START_TEST(it_may_have_several_outputs_and_is_told_which_gradients_are_needed)
{
    accel_host_function *function = function_of(swap, swap_gradient);
    accel_tensor *inputs[] = {accel_scalar(cpu, ACCEL_FLOAT64, 2), real(3)}, *outputs[2], *gradient;
    accel_tape *tape = accel_tape_begin(context, 0);
    assert_ok(accel_tape_watch(tape, inputs[0]));
    assert_ok(accel_host_function_call(function, 2, inputs, 2, outputs));
    assert_ok(accel_tape_gradient(tape, accel_mul(outputs[0], outputs[1]), 1, inputs, &gradient));
    ck_assert(value(outputs[0]) == 3 && value(gradient) == 3 && !seen.saw_gpu);
    ck_assert(seen.needed[0] && !seen.needed[1] && accel_tensor_device(gradient) == cpu);
    accel_tape_free(tape);
    accel_host_function_free(function);
}
END_TEST

START_TEST(a_variants_items_come_to_the_host_and_keep_their_gradients)
{
    accel_tensor *x = real(4), *gradient;
    accel_tape *tape = accel_tape_begin(context, 0);
    assert_ok(accel_tape_watch(tape, x));
    accel_tensor *list = accel_variant_list(context, 2, (accel_tensor *[]){INTEGERS(1), x});
    accel_tensor *nest = accel_to_host(accel_variant_dict(context, 1, &(const char *){"k"}, &list));
    accel_tensor *item = accel_variant_at(accel_variant_get(nest, "k"), 1);
    ck_assert(!accel_device_is_gpu(accel_tensor_device(item)));
    assert_ok(accel_tape_gradient(tape, accel_mul(item, item), 1, &x, &gradient));
    ck_assert(value(gradient) == 8 && accel_tensor_device(gradient) == test_device());
    accel_tape_free(tape);
}
END_TEST

enum fault { OWN_STATUS, FAILED_OP, MISSING_OUTPUT, BORROWED_INPUT, REPEATED_OUTPUT, FAULTS };
static enum fault fault;

static accel_status misbehave(void *state, const accel_host_call *call, accel_tensor **outputs)
{
    (void)state;
    outputs[0] = accel_neg(call->inputs[0]);
    if (fault == FAILED_OP)
        outputs[1] = accel_neg(accel_softmax(call->inputs[0], 7));
    else if (fault == BORROWED_INPUT || fault == REPEATED_OUTPUT)
        outputs[1] = fault == BORROWED_INPUT ? call->inputs[0] : outputs[0];
    return fault == OWN_STATUS ? ACCEL_DATA_LOSS : ACCEL_OK;
}

START_TEST(a_failure_names_the_function_and_leaves_nothing)
{
    static const char *const causes[FAULTS] = {"\"f\" failed: ", "accel_softmax: shape [] has no",
                                               "left an output NULL", "not a new one",
                                               "not a new one"};
    const accel_status expected = _i == OWN_STATUS ? ACCEL_DATA_LOSS : ACCEL_INVALID_ARGUMENT;
    accel_host_function *function = function_of(misbehave, NULL);
    accel_tensor *x = real(1), *outputs[2];
    fault = _i;
    assert_fails(accel_host_function_call(function, 1, &x, 2, outputs), expected, causes[_i]);
    ck_assert(!outputs[0] && !outputs[1] && accel_scope_clear_error(expected));
    accel_host_function_free(function);
}
END_TEST

static accel_status misbehave_backwards(void *state, const accel_host_call *call,
                                        accel_tensor *const *output_gradients, const bool *needed,
                                        accel_tensor **input_gradients)
{
    (void)state, (void)needed;
    if (fault != OWN_STATUS)
        input_gradients[0] = fault == FAILED_OP        ? accel_softmax(output_gradients[0], 7)
                             : fault == BORROWED_INPUT ? call->inputs[0]
                                                       : output_gradients[0];
    return fault == OWN_STATUS ? ACCEL_DATA_LOSS : ACCEL_OK;
}

START_TEST(a_gradients_failure_reaches_the_caller)
{
    static const char *const causes[FAULTS] = {"\"f\" failed: ", "accel_softmax: shape [] has no",
                                               "not a new one", "not a new one"};
    const accel_status expected = _i == OWN_STATUS ? ACCEL_DATA_LOSS : ACCEL_INVALID_ARGUMENT;
    accel_host_function *function = function_of(cube, misbehave_backwards);
    accel_tensor *x = real(1), *gradient;
    accel_tape *tape = accel_tape_begin(context, 0);
    assert_ok(accel_tape_watch(tape, x));
    accel_tensor *y = accel_to_device(accel_host_function_apply(function, 1, &x), test_device());
    fault = _i;
    assert_fails(accel_tape_gradient(tape, y, 1, &x, &gradient), expected, causes[_i]);
    ck_assert(accel_scope_clear_error(expected));
    accel_tape_free(tape);
    accel_host_function_free(function);
    ck_assert_int_eq(seen.deletions, 1);
}
END_TEST

START_TEST(a_null_input_passes_through_without_a_call)
{
    accel_host_function *function = function_of(cube, NULL);
    accel_tensor *failed = accel_softmax(real(1), 7);
    assert_null(accel_host_function_apply(function, 1, &failed), ACCEL_INVALID_ARGUMENT, "axis 7");
    ck_assert(accel_scope_clear_error(ACCEL_INVALID_ARGUMENT) && seen.calls == 0);
    assert_null(accel_host_function_new("f", NULL, NULL, NULL), ACCEL_INVALID_ARGUMENT, "callback");
    ck_assert(accel_scope_clear_error(ACCEL_INVALID_ARGUMENT));
    accel_host_function_free(function);
    accel_host_function_free(NULL);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("host functions");
    TCase *tests = test_case_scoped(suite, "calls");
    tcase_add_test(tests, it_runs_on_the_host_and_leaves_its_input_alone);
    tcase_add_test(tests, its_gradient_goes_back_to_the_inputs_device_and_has_derivatives);
    tcase_add_test(tests, without_a_gradient_none_flows_through_the_ops_inside);
    tcase_add_test(tests, it_may_have_several_outputs_and_is_told_which_gradients_are_needed);
    tcase_add_test(tests, a_variants_items_come_to_the_host_and_keep_their_gradients);
    tcase_add_loop_test(tests, a_failure_names_the_function_and_leaves_nothing, 0, FAULTS);
    tcase_add_loop_test(tests, a_gradients_failure_reaches_the_caller, 0, REPEATED_OUTPUT);
    tcase_add_test(tests, a_null_input_passes_through_without_a_call);
    return suite;
}
