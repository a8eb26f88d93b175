/* Variables. Most tests run once on a named variable and once on a private one. */
#include <stdlib.h>

#include "tests/variables.h"

START_TEST(reads_are_snapshots_of_adopted_storage)
{
    accel_variable *variable = open_kind(_i);
    uint64_t version = 99;
    assert_null(accel_variable_read(variable, &version), ACCEL_FAILED_PRECONDITION,
                "not been assigned");
    ck_assert_uint_eq(version, 99);

    accel_tensor *given = number(test_device(), 1);
    assert_ok(accel_variable_assign(variable, given));
    ck_assert_ptr_eq(storage_of(variable), accel_tensor_data(given));
    set_first(given, int64_t, 10);
    accel_tensor *first = accel_variable_read(variable, &version);
    ck_assert_uint_eq(version, 1);

    assert_ok(accel_variable_assign_add(variable, given));
    accel_tensor *second = accel_variable_read(variable, &version);
    ck_assert_uint_eq(version, 2);
    assign_number(variable, 5);
    ck_assert(number_in(first) == 1 && number_in(second) == 11 && read_number(variable) == 5);
    accel_tensor_release(second);
    accel_tensor_release(first);
    accel_tensor_release(given);
    discard(variable);
}
END_TEST

START_TEST(only_a_private_sole_holder_updates_in_place)
{
    accel_variable *variable = open_kind(_i);
    accel_tensor *one = number(test_device(), 1);
    assign_number(variable, 1);
    const void *before = storage_of(variable);
    assert_ok(accel_variable_assign_add(variable, one));
    ck_assert_int_eq(storage_of(variable) == before, _i == PRIVATE);
    ck_assert_int_eq(read_number(variable), 2);
    assert_writes(variable, 1, _i == PRIVATE, _i == NAMED);
    accel_tensor_release(one);
    discard(variable);
}
END_TEST

START_TEST(the_shape_may_change_and_the_dtype_may_not)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    accel_variable *variable = open_kind(_i);
    accel_tensor *pair =
        accel_tensor_from_data(test_device(), ACCEL_INT64, SHAPE(2), (int64_t[]){3, 4});
    accel_tensor *reversed = accel_tensor_view(pair, SHAPE(2), (int64_t[]){-1}, 1);
    accel_tensor *floats = accel_tensor_zeros(test_device(), ACCEL_FLOAT32, SHAPE(2));
    accel_tensor *list = accel_variant_list(context, 1, &pair);
    assert_fails(accel_variable_assign_add(variable, pair), ACCEL_FAILED_PRECONDITION, "assigned");
    assign_number(variable, 1);
    assert_fails(accel_variable_assign_add(variable, pair), bad, "shape [], but the delta has [2]");
    assert_ok(accel_variable_assign(variable, reversed));
    assert_fails(accel_variable_assign(variable, floats), bad, "int64, but the tensor has float32");
    assert_fails(accel_variable_assign_add(variable, floats), bad, "float32");
    assert_fails(accel_variable_assign(variable, list), bad, "variant");
    assert_fails(accel_variable_assign(variable, NULL), bad, "value is NULL");
    assert_ok(accel_variable_assign_add(variable, pair));

    uint64_t version = 0;
    accel_tensor *sum = accel_variable_read(variable, &version);
    ck_assert_uint_eq(version, 3);
    const int64_t *sums = elements_of(sum);
    ck_assert(sums[0] == 7 && sums[1] == 7);
    accel_tensor *all[] = {sum, list, floats, reversed, pair};
    for (size_t i = 0; i < 5; i++)
        accel_tensor_release(all[i]);
    discard(variable);
}
END_TEST

