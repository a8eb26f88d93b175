/* How a tape calls backward functions, and what it makes of their answers. */
#include "tests/tape_probes.h"

START_TEST(each_backward_function_runs_once_after_its_consumers)
{
    accel_tensor *x = real(1);
    accel_tape *tape = watching(x, 0);
    accel_tensor *a = probe('a', x), *b = probe('b', a);
    accel_tensor *y = accel_add(accel_add(a, probe('c', accel_add(b, b))), a);
    probe('i', a);
    y = accel_add(y, probe('n', probe('s', x)));
    assert_value(gradient(tape, y, x), 4);
    assert_events("InNScCbBaA");
    accel_tape_free(tape);
    assert_events("InNScCbBaA");
}
END_TEST

/* (a, b) -> (a, b) */
static accel_status pair_backward(void *state, accel_tensor *const *output_gradients,
                                  const bool *needed, accel_tensor **input_gradients)
{
    memcpy(state, needed, 2 * sizeof *needed);
    for (int i = 0; i < 2; i++)
        input_gradients[i] = accel_identity(output_gradients[i]);
    return ACCEL_OK;
}

START_TEST(missing_gradients_are_zeros_and_unneeded_inputs_are_flagged)
{
    bool needed[2] = {false, true};
    accel_tensor *inputs[] = {REALS(1, 2), real(3)}, *results[2];
    accel_tape *tape = watching(inputs[0], 0);
    accel_tensor *outputs[] = {accel_tensor_share(inputs[0]), accel_tensor_share(inputs[1])};
    assert_ok(accel_tape_record("pair", 2, inputs, 2, outputs, pair_backward, needed, NULL));
    assert_ok(accel_tape_gradient(tape, outputs[1], 2, LIST(inputs[0], outputs[0]), results));
    ck_assert(needed[0] && !needed[1]);
    ck_assert(has_shape(results[0], SHAPE(2)) && flat_at(results[0], 1) == 0);
    ck_assert_ptr_null(results[1]);
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_custom_op_replaces_the_ops_that_made_its_output)
{
    accel_tensor *x = real(3);
    accel_tape *tape = watching(x, 0);
    accel_tensor *inner = probe('a', x), *y = accel_mul(inner, inner);
    accel_tensor_release(inner);
    assert_ok(record_probe('b', x, y));
    assert_events("A");
    assert_value(gradient(tape, y, x), 1);
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_failing_backward_function_leaks_nothing)
{
    accel_tensor *x = real(1), *result = x;
    accel_tape *tape = watching(x, 0);
    accel_tensor *y = accel_add(probe('b', probe('f', probe('a', x))), x);
    assert_fails(accel_tape_gradient(tape, y, 1, &x, &result), ACCEL_DATA_LOSS,
                 "accel_tape_gradient: the backward function of \"f\" failed");
    ck_assert_ptr_null(result);
    assert_events("bBfFA");
    accel_tape_free(tape);
}
END_TEST

static accel_status faulty_backward(void *state, accel_tensor *const *output_gradients,
                                    const bool *needed, accel_tensor **input_gradients)
{
    (void)needed;
    switch (*(int *)state) {
    case 0:
        input_gradients[0] = REALS(1, 2);
        return ACCEL_OK;
    case 1:
        input_gradients[0] = output_gradients[0];
        return ACCEL_OK;
    case 2:
        input_gradients[0] = accel_neg(accel_softmax(output_gradients[0], 4));
        return accel_last_status();
    default:
        input_gradients[0] = accel_neg(accel_softmax(output_gradients[0], 5));
        return ACCEL_OK;
    }
}

START_TEST(a_faulty_backward_function_is_named)
{
    static const char *const causes[] = {
        "\"faulty\" gave float64 [2] for input 0, which is float64 []",
        "\"faulty\" stored a handle that was not a new one",
        "\"faulty\" failed: accel_softmax: shape [] has no axis 4",
        "\"faulty\" failed: accel_softmax: shape [] has no axis 5"};
    accel_tensor *x = real(1), *y = real(1), *result;
    accel_tape *tape = watching(x, 0);
    assert_ok(accel_tape_record("faulty", 1, &x, 1, &y, faulty_backward, &_i, NULL));
    assert_fails(accel_tape_gradient(tape, y, 1, &x, &result), ACCEL_INVALID_ARGUMENT, causes[_i]);
    accel_tape_free(tape);
}
END_TEST

static accel_status recovering_backward(void *state, accel_tensor *const *output_gradients,
                                        const bool *needed, accel_tensor **input_gradients)
{
    (void)state;
    require(needed[0] && !needed[1] && !accel_softmax(output_gradients[0], 4));
    input_gradients[0] = accel_neg(output_gradients[0]);
    return ACCEL_OK;
}

START_TEST(a_backward_function_may_recover_from_a_failure)
{
    accel_tensor *x = real(1), *y = real(-1);
    accel_tape *tape = watching(x, 0);
    assert_ok(
        accel_tape_record("neg", 2, LIST(x, real(0)), 1, &y, recovering_backward, NULL, NULL));
    assert_value(gradient(tape, y, x), -1);
    accel_tape_free(tape);
}
END_TEST

enum { WIDE = 2000 };

/* Passes each gradient through. With a state, the last result is the first one again. */
static accel_status wide_backward(void *repeats, accel_tensor *const *output_gradients,
                                  const bool *needed, accel_tensor **input_gradients)
{
    (void)needed;
    for (int i = 0; i < WIDE; i++)
        input_gradients[i] =
            repeats && i == WIDE - 1 ? input_gradients[0] : accel_identity(output_gradients[i]);
    return ACCEL_OK;
}

START_TEST(repeats_are_found_among_many_handles)
{
    static accel_tensor *inputs[WIDE], *outputs[WIDE];
    accel_tensor *x = real(1), *result;
    accel_tape *tape = watching(x, 0);
    for (int i = 0; i < WIDE; i++) {
        inputs[i] = x;
        outputs[i] = accel_tensor_share(x);
    }
    accel_tensor *last = outputs[WIDE - 1];
    outputs[WIDE - 1] = _i ? x : outputs[7];
    assert_fails(accel_tape_record("wide", WIDE, inputs, WIDE, outputs, wide_backward, NULL, NULL),
                 ACCEL_INVALID_ARGUMENT, "output 1999 of \"wide\"");
    outputs[WIDE - 1] = last;
    assert_ok(
        accel_tape_record("wide", WIDE, inputs, WIDE, outputs, wide_backward, _i ? x : NULL, NULL));
    if (_i)
        assert_fails(accel_tape_gradient(tape, last, 1, &x, &result), ACCEL_INVALID_ARGUMENT,
                     "not a new one");
    else
        assert_value(gradient(tape, last, x), 1);
    accel_tape_free(tape);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("tape custom ops");
    TCase *tests = test_case_scoped(suite, "custom ops");
    tcase_add_test(tests, each_backward_function_runs_once_after_its_consumers);
    tcase_add_test(tests, missing_gradients_are_zeros_and_unneeded_inputs_are_flagged);
    tcase_add_test(tests, a_custom_op_replaces_the_ops_that_made_its_output);
    tcase_add_test(tests, a_failing_backward_function_leaks_nothing);
    tcase_add_loop_test(tests, a_faulty_backward_function_is_named, 0, 4);
    tcase_add_test(tests, a_backward_function_may_recover_from_a_failure);
    tcase_add_loop_test(tests, repeats_are_found_among_many_handles, 0, 2);
    return suite;
}
