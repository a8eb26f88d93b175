/* Adam against the textbook's version, and its treatment of shared storage. */
#include <stdlib.h>

#include "tests/values.h"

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
    static const accel_adam_options defaults = {sizeof defaults, 1e-3, 0.9, 0.999, 1e-8, 0, 0};
    static const accel_adam_options others = {sizeof others, 0.05, 0.7, 0.95, 1e-2, 0.1, 0};
    const accel_dtype dtype = _i & 1 ? ACCEL_FLOAT64 : ACCEL_FLOAT32;
    const int64_t stride = _i & 4 ? 2 : 1;
    if (_i & 8)
        setenv("ACCEL_ISA", "baseline", 1);
    accel_optimizer *adam = accel_optimizer_new_adam(1, _i & 2 ? &others : NULL);
    accel_tensor *whole = accel_random_normal(cpu, dtype, SHAPE(2 * LENGTH), 0, 1, 0);
    accel_tensor *parameter = accel_slice(whole, 0, 0, stride * LENGTH, stride);
    accel_tensor_release(whole);
    struct textbook states[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        states[i] = (struct textbook){.parameter = flat_at(parameter, i)};

    for (int step = 1; step <= STEPS; step++) {
        accel_tensor *noise = accel_random_normal(cpu, dtype, SHAPE(2 * LENGTH), 0, 1, step);
        accel_tensor *gradient = accel_slice(noise, 0, 0, stride * LENGTH, stride);
        assert_ok(accel_optimizer_step(adam, 1, &parameter, &gradient));
        for (int i = 0; i < LENGTH; i++) {
            textbook_step(&states[i], _i & 2 ? &others : &defaults, flat_at(gradient, i), step);
            require(is_close(flat_at(parameter, i), states[i].parameter, _i & 1 ? 1e-13 : 2e-6));
        }
    }
    accel_optimizer_free(adam);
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
    uint64_t used = stats_of(context).bytes_used;
    assert_ok(accel_optimizer_step(adam, 1, &parameter, &gradient));
    ck_assert_ptr_eq(accel_tensor_data(parameter), storage);
    ck_assert_uint_eq(stats_of(context).bytes_used, used);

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
    accel_tensor *parameter = accel_tensor_new_aliased(cpu, ACCEL_FLOAT64, 0, NULL);
    *(double *)accel_tensor_mutable_data(parameter) = 0;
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

#define assert_invalid(call, words) assert_fails(call, ACCEL_INVALID_ARGUMENT, words)
#define LIST(...) ((accel_tensor *[]){__VA_ARGS__})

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
    assert_invalid(accel_optimizer_step(adam, 2, LIST(a, number(cpu, 1)), LIST(g, g)), "int64");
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
    accel_optimizer_free(NULL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("optimizer");
    TCase *tests = test_case_scoped(suite, "optimizer");
    tcase_add_loop_test(tests, steps_match_the_textbook, 0, 16);
    tcase_add_test(tests, an_option_can_be_zero);
    tcase_add_test(tests, a_step_writes_in_place_unless_the_parameter_is_shared);
    tcase_add_test(tests, an_aliased_parameter_changes_for_all_its_holders);
    tcase_add_test(tests, a_forked_child_has_moments_of_its_own);
    tcase_add_test(tests, a_step_makes_the_parameter_a_stranger_to_tapes);
    tcase_add_test(tests, a_parameter_without_a_gradient_sits_out);
    tcase_add_test(tests, a_failed_step_changes_nothing);
    tcase_add_test(tests, bad_options_are_named);
    return suite;
}