START_TEST(a_wait_ends_with_a_newer_version_a_timeout_or_an_interrupt)
{
    accel_variable *variable = open_kind(_i);
    assert_fails(accel_variable_wait(variable, 0, 0), ACCEL_TIMED_OUT, "no version above 0");
    assign_number(variable, 1);
    assert_ok(accel_variable_wait(variable, 0, 0));
    assert_fails(accel_variable_wait(variable, 1, MILLISECONDS), ACCEL_TIMED_OUT, "above 1");
    accel_variable_interrupt(variable);
    assert_fails(accel_variable_wait(variable, 1, PATIENCE), ACCEL_INTERRUPTED, "interrupted");
    assert_fails(accel_variable_wait(variable, 1, -5), ACCEL_INVALID_ARGUMENT, "timeout");
    discard(variable);
}
END_TEST

START_TEST(bad_names_and_handles_are_refused)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    assert_null(accel_variable_open(context, ""), bad, "empty");
    assert_invalid(accel_variable_remove(context, NULL, 0), "name is NULL");
    assert_null(accel_variable_list(NULL), bad, "context is NULL");
    assert_null(accel_variable_open(NULL, "v"), bad, "context is NULL");
    assert_null(accel_variable_read(NULL, NULL), bad, "variable is NULL");
    assert_fails(accel_variable_wait(NULL, 0, 0), bad, "variable is NULL");
    accel_variable *variable = open_kind(NAMED);
    assert_null(accel_channel_open(context, "v", ACCEL_SEND, NULL), ACCEL_FAILED_PRECONDITION,
                "taken by a variable");
    accel_tensor *flags = accel_tensor_zeros(test_device(), ACCEL_BOOL, SHAPE(2));
    assert_ok(accel_variable_assign(variable, flags));
    assert_fails(accel_variable_assign_add(variable, flags), bad, "bool, which cannot be added");
    accel_tensor_release(flags);
    discard(variable);
    accel_variable_close(NULL);
}
END_TEST

START_TEST(reads_and_updates_fail_before_assignment_and_after_clearing)
{
    accel_variable *variable = open_kind(_i);
    accel_tensor *pair = REALS(1, 2), *indices = INTEGERS(0, 1);
    accel_optimizer *sgd = accel_optimizer_new_sgd(1, NULL);
    for (uint64_t version = 0; version <= 2; version += 2) {
        ck_assert(!accel_variable_is_assigned(variable));
        assert_null(accel_variable_read(variable, NULL), ACCEL_FAILED_PRECONDITION, "assigned");
        assert_null(accel_variable_source(variable), ACCEL_FAILED_PRECONDITION, "assigned");
        assert_unassigned(accel_variable_read_into(variable, 1, &pair, NULL));
        assert_unassigned(accel_variable_assign_add(variable, pair));
        assert_unassigned(accel_variable_assign_sub(variable, pair));
        assert_unassigned(accel_variable_scatter_add(variable, indices, pair, 0));
        assert_unassigned(accel_variable_scatter_sub(variable, indices, pair, 0));
        assert_unassigned(accel_variable_scatter_assign(variable, indices, pair, 0));
        assert_unassigned(accel_variable_assign_item(variable, "a", pair));
        assert_unassigned(accel_optimizer_step_variables(sgd, 1, &variable, &pair));
        assert_ok(accel_variable_clear(variable));
        ck_assert_uint_eq(accel_variable_version(variable), version);

        assert_ok(accel_variable_assign(variable, version == 0 ? pair : indices));
        ck_assert(accel_variable_is_assigned(variable));
        assert_ok(accel_variable_clear(variable));
    }
    accel_optimizer_free(sgd);
    discard(variable);
}
END_TEST

static void assert_listed(const char *expected)
{
    char **names = accel_variable_list(context), text[64] = "";
    ck_assert_ptr_nonnull(names);
    for (char **name = names, *end = text; *name; name++)
        end = stpcpy(stpcpy(end, *name), " ");
    free(names);
    ck_assert_str_eq(text, expected);
}

