/* Every op's first three derivatives against finite differences. */
#include "tests/op_cases.h"

enum { ORDERS = 3 };

/* Gradients are the same ops on every device, so a GPU's few trials are for its fused kernels. */
#define TRIALS SCALED(IS_SANITIZED ? 8 : 32, 3)

static bool is_real(const accel_tensor *tensor)
{
    return is_real_dtype(accel_tensor_dtype(tensor));
}

static accel_tensor *noise_like(const accel_tensor *tensor, uint64_t seed)
{
    struct shape shape = shape_of(tensor);
    return accel_random_uniform(test_device(), ACCEL_FLOAT64, shape.ndim, shape.lengths, -1, 1,
                                seed);
}

static accel_tensor *weighted_sum(accel_tensor *x, uint64_t seed)
{
    return accel_sum(accel_mul(x, noise_like(x, seed)), ACCEL_ALL_AXES, NULL, false);
}

static void differentiate(const struct op_case *op, const struct trial *trial, int order,
                          accel_tensor **gradients);

/* A scalar made of the op's result or, from order 1 on, of the gradients of the order before.
 * Cubing the result makes even a linear op's gradient depend on its inputs. */
static accel_tensor *objective(const struct op_case *op, const struct trial *trial, int order)
{
    if (order == 0) {
        accel_tensor *y = op->call(trial);
        return weighted_sum(accel_mul(y, accel_mul(y, y)), 100);
    }
    accel_tensor *gradients[MAX_INPUTS], *total = real(0);
    differentiate(op, trial, order - 1, gradients);
    for (int i = 0; i < trial->input_count; i++)
        if (gradients[i])
            total = accel_add(total, weighted_sum(gradients[i], 10 * order + i));
    return total;
}

static void differentiate(const struct op_case *op, const struct trial *trial, int order,
                          accel_tensor **gradients)
{
    accel_tape *tape = accel_tape_begin(context, 0);
    for (int i = 0; i < trial->input_count; i++)
        accel_tape_watch(tape, trial->inputs[i]);
    accel_tensor *target = objective(op, trial, order);
    require(accel_tape_gradient(tape, target, trial->input_count, trial->inputs, gradients) ==
            ACCEL_OK);
    accel_tape_free(tape);
}

static double objective_moved(const struct op_case *op, struct trial trial, int order, int input,
                              accel_tensor *direction, double distance)
{
    trial.inputs[input] = accel_add(trial.inputs[input], accel_mul(direction, real(distance)));
    return value(objective(op, &trial, order));
}

static void check_order(const struct op_case *op, const struct trial *trial, int order, int seed)
{
    const double h = 1e-6;
    accel_tensor *gradients[MAX_INPUTS];
    differentiate(op, trial, order, gradients);
    for (int i = 0; i < trial->input_count; i++) {
        require((gradients[i] != NULL) == is_real(trial->inputs[i]));
        if (!gradients[i])
            continue;
        struct shape shape = shape_of(trial->inputs[i]);
        require(has_shape(gradients[i], shape.ndim, shape.lengths));
        require(accel_tensor_is_contiguous(gradients[i]));

        accel_tensor *direction = noise_like(gradients[i], seed);
        double ahead = objective_moved(op, *trial, order, i, direction, h);
        double behind = objective_moved(op, *trial, order, i, direction, -h);
        double expected = (ahead - behind) / (2 * h), actual = 0;
        accel_tensor *slopes = on_host(gradients[i]), *steps = on_host(direction);
        for (int64_t k = 0; k < count_of(&shape); k++)
            actual += flat_at(slopes, k) * flat_at(steps, k);
        /* The mean of nothing is NaN, which has no slope to compare. */
        if (isfinite(ahead) && !is_close(actual, expected, 1e-5))
            ck_abort_msg("%s, seed %d, derivative %d, input %d: %.12g, not %.12g", op->name, seed,
                         order + 1, i, actual, expected);
    }
}

