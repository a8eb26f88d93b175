/* The optimizers against the textbook's versions, and their treatment of shared storage. */
#include <float.h>
#include <malloc.h>
#include <stdlib.h>

#include "tests/variables.h"

enum { LENGTH = 37, STEPS = 20 };

struct textbook {
    double parameter, mean, square;
};

static void textbook_step(struct textbook *state, const accel_adam_options *o, double g, int step)
{
    state->mean = o->beta1 * state->mean + (1 - o->beta1) * g;
    state->square = o->beta2 * state->square + (1 - o->beta2) * g * g;
    double mean = state->mean / (1 - pow(o->beta1, step));
    double square = state->square / (1 - pow(o->beta2, step));
    state->parameter -= o->learning_rate *
                        (mean / (sqrt(square) + o->epsilon) + o->weight_decay * state->parameter);
}

/* The bits of _i pick the dtype, the options, the strides and the instruction set. */
START_TEST(steps_match_the_textbook)
{
    static const accel_adam_options defaults = {sizeof defaults, 0, 1e-3, 0.9, 0.999, 1e-8, 0};
    static const accel_adam_options others = {sizeof others, 0, 0.05, 0.7, 0.95, 1e-2, 0.1};
    const accel_dtype dtype = _i & 1 ? ACCEL_FLOAT64 : ACCEL_FLOAT32;
    const int64_t stride = _i & 4 ? 2 : 1;
    if (_i & 8)
        setenv("ACCEL_ISA", "baseline", 1);
    accel_optimizer *adam = accel_optimizer_new_adam(1, _i & 2 ? &others : NULL);
    accel_tensor *whole = accel_random_normal(test_device(), dtype, SHAPE(2 * LENGTH), 0, 1, 0);
    accel_tensor *parameter = accel_slice(whole, 0, 0, stride * LENGTH, stride);
    accel_tensor_release(whole);
    struct textbook states[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        states[i] = (struct textbook){.parameter = flat_at(parameter, i)};

    for (int step = 1; step <= STEPS; step++) {
        accel_tensor *noise =
            accel_random_normal(test_device(), dtype, SHAPE(2 * LENGTH), 0, 1, step);
        accel_tensor *gradient = accel_slice(noise, 0, 0, stride * LENGTH, stride);
        assert_ok(accel_optimizer_step(adam, 1, &parameter, &gradient));
        accel_tensor *g = accel_tensor_copy(gradient, cpu),
                     *next = accel_tensor_copy(parameter, cpu);
        for (int i = 0; i < LENGTH; i++) {
            textbook_step(&states[i], _i & 2 ? &others : &defaults, flat_at(g, i), step);
            require(is_close(flat_at(next, i), states[i].parameter, _i & 1 ? 1e-13 : 2e-6));
        }
    }
    accel_optimizer_free(adam);
}
END_TEST

/* The bits of _i pick the dtype, weight decay, and no momentum, the classical or Nesterov's. */
START_TEST(sgd_matches_the_textbook)
{
    const accel_dtype dtype = _i & 1 ? ACCEL_FLOAT64 : ACCEL_FLOAT32;
    const accel_sgd_options o = {.size = sizeof o,
                                 .flags = _i >= 8 ? ACCEL_SGD_NESTEROV : 0,
                                 .learning_rate = 0.05,
                                 .momentum = _i >= 4 ? 0.8 : 0,
                                 .weight_decay = _i & 2 ? 0.1 : 0};
    accel_optimizer *sgd = accel_optimizer_new_sgd(1, &o);
    accel_tensor *parameter = accel_tensor_zeros(test_device(), dtype, SHAPE(LENGTH));
    struct textbook states[LENGTH] = {0};
    for (int step = 1; step <= STEPS; step++) {
        accel_tensor *gradient =
            accel_random_normal(test_device(), dtype, SHAPE(LENGTH), 0, 1, step);
        assert_ok(accel_optimizer_step(sgd, 1, &parameter, &gradient));
        accel_tensor *given = on_host(gradient), *next = accel_tensor_copy(parameter, cpu);
        for (int i = 0; i < LENGTH; i++) {
            double g = flat_at(given, i) + o.weight_decay * states[i].parameter;
            states[i].mean = o.momentum * states[i].mean + g;
            states[i].parameter -=
                o.learning_rate * (o.flags ? g + o.momentum * states[i].mean : states[i].mean);
            require(is_close(flat_at(next, i), states[i].parameter, _i & 1 ? 1e-13 : 2e-6));
        }
    }
    accel_optimizer_free(sgd);
}
END_TEST

static accel_optimizer *new_optimizer(bool is_adam, size_t count)
{
    const accel_sgd_options sgd = {sizeof sgd, .learning_rate = 0.1, .momentum = 0.9};
    const accel_adam_options adam = {sizeof adam, .learning_rate = 0.1, .weight_decay = 0.1};
    return is_adam ? accel_optimizer_new_adam(count, &adam) : accel_optimizer_new_sgd(count, &sgd);
}

static bool is_same(accel_tensor *a, accel_tensor *b)
{
    size_t bytes = (size_t)accel_tensor_elements(a) * accel_dtype_size(accel_tensor_dtype(a));
    return memcmp(elements_of(a), elements_of(b), bytes) == 0;
}

/* These gradients' squares are too small for float16. */
START_TEST(a_half_parameter_steps_as_a_float32_one_that_is_rounded)
{
    const accel_dtype dtype = _i & 1 ? ACCEL_FLOAT16 : ACCEL_BFLOAT16;
    accel_optimizer *of_half = new_optimizer(_i & 2, 1), *of_full = new_optimizer(_i & 2, 1);
    accel_tensor *half = accel_tensor_zeros(test_device(), dtype, SHAPE(LENGTH));
    for (int step = 1; step <= STEPS; step++) {
        accel_tensor *gradient =
            accel_random_normal(test_device(), dtype, SHAPE(LENGTH), 0, 1e-4, step);
        accel_tensor *full = accel_cast(half, ACCEL_FLOAT32);
        assert_ok(accel_optimizer_step(of_half, 1, &half, &gradient));
        assert_ok(
            accel_optimizer_step(of_full, 1, &full, LIST(accel_cast(gradient, ACCEL_FLOAT32))));
        ck_assert(is_same(half, accel_cast(full, dtype)));
    }
    accel_optimizer_free(of_full);
    accel_optimizer_free(of_half);
}
END_TEST

START_TEST(threads_do_not_change_the_result)
{
    accel_tensor *gradient =
        accel_random_normal(test_device(), ACCEL_FLOAT32, SHAPE(100003), 0, 1, 1);
    accel_tensor *parameters[] = {accel_neg(gradient), accel_neg(gradient)};
    for (int i = 0; i < 2; i++) {
        accel_optimizer *adam = new_optimizer(true, 1);
        assert_ok(accel_device_set_threads(cpu, i ? 3 : 1));
        assert_ok(accel_optimizer_step(adam, 1, &parameters[i], &gradient));
        accel_optimizer_free(adam);
    }
    ck_assert(is_same(parameters[0], parameters[1]));
}
END_TEST

START_TEST(subnormals_count_as_zero_only_within_a_step)
{
    const accel_sgd_options options = {sizeof options, .learning_rate = 1e300};
    accel_optimizer *sgd = accel_optimizer_new_sgd(1, &options);
    accel_tensor *parameter = real(0);
    volatile double tiny = DBL_MIN / 2;
    assert_ok(accel_optimizer_step(sgd, 1, &parameter, LIST(real(tiny))));
    ck_assert(value(parameter) == 0 && tiny / 2 > 0);
    accel_optimizer_free(sgd);
}
END_TEST

/* As in an additive mask. */
START_TEST(an_infinite_element_stays_so_without_weight_decay)
{
    const accel_sgd_options options = {.size = sizeof options,
                                       .momentum = _i > 0 ? 0.9 : 0,
                                       .flags = _i == 2 ? ACCEL_SGD_NESTEROV : 0};
    accel_optimizer *optimizer =
        _i < 3 ? accel_optimizer_new_sgd(1, &options) : accel_optimizer_new_adam(1, NULL);
    accel_tensor *mask = REALS(-INFINITY, INFINITY), *gradient = REALS(0, 1);
    for (int step = 0; step < 2; step++)
        assert_ok(accel_optimizer_step(optimizer, 1, &mask, &gradient));
    ck_assert(flat_at(mask, 0) == -INFINITY && flat_at(mask, 1) == INFINITY);
    accel_optimizer_free(optimizer);
}
END_TEST

/* With a steady gradient, each step moves a parameter by the learning rate. */
#define assert_moved(parameter, steps)                                                             \
    ck_assert_double_eq_tol(value(parameter), -1e-3 * (steps), 1e-9)

START_TEST(an_option_can_be_zero)
{
    accel_adam_options options = {.size = sizeof options, .flags = ACCEL_OPTIMIZER_NO_DEFAULTS};
    accel_optimizer *adam = accel_optimizer_new_adam(1, &options);
    accel_tensor *parameter = real(0), *first = real(100), *second = real(-2);
    assert_ok(accel_optimizer_step(adam, 1, &parameter, &first));
    ck_assert_double_eq(value(parameter), 0);
    /* With no memory, a step follows the sign of the latest gradient alone. */
    assert_ok(accel_optimizer_set_learning_rate(adam, 0.5));
    assert_ok(accel_optimizer_step(adam, 1, &parameter, &second));
    ck_assert_double_eq(value(parameter), 0.5);
    accel_optimizer_free(adam);
}
END_TEST

START_TEST(a_step_writes_in_place_unless_the_parameter_is_shared)
{
    accel_optimizer *adam = accel_optimizer_new_adam(1, NULL);
    accel_tensor *parameter = real(0), *gradient = real(1);
    const void *storage = accel_tensor_data(parameter);
    assert_ok(accel_optimizer_step(adam, 1, &parameter, &gradient));
    uint64_t used = device_bytes_used();
    assert_ok(accel_optimizer_step(adam, 1, &parameter, &gradient));
    ck_assert_ptr_eq(accel_tensor_data(parameter), storage);
    ck_assert_uint_eq(device_bytes_used(), used);

    accel_tensor *snapshot = accel_tensor_share(parameter);
    assert_ok(accel_optimizer_step(adam, 1, &parameter, &gradient));
    assert_moved(snapshot, 2);
    assert_moved(parameter, 3);
    accel_optimizer_free(adam);
}
END_TEST

START_TEST(an_aliased_parameter_changes_for_all_its_holders)
{
    accel_optimizer *adam = accel_optimizer_new_adam(1, NULL);
    accel_tensor *parameter = accel_tensor_new_aliased(test_device(), ACCEL_FLOAT64, 0, NULL);
    set_first(parameter, double, 0);
    accel_tensor *other = accel_tensor_share(parameter), *gradient = real(1);
    assert_ok(accel_optimizer_step(adam, 1, &parameter, &gradient));
    assert_moved(other, 1);
    accel_optimizer_free(adam);
}
END_TEST

struct training {
    accel_optimizer *adam;
    accel_tensor *parameter;
};

static void step_the_other_way(void *argument)
{
    struct training *training = argument;
    accel_tensor *gradient = real(-50);
    require(accel_optimizer_step(training->adam, 1, &training->parameter, &gradient) == ACCEL_OK);
    require(value(training->parameter) > -1e-3);
}

START_TEST(a_forked_child_has_moments_of_its_own)
{
    struct training training = {accel_optimizer_new_adam(1, NULL), real(0)};
    accel_tensor *gradient = real(1);
    assert_ok(accel_optimizer_step(training.adam, 1, &training.parameter, &gradient));
    child_join(child_start(step_the_other_way, &training));
    assert_ok(accel_optimizer_step(training.adam, 1, &training.parameter, &gradient));
    assert_moved(training.parameter, 2);
    accel_optimizer_free(training.adam);
}
END_TEST

START_TEST(a_step_makes_the_parameter_a_stranger_to_tapes)
{
    accel_optimizer *adam = accel_optimizer_new_adam(1, NULL);
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tensor *parameter = real(0), *gradient = real(1);
    assert_ok(accel_tape_watch(tape, parameter));
    assert_ok(accel_optimizer_step(adam, 1, &parameter, &gradient));
    assert_ok(accel_tape_gradient(tape, accel_neg(parameter), 1, &parameter, &gradient));
    ck_assert_ptr_null(gradient);
    accel_tape_free(tape);
    accel_optimizer_free(adam);
}
END_TEST

START_TEST(a_parameter_without_a_gradient_sits_out)
{
    accel_optimizer *adam = accel_optimizer_new_adam(2, NULL);
    accel_tensor *parameters[] = {real(0), real(0)}, *gradients[] = {real(1), NULL};
    assert_ok(accel_optimizer_step(adam, 2, parameters, gradients));
    gradients[1] = gradients[0];
    assert_ok(accel_optimizer_set_learning_rate(adam, 4e-3));
    assert_ok(accel_optimizer_step(adam, 2, parameters, gradients));
    assert_moved(parameters[0], 5);
    assert_moved(parameters[1], 4);
    accel_optimizer_free(adam);
}
END_TEST

START_TEST(a_gradient_that_is_a_parameter_too_counts_as_it_was)
{
    accel_optimizer *sgd = new_optimizer(false, 2);
    accel_tensor *a = real(10), *b = real(20);
    assert_ok(accel_optimizer_step(sgd, 2, LIST(a, b), LIST(b, a)));
    ck_assert(value(a) == 8 && value(b) == 19);
    accel_optimizer_free(sgd);
}
END_TEST

/* Item b.0 of such a model, which it does not keep a handle on. */
static const void *inner_of(accel_tensor *model)
{
    accel_scope *scope = accel_scope_begin();
    const void *inner = accel_tensor_data(accel_variant_at(accel_variant_get(model, "b"), 0));
    assert_ok(accel_scope_end(scope));
    return inner;
}

static double inner_value(accel_tensor *model)
{
    double inner;
    peek(test_device(), &inner, inner_of(model), sizeof inner);
    return inner;
}

START_TEST(a_variant_steps_item_by_item_in_place_where_it_can)
{
    accel_optimizer *adam = accel_optimizer_new_adam(1, NULL);
    accel_tensor *none = accel_variant_list(context, 0, NULL), *first = real(0);
    accel_tensor *model =
        DICT_AB(accel_tensor_share(first), LIST_OF(real(0), number(test_device(), 7)));
    accel_tensor *gradient = DICT_AB(real(1), LIST_OF(real(1), accel_tensor_share(none)));
    const void *inner = inner_of(model);
    assert_ok(accel_optimizer_step(adam, 1, &model, &gradient));
    assert_ok(accel_optimizer_step(adam, 1, &model, &none));
    assert_ok(accel_optimizer_step(adam, 1, &model, LIST(DICT_AB(real(1), none))));
    ck_assert_ptr_eq(inner_of(model), inner);
    assert_moved(first, 0);

    accel_tensor *snapshot = accel_tensor_share(model);
    assert_ok(accel_optimizer_step(adam, 1, &model, &gradient));
    assert_moved(real(inner_value(snapshot)), 1);
    assert_moved(real(inner_value(model)), 2);
    assert_moved(accel_variant_get(model, "a"), 3);
    assert_elements(accel_variant_at(accel_variant_get(model, "b"), 1), 7);

    assert_invalid(accel_optimizer_step(adam, 1, &model, LIST(real(1))),
                   "parameter 0: its gradient has a dense tensor in place of a dict of 2");
    accel_tensor *swapped =
        accel_variant_dict(context, 2, (const char *[]){"b", "a"}, LIST(first, first));
    assert_invalid(accel_optimizer_step(adam, 1, &model, &swapped), "key \"b\" in place of \"a\"");
    assert_invalid(accel_optimizer_step(adam, 1, &first, &first), "1 dense tensors, but had 3");
    accel_optimizer_free(adam);
}
END_TEST

START_TEST(variables_step_as_tensors_do_in_steady_memory)
{
    const bool is_private = _i % KINDS == PRIVATE;
    accel_optimizer *of_variable = new_optimizer(_i / KINDS, 1),
                    *of_tensor = new_optimizer(_i / KINDS, 1);
    accel_variable *variable = open_kind(_i % KINDS);
    accel_tensor *model = DICT_AB(REALS(1, 2), LIST_OF(real(3)));
    assert_ok(accel_variable_assign_copy(variable, model));
    const int steps = SCALED(500, 50);
    accel_domain_stats steady = {0};
    size_t heap = 0;
    for (int step = 1; step <= steps; step++) {
        accel_scope *scope = accel_scope_begin();
        accel_tensor *gradient = DICT_AB(REALS(step, -1), LIST_OF(real(step % 3)));
        accel_optimizer_step(of_tensor, 1, &model, &gradient);
        accel_optimizer_step_variables(of_variable, 1, &variable, &gradient);
        require(inner_value(accel_variable_read(variable, NULL)) == inner_value(model));
        require(accel_scope_end(scope) == ACCEL_OK);
        if (step == steps / 5) {
            steady = settled_stats();
            heap = mallinfo2().uordblks;
        }
    }
    ck_assert(IS_SANITIZED || on_gpu || mallinfo2().uordblks <= heap);
    accel_domain_stats last = settled_stats();
    ck_assert(last.tensors == steady.tensors && last.bytes_used == steady.bytes_used);
    ck_assert(last.bytes_reserved == steady.bytes_reserved &&
              last.bytes_control == steady.bytes_control);
    assert_writes(variable, 0, is_private ? steps : 0, is_private ? 1 : steps + 1);
    accel_optimizer_free(of_tensor);
    accel_optimizer_free(of_variable);
    discard(variable);
}
END_TEST

START_TEST(a_step_on_variables_spares_reads_and_fails_whole)
{
    accel_optimizer *adam = accel_optimizer_new_adam(2, NULL);
    accel_variable *a = open_kind(_i), *b = open_kind(PRIVATE), *both[] = {a, b}, *twice[] = {a, a};
    accel_tensor *g = real(1);
    hand_over(b, real(0));
    assert_unassigned(accel_optimizer_step_variables(adam, 2, both, LIST(g, g)));
    hand_over(a, real(0));
    assert_invalid(accel_optimizer_step_variables(adam, 2, twice, LIST(g, g)),
                   "1 repeats parameter 0");
    assert_invalid(accel_optimizer_step_variables(adam, 2, both, LIST(REALS(1, 2), g)),
                   "parameter 0");
    assert_invalid(accel_optimizer_step_variables(adam, 2, both, LIST(g, REALS(1, 2))),
                   "parameter 1");
    accel_tensor *read = accel_variable_read(a, NULL);
    assert_ok(accel_optimizer_step_variables(adam, 2, both, LIST(g, NULL)));
    assert_moved(read, 0);
    assert_moved(accel_variable_read(a, NULL), 1);
    assert_writes(a, 1, 0, 1);
    ck_assert_uint_eq(accel_variable_version(b), 1);
    accel_optimizer_free(adam);
    discard(b);
    discard(a);
}
END_TEST

START_TEST(a_failed_step_changes_nothing)
{
    accel_optimizer *adam = accel_optimizer_new_adam(2, NULL);
    accel_tensor *a = real(0), *b = real(0), *g = real(1), *pair = REALS(1, 2);
    assert_invalid(accel_optimizer_step(NULL, 2, LIST(a, b), LIST(g, g)), "optimizer is NULL");
    accel_tensor *huge = accel_broadcast(g, SHAPE((int64_t)1 << 50));
    assert_fails(accel_optimizer_step(adam, 2, LIST(a, huge), LIST(g, huge)),
                 ACCEL_RESOURCE_EXHAUSTED, "accel_optimizer_step: ");
    assert_ok(accel_optimizer_step(adam, 2, LIST(a, b), LIST(g, g)));
    assert_invalid(accel_optimizer_step(adam, 1, &a, &g), "for 2 parameters, not 1");
    assert_invalid(accel_optimizer_step(adam, 2, LIST(a, a), LIST(g, g)), "1 repeats");
    assert_invalid(accel_optimizer_step(adam, 2, LIST(a, b), LIST(g, pair)),
                   "parameter 1: its gradient has float64 [2] in place of float64 []");
    assert_invalid(accel_optimizer_step(adam, 2, LIST(a, pair), LIST(g, pair)),
                   "moments of float64 []");
    assert_invalid(accel_optimizer_step(adam, 2, LIST(a, number(test_device(), 1)), LIST(g, g)),
                   "int64");
    assert_invalid(accel_optimizer_set_learning_rate(adam, NAN), "learning_rate is nan");
    ck_assert_int_ne(accel_optimizer_step(adam, 2, LIST(a, NULL), LIST(g, g)), ACCEL_OK);
    ck_assert_int_ne(accel_optimizer_step(adam, 2, LIST(a, b), NULL), ACCEL_OK);
    assert_ok(accel_optimizer_step(adam, 2, LIST(a, b), LIST(g, g)));
    assert_moved(a, 2);
    accel_optimizer_free(adam);
}
END_TEST

START_TEST(bad_options_are_named)
{
    accel_adam_options options = {.size = sizeof options, .beta2 = 1};
    assert_null(accel_optimizer_new_adam(1, &options), ACCEL_INVALID_ARGUMENT, "beta2 is 1");
    options = (accel_adam_options){.size = sizeof options, .weight_decay = -1};
    assert_null(accel_optimizer_new_adam(1, &options), ACCEL_INVALID_ARGUMENT,
                "weight_decay is -1");
    assert_null(accel_optimizer_new_adam(SIZE_MAX, NULL), ACCEL_RESOURCE_EXHAUSTED, "parameters");
    options = (accel_adam_options){.size = sizeof options, .flags = ACCEL_SGD_NESTEROV};
    assert_null(accel_optimizer_new_adam(1, &options), ACCEL_INVALID_ARGUMENT, "unknown flags");
    accel_sgd_options sgd = {.size = sizeof sgd, .flags = ACCEL_SGD_NESTEROV};
    assert_null(accel_optimizer_new_sgd(1, &sgd), ACCEL_INVALID_ARGUMENT, "needs a momentum");
    sgd.momentum = 1;
    assert_null(accel_optimizer_new_sgd(1, &sgd), ACCEL_INVALID_ARGUMENT, "momentum is 1");
    accel_optimizer_free(NULL);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("optimizer");
    TCase *tests = test_case_scoped(suite, "optimizer");
    tcase_add_loop_test(tests, steps_match_the_textbook, 0, SCALED(16, 8));
    tcase_add_loop_test(tests, sgd_matches_the_textbook, 0, 12);
    tcase_add_loop_test(tests, a_half_parameter_steps_as_a_float32_one_that_is_rounded, 0, 4);
    tcase_add_test(tests, threads_do_not_change_the_result);
    tcase_add_test(tests, subnormals_count_as_zero_only_within_a_step);
    tcase_add_loop_test(tests, an_infinite_element_stays_so_without_weight_decay, 0, 4);
    tcase_add_test(tests, an_option_can_be_zero);
    tcase_add_test(tests, a_step_writes_in_place_unless_the_parameter_is_shared);
    tcase_add_test(tests, an_aliased_parameter_changes_for_all_its_holders);
    if (!on_gpu) /* which a forked child cannot use */
        tcase_add_test(tests, a_forked_child_has_moments_of_its_own);
    tcase_add_test(tests, a_step_makes_the_parameter_a_stranger_to_tapes);
    tcase_add_test(tests, a_parameter_without_a_gradient_sits_out);
    tcase_add_test(tests, a_gradient_that_is_a_parameter_too_counts_as_it_was);
    tcase_add_test(tests, a_variant_steps_item_by_item_in_place_where_it_can);
    tcase_add_loop_test(tests, variables_step_as_tensors_do_in_steady_memory, 0, 2 * KINDS);
    tcase_add_loop_test(tests, a_step_on_variables_spares_reads_and_fails_whole, 0, KINDS);
    tcase_add_test(tests, a_failed_step_changes_nothing);
    tcase_add_test(tests, bad_options_are_named);
    return suite;
}