START_TEST(assigned_variables_are_listed_and_can_be_removed)
{
    accel_channel *channel = channel_named("channel", ACCEL_SEND);
    accel_variable *open = open_kind(NAMED), *private = open_kind(PRIVATE);
    ck_assert_str_eq(accel_variable_name(open), "v");
    ck_assert_ptr_null(accel_variable_name(private));
    assign_number(private, 1);
    assert_listed("");
    assign_number(open, 1);
    for (int i = 0; i < 2; i++) {
        accel_variable *closed = accel_variable_open(context, i ? "a/b" : "z");
        assign_number(closed, i);
        accel_variable_close(closed);
    }
    assert_listed("a/b v z ");

    assert_ok(accel_variable_remove(context, "z", 0));
    assert_fails(accel_variable_remove(context, "z", 0), ACCEL_NOT_FOUND, "no variable \"z\"");
    assert_ok(accel_variable_remove(context, "z", ACCEL_VARIABLE_MISSING_OK));
    assert_invalid(accel_variable_remove(context, "v", 2), "unknown flags");
    assert_fails(accel_variable_remove(context, "channel", 0), ACCEL_FAILED_PRECONDITION,
                 "channel");
    assert_ok(accel_variable_remove(context, "v", 0));
    assert_listed("a/b ");
    assert_null(accel_variable_read(open, NULL), ACCEL_FAILED_PRECONDITION, "assigned");
    assign_number(open, 1);
    ck_assert_uint_eq(accel_variable_version(open), 3);

    assert_ok(accel_variable_remove(context, "a/b", 0));
    discard(private);
    discard(open);
    accel_channel_close(channel);
    ck_assert_uint_eq(stats_of(context).variables, 0);
}
END_TEST

START_TEST(a_fixed_shape_refuses_any_other)
{
    accel_variable *variable = open_kind(_i);
    bool assigned = true;
    assert_ok(accel_variable_set_fixed_shape(variable, true));
    hand_over(variable, REALS(1, 2));
    assert_invalid(accel_variable_assign(variable, REALS(1)),
                   "fixed shape, and the new value has float64 [1] in place of float64 [2]");
    assert_invalid(accel_variable_assign_copy(variable, real(1)), "fixed shape");
    assert_invalid(accel_variable_compare_assign(variable, 1, real(1), &assigned), "fixed shape");
    ck_assert(!assigned);
    assert_holds(variable, 1, 2);
    hand_over(variable, REALS(3, 4));

    assert_ok(accel_variable_clear(variable));
    hand_over(variable, DICT_AB(real(1), LIST_OF(real(2))));
    assert_ok(accel_variable_assign_item(variable, "a", real(5)));
    assert_invalid(accel_variable_assign_item(variable, "a", number(test_device(), 1)),
                   "int64 [] in place of");
    assert_invalid(accel_variable_assign_item(variable, "c", real(1)),
                   "dict of 3 in place of a dict of 2");
    assert_invalid(accel_variable_assign_item(variable, "b", gather_items(0, NULL, NULL)),
                   "empty list");
    assert_ok(accel_variable_set_fixed_shape(variable, false));
    assert_ok(accel_variable_assign_item(variable, "c", real(1)));
    discard(variable);
}
END_TEST

START_TEST(comparing_assigns_only_over_the_expected_version)
{
    accel_variable *variable = open_kind(_i);
    bool assigned = false;
    assert_ok(accel_variable_compare_assign(variable, 0, real(1), &assigned));
    ck_assert(assigned);
    for (uint64_t wrong = 0; wrong <= 2; wrong += 2) {
        assert_ok(accel_variable_compare_assign(variable, wrong, real(9), &assigned));
        ck_assert(!assigned);
    }
    assert_ok(accel_variable_compare_assign(variable, 1, real(2), &assigned));
    ck_assert(assigned);
    assert_holds(variable, 2);

    assert_ok(accel_variable_clear(variable));
    assert_ok(accel_variable_compare_assign(variable, 2, real(9), &assigned));
    ck_assert(!assigned);
    assert_ok(accel_variable_compare_assign(variable, 0, real(3), &assigned));
    ck_assert(assigned && accel_variable_version(variable) == 4);
    assert_writes(variable, 3, 0, 0);
    discard(variable);
}
END_TEST

