/* What a tape records, and what it answers. */
#include "tests/tape_probes.h"

/* Recording. */

START_TEST(only_ops_on_tracked_reals_are_recorded)
{
    accel_tensor *x = real(2), *n = number(cpu, 2);
    probe('a', x);
    accel_tape *tape = watching(n, 0);
    probe('b', x);
    probe('c', n);
    assert_ok(accel_tape_watch(tape, x));
    accel_tensor *y = accel_mul(probe('d', x), accel_cast(accel_add(n, n), ACCEL_FLOAT64));
    assert_ok(accel_tape_end(tape));
    probe('e', x);
    assert_events("ABCE");

    accel_tensor *results[2];
    assert_ok(accel_tape_gradient(tape, y, 2, LIST(n, x), results));
    ck_assert_ptr_null(results[0]);
    assert_value(results[1], 4);
    accel_tape_free(tape);
}
END_TEST

START_TEST(watching_is_idempotent_and_local_and_keeps_history)
{
    accel_tensor *x = real(3);
    accel_tape *tape = watching(x, 0), *other = accel_tape_begin(context, 0);
    accel_tensor *y = accel_mul(x, x);
    assert_ok(accel_tape_watch(tape, x));
    assert_ok(accel_tape_watch(tape, y));
    ck_assert_ptr_null(gradient(other, y, x));
    assert_value(gradient(tape, accel_neg(y), x), -6);
    accel_tape_free(tape);
    accel_tape_free(other);
}
END_TEST

START_TEST(identity_belongs_to_the_handle)
{
    accel_tensor *x = real(3), *twin = accel_identity(x), *unwatched = real(5), *results[4];
    accel_tape *tape = watching(x, 0);
    assert_ok(accel_tape_watch(tape, twin));
    accel_tensor *y = accel_mul(accel_add(x, accel_tensor_share(x)), unwatched);
    y = accel_sub(y, twin);
    assert_ok(accel_tape_gradient(tape, y, 4, LIST(twin, x, unwatched, x), results));
    assert_value(results[0], -1);
    assert_value(results[1], 5);
    ck_assert_ptr_null(results[2]);
    assert_value(results[3], 5);
    ck_assert_ptr_ne(results[1], results[3]);
    accel_tape_free(tape);
}
END_TEST

START_TEST(later_writes_cannot_spoil_a_gradient)
{
    accel_tensor *x = real(1), *plain = real(3);
    accel_tensor *aliased = accel_tensor_new_aliased(cpu, ACCEL_FLOAT64, 0, NULL);
    *(double *)accel_tensor_mutable_data(aliased) = 5;
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    accel_tensor *y = accel_mul(accel_mul(x, plain), aliased);
    *(double *)accel_tensor_mutable_data(plain) = 0;
    *(double *)accel_tensor_mutable_data(aliased) = 0;
    assert_value(gradient(tape, y, x), 15);
    *(double *)accel_tensor_mutable_data(x) = 2;
    ck_assert_ptr_null(gradient(tape, y, x));
    accel_tape_free(tape);
}
END_TEST

/* Results. */

START_TEST(intermediates_and_the_target_can_be_sources)
{
    accel_tensor *x = real(3), *results[3];
    accel_tape *tape = watching(x, 0);
    accel_tensor *y = accel_mul(x, x), *z = accel_mul(y, y);
    assert_ok(accel_tape_gradient(tape, z, 3, LIST(x, y, z), results));
    assert_value(results[0], 108);
    assert_value(results[1], 18);
    assert_value(results[2], 1);
    accel_tape_free(tape);
}
END_TEST

START_TEST(the_seed_is_ones_of_the_target_dtype)
{
    accel_tensor *x = accel_tensor_zeros(cpu, ACCEL_FLOAT16, SHAPE(3));
    accel_tape *tape = watching(x, 0);
    const uint16_t *bits = accel_tensor_data(gradient(tape, accel_slice(x, 0, 1, 3, 1), x));
    ck_assert_mem_eq(bits, ((uint16_t[]){0, 0x3c00, 0x3c00}), 3 * sizeof *bits);
    accel_tape_free(tape);
}
END_TEST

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

/* Nesting. */

START_TEST(a_persistent_tape_records_its_own_backward_pass)
{
    accel_tensor *x = real(3);
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    accel_tensor *first = gradient(tape, accel_mul(x, accel_mul(x, probe('a', x))), x);
    accel_tensor *second = gradient(tape, first, x);
    assert_value(first, 27);
    assert_value(second, 18);
    assert_value(gradient(tape, second, x), 6);
    ck_assert_ptr_null(strchr(events, 'A'));
    accel_tape_free(tape);
    ck_assert_str_eq(strchr(events, 'A'), "A");
}
END_TEST

START_TEST(an_outer_tape_records_only_what_it_tracks)
{
    accel_tensor *x = real(2), *w = real(2), *first[2];
    accel_tape *outer = watching(x, ACCEL_TAPE_PERSISTENT), *inner = watching(x, 0);
    assert_ok(accel_tape_watch(inner, w));
    accel_tensor *y = accel_add(accel_mul(x, accel_mul(x, x)), accel_mul(w, w));
    assert_ok(accel_tape_gradient(inner, y, 2, LIST(x, w), first));
    accel_tape_free(inner);
    assert_ok(accel_tape_end(outer));
    assert_value(gradient(outer, first[0], x), 12);
    ck_assert_ptr_null(gradient(outer, first[1], w));
    accel_tape_free(outer);
}
END_TEST

