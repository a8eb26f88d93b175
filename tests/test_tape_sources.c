/* Variables and variants as sources, and sources that no gradient reaches. */
#include "tests/tape_probes.h"

static accel_variable *holding(const char *name, accel_tensor *initial)
{
    accel_variable *variable = accel_variable_open(context, name);
    assert_ok(accel_variable_assign(variable, initial));
    return variable;
}

static void discard(accel_variable *variable)
{
    assert_ok(accel_variable_clear(variable));
    accel_variable_close(variable);
}

static accel_tensor *current(accel_variable *variable)
{
    return accel_variable_read(variable, NULL);
}

static accel_tensor *with_zeros(accel_tape *tape, accel_tensor *target, accel_tensor *source)
{
    accel_tensor *result;
    assert_ok(
        accel_tape_gradients(tape, 1, &target, NULL, 1, &source, ACCEL_UNCONNECTED_ZEROS, &result));
    return result;
}

/* Variables. */

START_TEST(reading_a_variable_watches_it_and_all_reads_add)
{
    accel_variable *w = holding(_i ? "w" : NULL, real(3));
    accel_tensor *early = accel_variable_source(w);
    accel_tape *outer = accel_tape_begin(context, 0);
    accel_tape *tape = accel_tape_begin(context, ACCEL_TAPE_PERSISTENT);
    accel_tensor *first = current(w), *y = accel_mul(first, accel_mul(current(w), current(w)));
    assert_ok(accel_variable_assign(w, real(100)));
    accel_tensor *slope = gradient(tape, y, accel_variable_source(w));
    assert_value(slope, 27);
    assert_value(gradient(tape, y, first), 9);
    assert_value(gradient(outer, slope, early), 18);
    discard(w);
    assert_value(gradient(tape, y, early), 27);
    accel_tape_free(tape);
    accel_tape_free(outer);
}
END_TEST

/* Either the variable or the tape opts out. */
START_TEST(otherwise_a_variable_must_be_watched_by_hand)
{
    accel_variable *w = holding(NULL, real(3));
    assert_ok(accel_variable_set_trainable(w, _i));
    accel_tape *tape =
        accel_tape_begin(context, ACCEL_TAPE_PERSISTENT | (_i ? ACCEL_TAPE_NO_AUTO_WATCH : 0));
    accel_tensor *before = current(w), *source = accel_variable_source(w);
    ck_assert_ptr_null(gradient(tape, accel_neg(before), source));
    assert_ok(accel_tape_watch(tape, source));
    accel_tensor_release(source);
    assert_value(gradient(tape, accel_mul(before, current(w)), accel_variable_source(w)), 3);
    accel_tape_free(tape);
    discard(w);
}
END_TEST

START_TEST(reads_of_different_shapes_cannot_be_added)
{
    accel_variable *w = holding(NULL, REALS(1, 2));
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tensor *narrow = current(w), *result;
    assert_ok(accel_variable_assign(w, REALS(1, 2, 3)));
    assert_fails(accel_tape_gradients(tape, 2, LIST(narrow, current(w)), NULL, 1,
                                      LIST(accel_variable_source(w)), 0, &result),
                 ACCEL_INVALID_ARGUMENT, "one tensor has gradients of float64 [");
    accel_tape_free(tape);
    discard(w);
}
END_TEST

/* Variants. */

static bool is_none(const accel_tensor *item)
{
    return accel_tensor_dtype(item) == ACCEL_VARIANT && accel_variant_count(item) == 0;
}

/* {"w": 3, "unused": [1, 2], "steps": 7, "layers": [4, 5]} */
static accel_tensor *new_model(void)
{
    accel_tensor *layers = accel_variant_list(context, 2, LIST(real(4), real(5)));
    return accel_variant_dict(context, 4, (const char *[]){"w", "unused", "steps", "layers"},
                              LIST(real(3), REALS(1, 2), number(test_device(), 7), layers));
}

/* w * w * layers[1] */
static accel_tensor *run_model(accel_tensor *model, accel_tensor *same_model)
{
    accel_tensor *layer = accel_variant_at(accel_variant_get(model, "layers"), 1);
    return accel_mul(accel_mul(accel_variant_get(model, "w"), accel_variant_at(same_model, 0)),
                     layer);
}