enum { DENSE, SPARSE };

static void add_one_to_first(accel_variable *variable, int how)
{
    assert_ok(how == DENSE
                  ? accel_variable_assign_sub(variable, REALS(-1, 0))
                  : accel_variable_scatter_add(variable, number(test_device(), 0), real(1), 0));
}

/* The lowest bit of _i picks the kind, and the next how to update. */
START_TEST(an_update_spares_reads_the_assigned_tensor_and_siblings)
{
    const bool is_private = _i % KINDS == PRIVATE;
    accel_variable *variable = open_kind(_i % KINDS), *sibling = open_kind(PRIVATE);
    accel_tensor *initial = REALS(1, 2);
    assert_ok(accel_variable_assign(variable, initial));
    assert_ok(accel_variable_assign(sibling, initial));
    add_one_to_first(variable, _i / KINDS);
    accel_tensor *read = accel_variable_read(variable, NULL);
    add_one_to_first(variable, _i / KINDS);
    assert_writes(variable, 1, 0, 2);
    add_one_to_first(variable, _i / KINDS);
    assert_writes(variable, 1, is_private, 3 - is_private);

    assert_elements(initial, 1, 2);
    assert_holds(sibling, 1, 2);
    assert_elements(read, 2, 2);
    assert_holds(variable, 4, 2);
    read = accel_variable_read(variable, NULL);
    ck_assert_ptr_eq(storage_of(variable), accel_tensor_data(read)); /* reads still copy nothing */
    discard(sibling);
    discard(variable);
}
END_TEST

START_TEST(a_cache_takes_one_position_at_a_time_in_place)
{
    enum { HEADS = 2, POSITIONS = 3 };
    accel_variable *cache = open_kind(PRIVATE);
    hand_over(cache, accel_tensor_zeros(test_device(), ACCEL_FLOAT64, SHAPE(HEADS, POSITIONS, 2)));
    const void *storage = storage_of(cache);
    for (int i = 0; i < POSITIONS; i++) {
        accel_tensor *keys = accel_reshape(REALS(i, 10 + i, 20 + i, 30 + i), SHAPE(HEADS, 1, 2));
        assert_ok(accel_variable_scatter_assign(cache, INTEGERS(i), keys, -2));
    }
    assert_holds(cache, 0, 10, 1, 11, 2, 12, 20, 30, 21, 31, 22, 32);
    assert_writes(cache, 1, POSITIONS, 0);
    ck_assert_ptr_eq(storage_of(cache), storage);
    discard(cache);
}
END_TEST

START_TEST(a_half_scatter_rounds_once_and_needs_room_only_for_what_it_picks)
{
    enum { ROWS = 1 << 20 };
    const accel_dtype dtype = _i ? ACCEL_BFLOAT16 : ACCEL_FLOAT16;
    const double large = _i ? 256 : 2048; /* to which 1 adds nothing, but 2 does */
    accel_variable *table = open_kind(PRIVATE);
    hand_over(table, accel_fill(test_device(), dtype, SHAPE(2, ROWS, 2), large));
    accel_tensor *indices = accel_reshape(INTEGERS(ROWS - 1, 5, 0, 5, ROWS - 1, 5), SHAPE(2, 3));
    accel_tensor *ones = accel_broadcast(accel_scalar(test_device(), dtype, 1), SHAPE(2, 2, 3, 2));
    const uint64_t reserved = stats_of(context).bytes_reserved;
    assert_ok(accel_variable_scatter_add(table, indices, ones, 1));
    assert_ok(accel_variable_scatter_sub(table, INTEGERS(1),
                                         accel_fill(test_device(), dtype, SHAPE(2, 1, 2), 8), 1));
    ck_assert_uint_lt(stats_of(context).bytes_reserved, reserved + sizeof(float[2][ROWS][2]));
    assert_writes(table, 1, 2, 0);
    accel_tensor *rows =
        accel_gather(accel_variable_read(table, NULL), INTEGERS(0, 1, 2, 5, ROWS - 1), 1);
    const double changes[] = {0, -8, 0, 4, 2}; /* 1 and 3 are ties, which go to even */
    for (int64_t i = 0; i < accel_tensor_elements(rows); i++)
        ck_assert_double_eq(flat_at(rows, i), large + changes[i / 2 % 5]);
    discard(table);
}
END_TEST

