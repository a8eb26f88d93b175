/* Every op against its reference: in each dtype and instruction set, and on one thread or several.
 */
#include "tests/op_cases.h"

/* Half precision is rounded once, to within half of its last place. */
static double tolerance_for(const struct op_case *op, accel_dtype dtype)
{
    const double computing = dtype == ACCEL_FLOAT64 ? 1e-12 : 3e-6;
    const double rounding = dtype == ACCEL_FLOAT16 ? 0x1p-11 : dtype == ACCEL_BFLOAT16 ? 0x1p-8 : 0;
    return rounding + computing * (op->traits & CANCELS ? 30 : 1);
}

/* Visits the elements in a scattered order, so that a large result gets a fair sample. */
static void check_result(const struct op_case *op, const struct trial *trial, accel_tensor *result,
                         int seed)
{
    enum { MOST_READS = 12000, PRIME = 1000003 };
    if (!result || accel_tensor_dtype(result) != trial->result_dtype ||
        !has_shape(result, trial->result.ndim, trial->result.lengths))
        ck_abort_msg("%s, seed %d: wrong dtype or shape (%s)", op->name, seed, accel_last_error());
    const double tolerance =
        is_real_dtype(trial->result_dtype) ? tolerance_for(op, trial->result_dtype) : 0;
    const int64_t count = count_of(&trial->result);
    struct trial fetched = *trial;
    for (int i = 0; i < MAX_INPUTS; i++)
        fetched.inputs[i] = on_host(trial->inputs[i]);
    result = on_host(result);
    reads = 0;
    for (int64_t n = 0; n < count && reads < MOST_READS; n++) {
        const int64_t flat = count - 1 - n * PRIME % count;
        const struct shape index = index_of(&trial->result, flat);
        const double actual = at(result, &index), expected = op->expect(&fetched, &index);
        if (!is_close(actual, expected, tolerance))
            ck_abort_msg("%s of %s, seed %d, element %" PRId64 ": %.12g, not %.12g", op->name,
                         accel_dtype_name(trial->dtype), seed, flat, actual, expected);
    }
}

static accel_dtype dtype_for(const struct op_case *op, int seed)
{
    return number_dtype(seed % (op->traits & INTEGRAL ? NUMBER_DTYPES : REAL_DTYPES));
}

START_TEST(results_match_the_reference)
{
    const int trials = SCALED(IS_SANITIZED ? 60 : 240, 30);
    use_instruction_set(_i);
    for (const struct op_case *op = op_cases; op < op_cases + OP_CASES; op++) {
        for (int seed = _i * trials; seed < (_i + 1) * trials; seed++) {
            accel_scope *scope = accel_scope_begin();
            struct trial trial = draw_trial(op, dtype_for(op, seed), MEDIUM, false, seed);
            check_result(op, &trial, op->call(&trial), seed);
            assert_ok(accel_scope_end(scope));
        }
    }
}
END_TEST

static bool have_same_bytes(accel_tensor *a, accel_tensor *b)
{
    const size_t bytes = (size_t)accel_tensor_elements(a) * accel_dtype_size(accel_tensor_dtype(a));
    return memcmp(accel_tensor_data(accel_tensor_copy(a, cpu)),
                  accel_tensor_data(accel_tensor_copy(b, cpu)), bytes) == 0;
}

START_TEST(large_results_match_it_too_and_do_not_depend_on_the_threads)
{
    const int trials = SCALED(IS_SANITIZED ? 1 : 6, 1);
    use_instruction_set(_i);
    for (int row = 0; row < OP_CASES; row++) {
        const struct op_case *op = &op_cases[row];
        /* Ops that share a kernel get different layouts. */
        const int first = (row * INSTRUCTION_SETS + _i) * trials;
        for (int seed = first; seed < first + trials; seed++) {
            accel_scope *scope = accel_scope_begin();
            struct trial trial = draw_trial(op, dtype_for(op, seed), LARGE, false, seed);
            assert_ok(accel_device_set_threads(cpu, 3));
            accel_tensor *shared = op->call(&trial);
            check_result(op, &trial, shared, seed);
            assert_ok(accel_device_set_threads(cpu, 1));
            ck_assert_msg(have_same_bytes(shared, op->call(&trial)), "%s, seed %d", op->name, seed);
            assert_ok(accel_scope_end(scope));
        }
    }
}
END_TEST

/* Far from zero, where a careless formula overflows or loses the tail. */
START_TEST(functions_of_one_real_hold_over_a_wide_range)
{
    use_instruction_set(_i);
    for (const struct op_case *op = op_cases; op < op_cases + OP_CASES; op++) {
        for (int n = 0; n < 2 && op->draw == draw_unary; n++) {
            const accel_dtype dtype = number_dtype(n);
            accel_tensor *near = accel_arange(test_device(), dtype, -110, 88, 0.37);
            accel_tensor *far =
                accel_cast(REALS(-1e30, -1e10, -800, 1e-30, 800, 1e10, 1e30), dtype);
            struct trial trial = {.dtype = dtype,
                                  .inputs = {accel_concat(2, (accel_tensor *[]){near, far}, 0)},
                                  .result_dtype = dtype};
            trial.result = shape_of(trial.inputs[0]);
            check_result(op, &trial, op->call(&trial), 0);
        }
    }
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("ops");
    TCase *tests = test_case_scoped(suite, "ops");
    tcase_add_loop_test(tests, results_match_the_reference, 0, instruction_sets());
    tcase_add_loop_test(tests, functions_of_one_real_hold_over_a_wide_range, 0, instruction_sets());
    TCase *large = test_case_scoped(suite, "large");
    tcase_set_tags(large, "heavy");
    tcase_add_loop_test(large, large_results_match_it_too_and_do_not_depend_on_the_threads, 0,
                        instruction_sets());
    return suite;
}