/* The first derivative alone comes from fused kernels, so it gets long axes too. */
START_TEST(derivatives_match_finite_differences)
{
    use_instruction_set(_i);
    for (const struct op_case *op = op_cases; op < op_cases + OP_CASES; op++) {
        for (int seed = _i * TRIALS; seed < (_i + 1) * TRIALS && op->traits & SLOPED; seed++) {
            accel_scope *scope = accel_scope_begin();
            struct trial trial = draw_trial(op, ACCEL_FLOAT64, SMALL, true, seed);
            for (int order = 0; order < (on_gpu && seed > 0 ? 0 : ORDERS); order++)
                check_order(op, &trial, order, seed);
            trial = draw_trial(op, ACCEL_FLOAT64, MEDIUM, true, seed);
            check_order(op, &trial, 0, seed);
            assert_ok(accel_scope_end(scope));
        }
    }
}
END_TEST

/* Watching one input at a time also shows that each op saves enough for that one. Under a second
 * tape, the gradient takes the path that can be recorded. */
static accel_tensor *gradient_of_input(const struct op_case *op, const struct trial *trial,
                                       int input, bool recorded)
{
    accel_tape *outer = accel_tape_begin(context, 0), *tape = accel_tape_begin(context, 0);
    if (recorded)
        assert_ok(accel_tape_watch(outer, trial->inputs[input]));
    assert_ok(accel_tape_watch(tape, trial->inputs[input]));
    accel_tensor *y = accel_cast(op->call(trial), ACCEL_FLOAT64), *gradient;
    assert_ok(accel_tape_gradient(tape, weighted_sum(y, 1), 1, &trial->inputs[input], &gradient));
    accel_tape_free(tape);
    accel_tape_free(outer);
    return gradient;
}

/* The tolerance is a share of the largest finite element, since a gradient's terms may cancel. */
static void check_agreement(const struct op_case *op, int seed, accel_tensor *actual,
                            accel_tensor *expected, double tolerance)
{
    const int64_t count = accel_tensor_elements(expected);
    actual = on_host(actual);
    expected = on_host(expected);
    double largest = 0;
    for (int64_t k = 0; k < count; k++)
        largest = fmax(largest, isfinite(flat_at(expected, k)) ? fabs(flat_at(expected, k)) : 0);
    for (int64_t k = 0; k < count; k++)
        if (!is_close(flat_at(actual, k), flat_at(expected, k), tolerance * (1 + largest)))
            ck_abort_msg("%s of %s, seed %d, element %" PRId64 ": %.12g, not %.12g", op->name,
                         accel_dtype_name(accel_tensor_dtype(actual)), seed, k, flat_at(actual, k),
                         flat_at(expected, k));
}

static void check_narrow_gradients(const struct op_case *op, int seed)
{
    static const accel_dtype dtypes[] = {ACCEL_FLOAT32, ACCEL_FLOAT16, ACCEL_BFLOAT16};
    static const double tolerances[] = {1e-5, 4e-3, 3e-2};
    const struct trial narrow = draw_trial(op, dtypes[seed % 3], MEDIUM, true, seed);
    struct trial wide = narrow;
    for (int i = 0; i < wide.input_count; i++)
        if (is_real(wide.inputs[i]))
            wide.inputs[i] = accel_cast(wide.inputs[i], ACCEL_FLOAT64);
    for (int i = 0; i < wide.input_count; i++) {
        if (!is_real(wide.inputs[i]))
            continue;
        accel_tensor *actual = gradient_of_input(op, &narrow, i, seed % 4 == 0);
        ck_assert_int_eq(accel_tensor_dtype(actual), narrow.dtype);
        check_agreement(op, seed, actual, gradient_of_input(op, &wide, i, false),
                        tolerances[seed % 3]);
    }
}

START_TEST(narrower_reals_agree_with_float64)
{
    use_instruction_set(_i);
    for (const struct op_case *op = op_cases; op < op_cases + OP_CASES; op++) {
        for (int seed = _i * TRIALS; seed < (_i + 1) * TRIALS && op->traits & SLOPED; seed++) {
            accel_scope *scope = accel_scope_begin();
            check_narrow_gradients(op, seed);
            assert_ok(accel_scope_end(scope));
        }
    }
}
END_TEST

/* Finite differences say nothing there, but recording a gradient must not change it. */
START_TEST(fused_and_recorded_gradients_agree_on_nan_and_infinity)
{
    for (const struct op_case *op = op_cases; op < op_cases + OP_CASES; op++) {
        for (int seed = 0; seed < TRIALS && op->traits & SLOPED; seed++) {
            accel_scope *scope = accel_scope_begin();
            struct trial trial = draw_trial(op, ACCEL_FLOAT64, MEDIUM, false, seed);
            trial.result_dtype = ACCEL_FLOAT64;
            for (int i = 0; i < trial.input_count; i++)
                if (is_real(trial.inputs[i]))
                    check_agreement(op, seed, gradient_of_input(op, &trial, i, false),
                                    gradient_of_input(op, &trial, i, true), 1e-9);
            assert_ok(accel_scope_end(scope));
        }
    }
}
END_TEST