START_TEST(the_gradient_of_a_model_has_its_structure)
{
    accel_variable *model = holding(NULL, new_model());
    accel_tape *tape = accel_tape_begin(context, ACCEL_TAPE_PERSISTENT);
    accel_tensor *y = run_model(current(model), current(model));
    accel_tensor *source = accel_variable_source(model), *sparse = gradient(tape, y, source);
    ck_assert_str_eq(accel_variant_key(sparse, 3), "layers");
    assert_value(accel_variant_get(sparse, "w"), 30);
    assert_value(accel_variant_at(accel_variant_get(sparse, "layers"), 1), 9);
    ck_assert(is_none(accel_variant_at(accel_variant_get(sparse, "layers"), 0)));
    ck_assert(is_none(accel_variant_get(sparse, "unused")));
    ck_assert(is_none(accel_variant_get(sparse, "steps")));

    accel_tensor *full = with_zeros(tape, y, source), *unused = accel_variant_get(full, "unused");
    assert_value(accel_variant_get(full, "w"), 30);
    assert_value(accel_variant_at(accel_variant_get(full, "layers"), 0), 0);
    assert_value(accel_variant_get(full, "steps"), 0);
    ck_assert(has_shape(unused, SHAPE(2)) && flat_at(unused, 1) == 0);
    accel_tensor *nothing = with_zeros(tape, real(1), source);
    assert_value(accel_variant_at(accel_variant_get(nothing, "layers"), 1), 0);

    accel_tensor *second = gradient(tape, accel_variant_get(sparse, "w"), source);
    assert_value(accel_variant_get(second, "w"), 10);
    assert_value(accel_variant_at(accel_variant_get(second, "layers"), 1), 6);
    accel_tape_free(tape);
    discard(model);
}
END_TEST

