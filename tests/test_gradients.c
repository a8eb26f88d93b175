/* Every op's first three derivatives against finite differences. */
#include "tests/op_cases.h"

enum { TRIALS = 60, ORDERS = 3 };

static bool is_real(const accel_tensor *tensor)
{
    return accel_tensor_dtype(tensor) == ACCEL_FLOAT64;
}

static accel_tensor *noise_like(const accel_tensor *tensor, uint64_t seed)
{
    struct shape shape = shape_of(tensor);
    return accel_random_uniform(cpu, ACCEL_FLOAT64, shape.ndim, shape.lengths, -1, 1, seed);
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
    const double h = 1e-5;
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
        for (int64_t k = 0; k < count_of(&shape); k++)
            actual += flat_at(gradients[i], k) * flat_at(direction, k);
        /* The mean of nothing is NaN, which has no slope to compare. */
        if (isfinite(ahead) && !is_close(actual, expected, 1e-5))
            ck_abort_msg("%s, seed %d, derivative %d, input %d: %.12g, not %.12g", op->name, seed,
                         order + 1, i, actual, expected);
    }
}

START_TEST(derivatives_match_finite_differences)
{
    const struct op_case *op = &op_cases[_i];
    for (int seed = 0; seed < TRIALS; seed++) {
        accel_scope *scope = accel_scope_begin();
        struct trial trial = draw_trial(op, ACCEL_FLOAT64, true, seed);
        for (int order = 0; order < ORDERS; order++)
            check_order(op, &trial, order, seed);
        assert_ok(accel_scope_end(scope));
    }
}
END_TEST

static accel_tensor *gradient_of_input(const struct op_case *op, const struct trial *trial,
                                       int input)
{
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tape_watch(tape, trial->inputs[input]);
    accel_tensor *y = accel_cast(op->call(trial), ACCEL_FLOAT64), *gradient;
    assert_ok(accel_tape_gradient(tape, weighted_sum(y, 1), 1, &trial->inputs[input], &gradient));
    accel_tape_free(tape);
    return gradient;
}

/* Watching one input at a time also shows that each op saves enough for that one. */
START_TEST(float32_agrees_with_float64_for_each_input_alone)
{
    const struct op_case *op = &op_cases[_i];
    for (int seed = 0; seed < TRIALS / 4; seed++) {
        struct trial wide = draw_trial(op, ACCEL_FLOAT64, true, seed);
        struct trial narrow = draw_trial(op, ACCEL_FLOAT32, true, seed);
        for (int i = 0; i < wide.input_count; i++) {
            if (!is_real(wide.inputs[i]))
                continue;
            accel_tensor *expected = gradient_of_input(op, &wide, i);
            accel_tensor *actual = gradient_of_input(op, &narrow, i);
            ck_assert_int_eq(accel_tensor_dtype(actual), ACCEL_FLOAT32);
            for (int64_t k = 0; k < accel_tensor_elements(expected); k++)
                require(is_close(flat_at(actual, k), flat_at(expected, k), 1e-4));
        }
    }
}
END_TEST

START_TEST(comparisons_carry_no_gradient)
{
    accel_tape *tape = accel_tape_begin(context, 0);
    accel_tensor *x = REALS(1, 2), *gradient = x;
    assert_ok(accel_tape_watch(tape, x));
    accel_tensor *same = accel_cast(accel_equal(x, x), ACCEL_FLOAT64);
    accel_tensor *best = accel_cast(accel_argmax(x, 1, (int[]){0}, false), ACCEL_FLOAT64);
    assert_ok(accel_tape_gradient(tape, accel_add(same, best), 1, &x, &gradient));
    ck_assert_ptr_null(gradient);
    accel_tape_free(tape);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gradients");
    TCase *tests = test_case_scoped(suite, "gradients");
    for (int i = 0; i < OP_CASES; i++) {
        if (op_cases[i].traits & DIFFERENTIABLE) {
            tcase_add_loop_test(tests, derivatives_match_finite_differences, i, i + 1);
            tcase_add_loop_test(tests, float32_agrees_with_float64_for_each_input_alone, i, i + 1);
        }
    }
    tcase_add_test(tests, comparisons_carry_no_gradient);
    return suite;
}