START_TEST(a_refused_scatter_changes_nothing)
{
    accel_variable *variable = open_kind(_i);
    hand_over(variable, REALS(1, 2, 3));
    accel_tensor *pair = REALS(7, 8), *indices = INTEGERS(0, 1);
    assert_invalid(accel_variable_scatter_assign(variable, INTEGERS(0, 3), pair, 0),
                   "index 3 is out of range for axis 0 of shape [3]");
    assert_invalid(accel_variable_scatter_add(variable, INTEGERS(0, -1), pair, 0), "index -1");
    assert_invalid(accel_variable_scatter_sub(variable, indices, real(1), 0),
                   "updates of shape [] do not fit indices of shape [2]");
    assert_invalid(accel_variable_scatter_add(variable, indices, pair, 1), "[3] has no axis 1");
    assert_invalid(accel_variable_scatter_add(variable, indices, pair, INT32_MIN), "no axis");
    assert_invalid(accel_variable_scatter_add(variable, pair, pair, 0),
                   "indices have dtype float64");
    assert_invalid(accel_variable_scatter_assign(variable, indices, indices, 0),
                   "tensor has int64");
    assert_invalid(accel_variable_assign_item(variable, "a", pair), "holds no dict");
    assert_holds(variable, 1, 2, 3);
    ck_assert_uint_eq(accel_variable_version(variable), 1);
    discard(variable);
}
END_TEST

static accel_tensor *model_of(double x)
{
    return DICT_AB(REALS(x, x), LIST_OF(real(-x)));
}

static void assert_is_model(accel_tensor *model, double x)
{
    accel_scope *scope = accel_scope_begin();
    assert_elements(accel_variant_get(model, "a"), x, x);
    assert_elements(accel_variant_at(accel_variant_get(model, "b"), 0), -x);
    assert_ok(accel_scope_end(scope));
}

START_TEST(a_variant_is_adopted_or_copied_over_unshared_storage_or_into_new)
{
    const bool is_private = _i == PRIVATE;
    accel_variable *variable = open_kind(_i);
    hand_over(variable, model_of(1));
    assert_writes(variable, 1, 0, 0);
    assert_ok(accel_variable_assign_copy(variable, model_of(2)));
    assert_writes(variable, 1, is_private, !is_private);

    accel_tensor *read = accel_variable_read(variable, NULL);
    assert_is_model(read, 2);
    accel_tensor *one_item = accel_variant_get(read, "b");
    accel_tensor_release(read);
    assert_ok(accel_variable_assign_copy(variable, model_of(3)));
    assert_elements(accel_variant_at(one_item, 0), -2);
    assert_ok(accel_variable_assign_copy(variable, DICT_AB(REALS(4, 4, 4), LIST_OF(real(4)))));
    assert_ok(accel_variable_assign_copy(variable, model_of(5)));
    assert_writes(variable, 1, is_private, 4 - is_private);
    assert_is_model(accel_variable_read(variable, NULL), 5);
    assert_invalid(accel_variable_assign(variable, real(1)), "has dtype variant");
    assert_invalid(accel_variable_assign_add(variable, model_of(1)), "cannot be added");
    discard(variable);
}
END_TEST