START_TEST(gradients_flow_into_and_out_of_variants)
{
    accel_tensor *x = real(3), *idle = real(1), *items[3], *results[2];
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    assert_ok(accel_tape_watch(tape, idle));
    accel_tensor *list = accel_variant_list(context, 3, LIST(x, idle, accel_mul(x, x)));
    accel_tensor *dict = accel_variant_dict(context, 1, (const char *[]){"list"}, &list);
    assert_ok(accel_variant_take(accel_variant_get(accel_identity(dict), "list"), 3, items));
    accel_tensor *y = accel_mul(accel_add(items[0], accel_variant_at(list, 0)), items[2]);
    assert_ok(accel_tape_gradient(tape, y, 2, LIST(x, idle), results));
    assert_value(results[0], 54);
    ck_assert_ptr_null(results[1]);
    assert_value(gradient(tape, results[0], x), 36);

    assert_ok(accel_variant_set_at(list, 1, x));
    ck_assert_ptr_null(gradient(tape, accel_variant_at(list, 0), x));
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_variant_target_needs_a_seed_of_its_structure)
{
    accel_tensor *x = real(3), *none = accel_variant_list(context, 0, NULL), *result;
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    accel_tensor *pair = accel_variant_list(context, 2, LIST(x, accel_mul(x, x)));
    accel_tensor *good = accel_variant_list(context, 2, LIST(none, real(10)));
    accel_tensor *too_short = accel_variant_list(context, 1, LIST(real(1)));
    accel_tensor *misshapen = accel_variant_list(context, 2, LIST(none, REALS(1, 2)));
    assert_ok(accel_tape_gradients(tape, 2, LIST(pair, pair), LIST(good, good), 1, &x, 0, &result));
    assert_value(result, 120);
    assert_ok(accel_tape_gradients(tape, 1, &pair, &none, 1, &x, 0, &result));
    ck_assert_ptr_null(result);
    assert_fails(accel_tape_gradients(tape, 1, &pair, &too_short, 1, &x, 0, &result),
                 ACCEL_INVALID_ARGUMENT, "a variant of 2 items got a gradient of 1");
    assert_fails(accel_tape_gradients(tape, 1, &pair, &misshapen, 1, &x, 0, &result),
                 ACCEL_INVALID_ARGUMENT, "gave float64 [2] for input 1");
    assert_fails(
        accel_tape_gradients(tape, 2, LIST(pair, pair), LIST(good, too_short), 1, &x, 0, &result),
        ACCEL_INVALID_ARGUMENT, "gradients of 2 and 1 items");
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_gradient_with_other_keys_is_not_matched_by_position)
{
    const char *keys[] = {"a", "b"}, *swapped[] = {"b", "a"}, *other[] = {"a", "bb"};
    accel_tensor *x = real(3), *y = real(4), *result;
    accel_tensor *const *seeds = LIST(real(1), real(10));
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    accel_tensor *dict = accel_variant_dict(context, 2, keys, LIST(x, y));
    accel_tensor *list = accel_variant_list(context, 2, LIST(x, y));
    accel_tensor *good = accel_variant_dict(context, 2, keys, seeds);
    assert_ok(accel_tape_gradients(tape, 1, &dict, &good, 1, &x, 0, &result));
    assert_value(result, 1);
    const struct {
        accel_tensor *target, *seed;
        const char *words;
    } wrong[] = {
        {dict, accel_variant_dict(context, 2, swapped, seeds), "key \"b\" in place of \"a\""},
        {dict, accel_variant_dict(context, 2, other, seeds), "key \"bb\" in place of \"b\""},
        {dict, accel_variant_list(context, 2, seeds), "a dict got a list"},
        {list, good, "a list got a dict"},
        {accel_variant_list(context, 1, &list), accel_variant_list(context, 1, &good),
         "a list got"},
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_fails(
            accel_tape_gradients(tape, 1, &wrong[i].target, &wrong[i].seed, 1, &x, 0, &result),
            ACCEL_INVALID_ARGUMENT, wrong[i].words);
    accel_tape_free(tape);
}
END_TEST

/* A gradient of the whole variant for each item would run into the suite's time limit. */
START_TEST(every_item_of_a_long_list_gets_its_gradient)
{
    enum { COUNT = 50000 };
    static accel_tensor *items[COUNT];
    accel_tensor *x = real(1), *y = real(0), *results[2];
    accel_tape *tape = watching(x, 0);
    for (int i = 0; i < COUNT; i++)
        items[i] = x;
    accel_tensor *list = accel_variant_list(context, COUNT, items);
    for (int i = 0; i < COUNT; i++)
        y = accel_add(y, accel_variant_at(list, (size_t)i));
    assert_ok(accel_tape_gradient(tape, y, 2, LIST(x, list), results));
    assert_value(results[0], COUNT);
    assert_value(accel_variant_at(results[1], COUNT - 1), 1);
    accel_tape_free(tape);
}
END_TEST

START_TEST(a_variant_of_countless_items_is_refused_as_a_seed_and_for_zeros)
{
    accel_tensor *x = real(1), *doubled = x, *result;
    accel_tape *tape = watching(x, 0);
    for (int depth = 0; depth < ACCEL_VARIANT_MAX_DEPTH; depth++)
        doubled = accel_variant_list(context, 2, LIST(doubled, doubled));
    assert_fails(accel_tape_gradients(tape, 1, &doubled, &doubled, 1, &x, 0, &result),
                 ACCEL_INVALID_ARGUMENT, "more than 1048576 items in all");
    assert_fails(
        accel_tape_gradients(tape, 1, &x, NULL, 1, &doubled, ACCEL_UNCONNECTED_ZEROS, &result),
        ACCEL_INVALID_ARGUMENT, "more than 1048576 items in all");
    accel_tape_free(tape);
}
END_TEST

/* Unconnected sources. */

/* Asks in each of the three modes. */
static void assert_unconnected(accel_tape *tape, accel_tensor *target, accel_tensor *source,
                               const char *reason)
{
    ck_assert_ptr_null(gradient(tape, target, source));
    accel_tensor *zeros = with_zeros(tape, target, source), *result = source;
    ck_assert_int_eq(accel_tensor_dtype(zeros), accel_tensor_dtype(source));
    ck_assert(has_shape(zeros, accel_tensor_ndim(source), accel_tensor_shape(source)));
    ck_assert(flat_at(zeros, accel_tensor_elements(zeros) - 1) == 0);
    assert_fails(
        accel_tape_gradients(tape, 1, &target, NULL, 1, &source, ACCEL_UNCONNECTED_ERROR, &result),
        ACCEL_NOT_FOUND, reason);
    ck_assert_ptr_null(result);
}

START_TEST(a_missing_gradient_is_none_or_zeros_or_explained)
{
    accel_variable *w = holding(NULL, REALS(0, 0)), *unused = holding(NULL, real(1));
    accel_tensor *x = REALS(1, 2), *idle = real(1), *outside = accel_neg(x);
    accel_tape *tape = watching(x, ACCEL_TAPE_PERSISTENT);
    assert_ok(accel_tape_watch(tape, idle));
    accel_tensor *y = accel_mul(x, x);
    assert_ok(accel_variable_assign(w, y));
    accel_tensor *assigned = accel_neg(current(w)), *stopped = accel_stop_gradient(y);
    accel_tensor *elsewhere = accel_add(stopped, accel_stop_gradient(idle));
    accel_tensor *declined = probe('n', x);
    assert_ok(accel_tape_watch(tape, elsewhere));
    assert_ok(accel_tape_end(tape));

    assert_unconnected(tape, assigned, x, "no gradient flows through an assignment");
    assert_unconnected(tape, y, accel_variable_source(unused), "the variable was not read");
    assert_unconnected(tape, outside, x, "the tape did not record how the target was made");
    assert_unconnected(tape, stopped, x, "accel_stop_gradient()");
    assert_unconnected(tape, y, REALS(1, 2, 3), "the tape does not watch this handle");
    assert_unconnected(tape, y, idle, "no recorded op used it");
    assert_unconnected(tape, elsewhere, x, "the ops that used it do not lead to the target;");
    assert_unconnected(tape, y, INTEGERS(1, 2), "integers and booleans have none");
    assert_unconnected(tape, declined, x, "a backward function gave none");
    accel_tape_free(tape);
    discard(w);
    discard(unused);
}
END_TEST

START_TEST(an_unconnected_source_is_refused_before_the_tape_is_used_up)
{
    accel_variable *w = holding(NULL, real(1));
    accel_tensor *x = real(3), *results[2];
    accel_tape *tape = watching(x, ACCEL_TAPE_NO_AUTO_WATCH);
    accel_tensor *y = accel_mul(probe('a', x), current(w));
    assert_fails(accel_tape_gradients(tape, 1, &y, NULL, 2, LIST(x, accel_variable_source(w)),
                                      ACCEL_UNCONNECTED_ERROR, results),
                 ACCEL_NOT_FOUND, "source 1 has no gradient: the variable was not watched");
    assert_events("");
    assert_ok(accel_tape_gradients(tape, 1, &y, NULL, 1, &x, ACCEL_UNCONNECTED_ERROR, results));
    assert_value(results[0], 1);
    accel_tape_free(tape);
    discard(w);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("tape sources");
    TCase *tests = test_case_scoped(suite, "sources");
    tcase_add_loop_test(tests, reading_a_variable_watches_it_and_all_reads_add, 0, 2);
    tcase_add_loop_test(tests, otherwise_a_variable_must_be_watched_by_hand, 0, 2);
    tcase_add_test(tests, reads_of_different_shapes_cannot_be_added);
    tcase_add_test(tests, the_gradient_of_a_model_has_its_structure);
    tcase_add_test(tests, gradients_flow_into_and_out_of_variants);
    tcase_add_test(tests, a_variant_target_needs_a_seed_of_its_structure);
    tcase_add_test(tests, a_gradient_with_other_keys_is_not_matched_by_position);
    tcase_add_test(tests, every_item_of_a_long_list_gets_its_gradient);
    tcase_add_test(tests, a_variant_of_countless_items_is_refused_as_a_seed_and_for_zeros);
    tcase_add_test(tests, a_missing_gradient_is_none_or_zeros_or_explained);
    tcase_add_test(tests, an_unconnected_source_is_refused_before_the_tape_is_used_up);
    return suite;
}
