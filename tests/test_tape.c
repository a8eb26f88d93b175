/* What a tape records, and what it answers. */
#include "tests/tape_probes.h"

/* Recording. */

START_TEST(only_ops_on_tracked_reals_are_recorded)
{
    accel_tensor *x = real(2), *n = number(test_device(), 2);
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

START_TEST(equal_constants_share_storage_but_not_gradients)
{
    accel_tensor *a = accel_scalar(test_device(), ACCEL_FLOAT64, 3),
                 *b = accel_scalar(test_device(), ACCEL_FLOAT64, 3);
    ck_assert_ptr_eq(accel_tensor_data(a), accel_tensor_data(b));
    accel_tape *tape = watching(a, 0);
    assert_ok(accel_tape_watch(tape, b));
    accel_tensor *results[3], *unwatched = accel_scalar(test_device(), ACCEL_FLOAT64, 3);
    accel_tensor *y = accel_add(accel_mul(a, a), accel_mul(b, unwatched));
    assert_ok(accel_tape_gradient(tape, y, 3, LIST(a, b, unwatched), results));
    assert_value(results[0], 6);
    assert_value(results[1], 3);
    ck_assert_ptr_null(results[2]);
    accel_tape_free(tape);
}
END_TEST

START_TEST(ops_run_while_paused_carry_no_gradient)
{
    accel_tensor *x = real(3), *late = real(1);
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT), *other = watching(x, 0);
    accel_tensor *before = accel_mul(x, x);
    assert_ok(accel_tape_pause(tape));
    assert_fails(accel_tape_pause(tape), ACCEL_FAILED_PRECONDITION, "already paused");
    accel_tensor *during = accel_mul(x, x);
    assert_ok(accel_tape_watch(tape, late));
    assert_ok(accel_tape_resume(tape));
    assert_fails(accel_tape_resume(tape), ACCEL_FAILED_PRECONDITION, "neither paused nor ended");
    accel_tensor *y = accel_add(accel_add(before, during), late);
    assert_value(gradient(tape, y, x), 6);
    assert_value(gradient(tape, y, late), 1);
    assert_value(gradient(other, y, x), 12);

    assert_ok(accel_tape_end(tape));
    assert_fails(accel_tape_pause(tape), ACCEL_FAILED_PRECONDITION, "has ended");
    assert_ok(accel_tape_resume(tape));
    assert_value(gradient(tape, accel_mul(before, x), x), 27);
    accel_tape_free(tape);
    accel_tape_free(other);
}
END_TEST

START_TEST(a_new_tape_waits_to_be_resumed)
{
    accel_tensor *x = real(3);
    accel_tape *tape = accel_tape_new(0);
    assert_ok(accel_tape_watch(tape, x));
    accel_tensor *early = probe('a', x);
    assert_events("A");
    assert_ok(accel_tape_resume(tape));
    assert_value(gradient(tape, accel_mul(early, x), x), 3);
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_reset_forgets_history_and_watches_and_renews_a_used_tape)
{
    accel_tensor *x = real(3);
    accel_tape *tape = watching(x, 0);
    accel_tensor *y = probe('a', x);
    assert_ok(accel_tape_reset(tape));
    assert_events("A");
    ck_assert_ptr_null(gradient(tape, accel_mul(x, y), x));
    for (int round = 0; round < 2; round++) {
        assert_ok(accel_tape_reset(tape));
        assert_ok(accel_tape_watch(tape, x));
        assert_value(gradient(tape, accel_mul(x, y), x), 3);
    }
    assert_ok(accel_tape_end(tape));
    assert_ok(accel_tape_reset(tape));
    assert_fails(accel_tape_watch(tape, x), ACCEL_FAILED_PRECONDITION, "stopped recording");
    accel_tape_free(tape);
}
END_TEST