START_TEST(only_a_copy_can_come_from_another_domain)
{
    accel_context *other = accel_context_open(NULL, NULL);
    accel_variable *variable = open_kind(_i);
    accel_tensor *item = number(accel_device_current(other), 7);
    accel_tensor *dict = accel_variant_dict(other, 1, (const char *[]){"a"}, &item);
    assert_invalid(accel_variable_assign(variable, dict), "another domain");
    assert_ok(accel_variable_assign_copy(variable, dict));
    assert_invalid(accel_variable_assign_item(variable, "a", item), "another domain");
    accel_context_close(other);
    assert_elements(accel_variant_get(accel_variable_read(variable, NULL), "a"), 7);
    discard(variable);
}
END_TEST

START_TEST(a_variant_that_multiplies_out_beyond_the_limit_is_refused)
{
    accel_variable *variable = open_kind(PRIVATE);
    accel_tensor *tree = gather_items(0, NULL, NULL);
    for (int depth = 1; depth < ACCEL_VARIANT_MAX_DEPTH; depth++)
        tree = LIST_OF(tree, accel_tensor_share(tree));
    assert_invalid(accel_variable_assign_copy(variable, tree), "more than 1048576 items in all");
    discard(variable);
}
END_TEST

START_TEST(a_read_is_watched_if_the_handle_is_trainable)
{
    accel_variable *variable = open_kind(_i);
    hand_over(variable, real(3));
    accel_tensor *source = accel_variable_source(variable), *gradient = NULL;
    for (int trainable = 1; trainable >= 0; trainable--) {
        accel_tape *tape = accel_tape_begin(context, 0);
        accel_tensor *square =
            accel_mul(accel_variable_read(variable, NULL), accel_variable_read(variable, NULL));
        assert_ok(accel_tape_gradient(tape, square, 1, &source, &gradient));
        ck_assert(trainable ? gradient && value(gradient) == 6 : !gradient);
        accel_tape_free(tape);
        assert_ok(accel_variable_set_trainable(variable, false));
    }
    discard(variable);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("variable");
    TCase *tests = test_case_scoped(suite, "variable");
    TCase *unscoped = test_case(suite, "unscoped"); /* a scope would hide their later errors */
    tcase_add_loop_test(tests, reads_are_snapshots_of_adopted_storage, 0, KINDS);
    tcase_add_loop_test(tests, only_a_private_sole_holder_updates_in_place, 0, KINDS);
    tcase_add_loop_test(unscoped, the_shape_may_change_and_the_dtype_may_not, 0, KINDS);
    tcase_add_loop_test(tests, a_wait_ends_with_a_newer_version_a_timeout_or_an_interrupt, 0,
                        KINDS);
    tcase_add_test(unscoped, bad_names_and_handles_are_refused);
    tcase_add_loop_test(tests, reads_and_updates_fail_before_assignment_and_after_clearing, 0,
                        KINDS);
    tcase_add_test(tests, assigned_variables_are_listed_and_can_be_removed);
    tcase_add_loop_test(tests, a_fixed_shape_refuses_any_other, 0, KINDS);
    tcase_add_loop_test(tests, comparing_assigns_only_over_the_expected_version, 0, KINDS);
    tcase_add_loop_test(tests, an_update_spares_reads_the_assigned_tensor_and_siblings, 0,
                        2 * KINDS);
    tcase_add_test(tests, a_cache_takes_one_position_at_a_time_in_place);
    tcase_add_loop_test(tests, a_half_scatter_rounds_once_and_needs_room_only_for_what_it_picks, 0,
                        2);
    tcase_add_loop_test(tests, a_refused_scatter_changes_nothing, 0, KINDS);
    tcase_add_loop_test(tests, a_variant_is_adopted_or_copied_over_unshared_storage_or_into_new, 0,
                        KINDS);
    tcase_add_loop_test(tests, only_a_copy_can_come_from_another_domain, 0, KINDS);
    tcase_add_test(tests, a_variant_that_multiplies_out_beyond_the_limit_is_refused);
    tcase_add_loop_test(tests, a_read_is_watched_if_the_handle_is_trainable, 0, KINDS);
    return suite;
}