START_TEST(the_other_ops_carry_no_gradient)
{
    for (const struct op_case *op = op_cases; op < op_cases + OP_CASES; op++) {
        struct trial trial = draw_trial(op, ACCEL_FLOAT64, SMALL, true, 1);
        ck_assert_msg(op->traits & SLOPED || !gradient_of_input(op, &trial, 0, false), "%s",
                      op->name);
    }
}
END_TEST

/* The gradient of the sum of `expression`, in which x is `point`. */
#define assert_slopes(point, expression, ...)                                                      \
    do {                                                                                           \
        accel_tensor *x = point, *gradient_;                                                       \
        accel_tape *tape_ = accel_tape_begin(context, 0);                                          \
        assert_ok(accel_tape_watch(tape_, x));                                                     \
        assert_ok(accel_tape_gradient(tape_, expression, 1, &x, &gradient_));                      \
        accel_tape_free(tape_);                                                                    \
        check_slopes(gradient_, REALS(__VA_ARGS__));                                               \
    } while (0)

static void check_slopes(accel_tensor *actual, accel_tensor *expected)
{
    for (int64_t k = 0; k < accel_tensor_elements(expected); k++)
        ck_assert_msg(is_close(flat_at(actual, k), flat_at(expected, k), 1e-12),
                      "slope %" PRId64 " is %g, not %g", k, flat_at(actual, k),
                      flat_at(expected, k));
}

START_TEST(kinks_and_ties_have_the_stated_gradients)
{
    assert_slopes(REALS(-1, 0, 1, NAN), accel_relu(x), 0, 0, 1, 1);
    assert_slopes(REALS(-1, 0, 1), accel_abs(x), -1, 0, 1);
    assert_slopes(REALS(-1, 0, 1), accel_maximum(x, real(0)), 0, 0.5, 1);
    assert_slopes(REALS(-1, 0, 1), accel_minimum(real(0), x), 1, 0.5, 0);
    assert_slopes(REALS(3, 1, 3), accel_max(x, ACCEL_ALL_AXES, NULL, false), 0.5, 0, 0.5);
    assert_slopes(REALS(3, NAN), accel_min(x, ACCEL_ALL_AXES, NULL, false), NAN, NAN);
    assert_slopes(REALS(0, 0, 0, -3), accel_pow(x, REALS(0, 1, 2, 2)), 0, 1, 0, -6);
    assert_slopes(REALS(0, 2), accel_pow(real(0), x), 0, 0);
    assert_slopes(REALS(-INFINITY, 0, 0), accel_cross_entropy(x, number(test_device(), 1)), 0, -0.5,
                  0.5);
    assert_slopes(REALS(-1e4, 1e4), accel_add(accel_gelu(x), accel_gelu_tanh(x)), 0, 2);
    assert_slopes(REALS(-1e4, 1e4), accel_add(accel_silu(x), accel_sigmoid(x)), 0, 1);
}
END_TEST

START_TEST(float16_gradients_count_past_what_it_can_hold)
{
    accel_tensor *ones = accel_fill(test_device(), ACCEL_FLOAT16, SHAPE(1 << 17), 1);
    assert_slopes(ones, accel_mean(x, ACCEL_ALL_AXES, NULL, false), 0x1p-17);
    assert_slopes(ones, accel_max(x, ACCEL_ALL_AXES, NULL, false), 0x1p-17);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("gradients");
    TCase *tests = test_case_scoped(suite, "gradients");
    tcase_add_loop_test(tests, derivatives_match_finite_differences, 0, instruction_sets());
    tcase_add_loop_test(tests, narrower_reals_agree_with_float64, 0, instruction_sets());
    tcase_add_test(tests, fused_and_recorded_gradients_agree_on_nan_and_infinity);
    tcase_add_test(tests, the_other_ops_carry_no_gradient);
    tcase_add_test(tests, kinks_and_ties_have_the_stated_gradients);
    tcase_add_test(tests, float16_gradients_count_past_what_it_can_hold);
    return suite;
}