START_TEST(later_writes_cannot_spoil_a_gradient)
{
    accel_tensor *x = real(1), *plain = real(3);
    accel_tensor *aliased = accel_tensor_new_aliased(test_device(), ACCEL_FLOAT64, 0, NULL);
    set_first(aliased, double, 5);
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    accel_tensor *y = accel_mul(accel_mul(x, plain), aliased);
    set_first(plain, double, 0);
    set_first(aliased, double, 0);
    assert_value(gradient(tape, y, x), 15);
    set_first(x, double, 2);
    ck_assert_ptr_null(gradient(tape, y, x));
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_gradient_never_shares_an_aliased_seed)
{
    accel_tensor *x = real(1),
                 *seed = accel_tensor_new_aliased(test_device(), ACCEL_FLOAT64, 0, NULL);
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    accel_tensor *targets[] = {x, accel_add(x, real(2)), accel_reshape(x, 0, NULL)}, *result;
    for (size_t i = 0; i < sizeof targets / sizeof(accel_tensor *); i++) {
        set_first(seed, double, 5);
        assert_ok(accel_tape_gradients(tape, 1, &targets[i], &seed, 1, &x, 0, &result));
        set_first(seed, double, 6);
        assert_value(result, 5);
        set_first(result, double, 7);
        assert_value(seed, 6);
    }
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

static accel_tensor *of_two(accel_tape *tape, accel_tensor **targets, accel_tensor **seeds,
                            accel_tensor *source)
{
    accel_tensor *result;
    assert_ok(
        accel_tape_gradients(tape, 2, targets, seeds, 1, &source, ACCEL_UNCONNECTED_NONE, &result));
    return result;
}

START_TEST(targets_add_and_each_contributes_its_seed)
{
    accel_tensor *x = real(2), *y = real(2), *seed = real(2);
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    assert_ok(accel_tape_end(tape));
    assert_value(gradient(tape, x, x), 1);
    assert_value(of_two(tape, LIST(x, x), NULL, x), 2);
    assert_value(of_two(tape, LIST(x, x), LIST(seed, seed), x), 4);
    assert_value(seed, 2);

    assert_ok(accel_tape_resume(tape));
    accel_tensor *square = accel_mul(x, x), *product = accel_mul(x, y);
    assert_value(of_two(tape, LIST(x, square), NULL, x), 5);
    assert_value(of_two(tape, LIST(product, x), LIST(real(1), seed), x), 4);
    assert_value(of_two(tape, LIST(product, x), LIST(NULL, seed), x), 4);
    assert_value(of_two(tape, LIST(square, accel_neg(square)), LIST(seed, NULL), x), 4);
    assert_value(of_two(tape, LIST(y, square), NULL, x), 4);
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_seed_weighs_each_element_and_must_match_its_target)
{
    accel_tensor *x = REALS(1, 2), *result;
    accel_tape *tape = watching(x, 0);
    accel_tensor *y = accel_mul(x, x);
    assert_fails(accel_tape_gradients(tape, 1, &y, LIST(real(1)), 1, &x, 0, &result),
                 ACCEL_INVALID_ARGUMENT, "seed 0 is float64 [], but its target is float64 [2]");
    assert_fails(accel_tape_gradients(tape, 1, &y, LIST(INTEGERS(1, 1)), 1, &x, 0, &result),
                 ACCEL_INVALID_ARGUMENT, "seed 0 is int64 [2]");
    accel_tensor *reversed = accel_slice(REALS(100, 10), 0, -1, INT64_MIN, -1);
    assert_ok(accel_tape_gradients(tape, 1, &y, &reversed, 1, &x, 0, &result));
    ck_assert(flat_at(result, 0) == 20 && flat_at(result, 1) == 400);
    accel_tape_free(tape);
}
END_TEST

START_TEST(integers_have_no_gradient_and_a_selector_blocks_none)
{
    accel_tensor *n = number(test_device(), 2), *x = REALS(-1, 2), *results[2];
    accel_tape *tape = watching(n, ACCEL_TAPE_PERSISTENT);
    assert_ok(accel_tape_watch(tape, x));
    ck_assert_ptr_null(gradient(tape, accel_add(n, n), n));
    ck_assert_ptr_null(gradient(tape, n, n));
    accel_tensor *positive = accel_greater(x, real(0));
    accel_tensor *y = accel_where(positive, accel_mul(x, x), accel_neg(x));
    assert_ok(accel_tape_gradient(tape, y, 2, LIST(positive, x), results));
    ck_assert(!results[0] && flat_at(results[1], 0) == -1 && flat_at(results[1], 1) == 4);
    accel_tape_free(tape);
}
END_TEST

START_TEST(the_seed_is_ones_of_the_target_dtype)
{
    accel_tensor *x = accel_tensor_zeros(test_device(), ACCEL_FLOAT16, SHAPE(3));
    accel_tape *tape = watching(x, 0);
    const uint16_t *bits = host_data(gradient(tape, accel_slice(x, 0, 1, 3, 1), x));
    ck_assert_mem_eq(bits, ((uint16_t[]){0, 0x3c00, 0x3c00}), 3 * sizeof *bits);
    accel_tape_free(tape);
}
END_TEST

enum { TABLE_ROWS = 12, TABLE_COLUMNS = 5 };

static void count_tables(void *count, const accel_hook_event *event)
{
    if (event->kind == ACCEL_EVENT_CREATED && event->is_allocation &&
        accel_tensor_elements(event->tensor) == (int64_t)TABLE_ROWS * TABLE_COLUMNS)
        ++*(int *)count;
}

/* Both ways pick the row and the one two above it. A gather picks the row twice. */
static accel_tensor *pick_rows(accel_tensor *table, int64_t row, bool gathers)
{
    return gathers ? accel_gather(table, INTEGERS(row, row - 2, row), 0)
                   : accel_slice(table, 0, row, row > 2 ? row - 3 : INT64_MIN, -2);
}

START_TEST(many_parts_of_one_tensor_add_into_one_gradient)
{
    const bool gathers = _i;
    accel_tensor *table =
        accel_tensor_zeros(test_device(), ACCEL_FLOAT64, SHAPE(TABLE_ROWS, TABLE_COLUMNS));
    accel_tape *tape = watching(table, 0);
    accel_tensor *total = real(0);
    double expected[TABLE_ROWS] = {0};
    for (int row = 2; row < TABLE_ROWS; row++) {
        accel_tensor *part = accel_mul(pick_rows(table, row, gathers), real(row));
        total = accel_add(total, accel_sum(part, ACCEL_ALL_AXES, NULL, false));
        expected[row] += gathers ? 2 * row : row;
        expected[row - 2] += row;
    }
    int tables = 0;
    accel_hook *hook = accel_hook_add(count_tables, &tables);
    accel_tensor *result = gradient(tape, total, table);
    accel_hook_remove(hook);
    ck_assert_int_le(tables, 2);
    for (int i = 0; i < TABLE_ROWS * TABLE_COLUMNS; i++)
        ck_assert_double_eq(flat_at(result, i), expected[i / TABLE_COLUMNS]);
    accel_tape_free(tape);
}
END_TEST

START_TEST(the_gradient_of_a_part_leaves_a_seed_as_it_was)
{
    accel_tensor *x = REALS(1, 2, 3), *seed = REALS(10, 20, 30), *result;
    accel_tape *tape = watching(x, 0);
    accel_tensor *targets[] = {x, accel_slice(x, 0, 1, 3, 1), accel_gather(x, INTEGERS(2), 0)};
    assert_ok(accel_tape_gradients(tape, 3, targets, LIST(seed, NULL, NULL), 1, &x, 0, &result));
    ck_assert(flat_at(result, 0) == 10 && flat_at(result, 1) == 21 && flat_at(result, 2) == 32);
    ck_assert(flat_at(seed, 1) == 20 && flat_at(seed, 2) == 30);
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

START_TEST(a_watched_seed_is_differentiable)
{
    accel_tensor *x = real(3), *seed = real(5), *first;
    accel_tape *outer = watching(seed, 0), *inner = watching(x, 0);
    assert_ok(accel_tape_gradients(inner, 2, LIST(accel_mul(x, x), x), LIST(seed, seed), 1, &x,
                                   ACCEL_UNCONNECTED_NONE, &first));
    assert_value(first, 35);
    assert_value(gradient(outer, first, seed), 7);
    accel_tape_free(outer);
    accel_tape_free(inner);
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
    assert_null(accel_tape_new(4), ACCEL_INVALID_ARGUMENT, "unknown flags");
    assert_invalid(accel_tape_end(NULL), "accel_tape_end: tape is NULL");
    assert_invalid(accel_tape_pause(NULL), "accel_tape_pause: tape is NULL");
    assert_invalid(accel_tape_resume(NULL), "accel_tape_resume: tape is NULL");
    assert_invalid(accel_tape_reset(NULL), "accel_tape_reset: tape is NULL");
    assert_invalid(accel_tape_gradients(tape, 1, &x, NULL, 1, &x, 3, &result), "unknown mode 3");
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

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("tape");
    TCase *tests = test_case_scoped(suite, "tape");
    tcase_add_test(tests, only_ops_on_tracked_reals_are_recorded);
    tcase_add_test(tests, watching_is_idempotent_and_local_and_keeps_history);
    tcase_add_test(tests, identity_belongs_to_the_handle);
    tcase_add_test(tests, equal_constants_share_storage_but_not_gradients);
    tcase_add_test(tests, ops_run_while_paused_carry_no_gradient);
    tcase_add_test(tests, a_new_tape_waits_to_be_resumed);
    tcase_add_test(tests, a_reset_forgets_history_and_watches_and_renews_a_used_tape);
    tcase_add_test(tests, later_writes_cannot_spoil_a_gradient);
    tcase_add_test(tests, a_gradient_never_shares_an_aliased_seed);
    tcase_add_test(tests, intermediates_and_the_target_can_be_sources);
    tcase_add_test(tests, targets_add_and_each_contributes_its_seed);
    tcase_add_test(tests, a_seed_weighs_each_element_and_must_match_its_target);
    tcase_add_test(tests, integers_have_no_gradient_and_a_selector_blocks_none);
    tcase_add_test(tests, the_seed_is_ones_of_the_target_dtype);
    tcase_add_loop_test(tests, many_parts_of_one_tensor_add_into_one_gradient, 0, 2);
    tcase_add_test(tests, the_gradient_of_a_part_leaves_a_seed_as_it_was);
    tcase_add_test(tests, a_persistent_tape_records_its_own_backward_pass);
    tcase_add_test(tests, an_outer_tape_records_only_what_it_tracks);
    tcase_add_test(tests, a_watched_seed_is_differentiable);
    tcase_add_test(tests, a_saved_handle_outlives_scopes_and_keeps_higher_derivatives_connected);
    tcase_add_test(tests, a_spent_tape_says_so);
    tcase_add_test(test_case(suite, "unscoped"), bad_arguments_are_named_and_deleters_still_run);
    return suite;
}