START_TEST(a_saved_handle_outlives_scopes_and_keeps_higher_derivatives_connected)
{
    accel_tensor *x = real(3);
    accel_tape *outer = watching(x, 0), *inner = watching(x, 0);
    accel_scope *scope = accel_scope_begin();
    accel_tensor *u = accel_add(x, x), *y = accel_scope_escape(real(36));
    assert_ok(accel_tape_record("square", 1, &u, 1, &y, recompute_backward, accel_tape_save(u),
                                release_state));
    assert_ok(accel_scope_end(scope));
    accel_tensor *first = gradient(inner, y, x);
    assert_value(first, 24);
    assert_value(gradient(outer, first, x), 8);
    accel_tape_free(outer);
    accel_tape_free(inner);
}
END_TEST

/* Misuse. */

START_TEST(a_spent_tape_says_so)
{
    accel_tensor *x = real(1), *result;
    accel_tape *tape = watching(x, 0);
    accel_tensor *list = accel_variant_list(context, 1, &x);
    assert_fails(accel_tape_gradient(tape, list, 1, &x, &result), ACCEL_INVALID_ARGUMENT,
                 "variant");
    assert_value(gradient(tape, x, x), 1);
    assert_fails(accel_tape_gradient(tape, x, 1, &x, &result), ACCEL_FAILED_PRECONDITION,
                 "ACCEL_TAPE_PERSISTENT");
    assert_fails(accel_tape_watch(tape, x), ACCEL_FAILED_PRECONDITION, "stopped recording");
    assert_ok(accel_tape_end(tape));
    assert_fails(accel_tape_end(tape), ACCEL_FAILED_PRECONDITION, "already ended");
    accel_tape_free(tape);
}
END_TEST

#define assert_invalid(call, words) assert_fails(call, ACCEL_INVALID_ARGUMENT, words)

START_TEST(bad_arguments_are_named_and_deleters_still_run)
{
    accel_tensor *x = real(1), *saved = accel_tape_save(x), *result;
    accel_tape *tape = watching(x, 0);
    assert_null(accel_tape_begin(NULL, 0), ACCEL_INVALID_ARGUMENT, "context is NULL");
    assert_null(accel_tape_begin(context, 4), ACCEL_INVALID_ARGUMENT, "unknown flags");
    assert_null(accel_tape_save(NULL), ACCEL_INVALID_ARGUMENT, "tensor is NULL");
    assert_invalid(accel_tape_watch(tape, NULL), "tensor is NULL");
    assert_invalid(accel_tape_end(NULL), "tape is NULL");
    assert_invalid(accel_tape_gradient(NULL, x, 1, &x, &result), "tape is NULL");
    assert_invalid(accel_tape_gradient(tape, NULL, 1, &x, &result), "target is NULL");
    assert_invalid(accel_tape_gradient(tape, x, 1, NULL, &result), "a source is NULL");
    assert_invalid(accel_tape_gradient(tape, x, 1, &x, NULL), "gradients is NULL");
    assert_invalid(accel_tape_record("op", 0, NULL, 0, NULL, NULL, NULL, NULL), "backward is NULL");
    assert_invalid(record_probe('a', NULL, x), "accel_tape_record: an input is NULL");
    assert_invalid(record_probe('b', x, x), "output 0 of \"b\"");
    assert_invalid(record_probe('c', x, saved), "output 0 of \"c\"");
    assert_events("ABC");
    result = gradient(tape, x, saved);
    assert_value(result, 1);
    accel_tensor_release(result);
    accel_tensor_release(saved);
    accel_tensor_release(x);
    accel_tape_free(tape);
    accel_tape_free(NULL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tape");
    TCase *tests = test_case_scoped(suite, "tape");
    tcase_add_test(tests, only_ops_on_tracked_reals_are_recorded);
    tcase_add_test(tests, watching_is_idempotent_and_local_and_keeps_history);
    tcase_add_test(tests, identity_belongs_to_the_handle);
    tcase_add_test(tests, later_writes_cannot_spoil_a_gradient);
    tcase_add_test(tests, intermediates_and_the_target_can_be_sources);
    tcase_add_test(tests, the_seed_is_ones_of_the_target_dtype);
    tcase_add_test(tests, each_backward_function_runs_once_after_its_consumers);
    tcase_add_test(tests, missing_gradients_are_zeros_and_unneeded_inputs_are_flagged);
    tcase_add_test(tests, a_custom_op_replaces_the_ops_that_made_its_output);
    tcase_add_test(tests, a_failing_backward_function_leaks_nothing);
    tcase_add_loop_test(tests, a_faulty_backward_function_is_named, 0, 4);
    tcase_add_test(tests, a_backward_function_may_recover_from_a_failure);
    tcase_add_test(tests, a_persistent_tape_records_its_own_backward_pass);
    tcase_add_test(tests, an_outer_tape_records_only_what_it_tracks);
    tcase_add_test(tests, a_saved_handle_outlives_scopes_and_keeps_higher_derivatives_connected);
    tcase_add_test(tests, a_spent_tape_says_so);
    tcase_add_test(test_case(suite, "unscoped"), bad_arguments_are_named_and_deleters_still_run);
    return suite;
}
