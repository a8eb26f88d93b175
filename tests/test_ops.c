/* Every op against its reference, and then the edges that random trials do not reach. */
#include <stdlib.h>

#include "tests/op_cases.h"

static void check_result(const struct op_case *op, const struct trial *trial, int seed)
{
    double tolerance = trial->result_dtype == ACCEL_FLOAT32 ? 1e-4 : 1e-11;
    accel_tensor *result = op->call(trial);
    if (!result || accel_tensor_dtype(result) != trial->result_dtype ||
        !has_shape(result, trial->result.ndim, trial->result.lengths))
        ck_abort_msg("%s, seed %d: wrong dtype or shape (%s)", op->name, seed, accel_last_error());
    for (int64_t i = 0; i < count_of(&trial->result); i++) {
        struct shape index = index_of(&trial->result, i);
        double actual = at(result, &index), expected = op->expect(trial, &index);
        if (!is_close(actual, expected, tolerance))
            ck_abort_msg("%s of %s, seed %d, element %" PRId64 ": %.12g, not %.12g", op->name,
                         accel_dtype_name(trial->dtype), seed, i, actual, expected);
    }
}

static void check_op(const struct op_case *op, int trials)
{
    static const accel_dtype dtypes[] = {ACCEL_FLOAT32, ACCEL_FLOAT64, ACCEL_INT32, ACCEL_INT64};
    for (int seed = 0; seed < trials; seed++) {
        accel_scope *scope = accel_scope_begin();
        accel_dtype dtype = dtypes[seed % (op->traits & TAKES_INTEGERS ? 4 : 2)];
        struct trial trial = draw_trial(op, dtype, false, seed);
        check_result(op, &trial, seed);
        assert_ok(accel_scope_end(scope));
    }
}

static const struct op_case *case_named(const char *name)
{
    for (int i = 0; i < OP_CASES; i++)
        if (strcmp(op_cases[i].name, name) == 0)
            return &op_cases[i];
    abort();
}

/* Sizes either side of a tile, a panel and a block, each with dense, transposed and other layouts.
 */
static void check_large_products(void)
{
    static const int64_t sizes[][3] = {{1, 300, 130}, {130, 300, 1}, {200, 1, 200}, {5, 257, 33},
                                       {7, 513, 17},  {247, 9, 31},  {36, 32, 64}};
    for (int seed = 0; seed < 7 * 12; seed++) {
        const int64_t *size = sizes[seed % 7];
        struct trial trial = {.random = seed, .smooth = true, .result = {2, {size[0], size[2]}}};
        trial.dtype = trial.result_dtype = seed % 4 ? ACCEL_FLOAT32 : ACCEL_FLOAT64;
        add_numbers(&trial, (struct shape){2, {size[0], size[1]}});
        add_numbers(&trial, (struct shape){2, {size[1], size[2]}});
        check_result(case_named("matmul"), &trial, seed);
    }
}

START_TEST(results_match_the_reference)
{
    check_op(&op_cases[_i], 400);
}
END_TEST

START_TEST(large_products_match_the_reference)
{
    unsetenv("ACCEL_MATMUL");
    check_large_products();
}
END_TEST

/* Each is a limit, so a processor without it repeats the one before. */
static const char *const instruction_sets[] = {"baseline", "avx2", "avx512"};

START_TEST(every_instruction_set_matches_without_a_matrix_library)
{
    setenv("ACCEL_ISA", instruction_sets[_i], 1);
    setenv("ACCEL_MATMUL", "builtin", 1);
    for (int i = 0; i < OP_CASES; i++)
        check_op(&op_cases[i], 100);
    check_large_products();
}
END_TEST

#define assert_elements(tensor, type, ...)                                                         \
    do {                                                                                           \
        const type expected_[] = {__VA_ARGS__};                                                    \
        accel_tensor *dense_ = accel_tensor_copy(tensor, NULL);                                    \
        ck_assert_msg(dense_, "%s", accel_last_error());                                           \
        ck_assert_int_eq(accel_tensor_elements(dense_), sizeof expected_ / sizeof(type));          \
        ck_assert_mem_eq(accel_tensor_data(dense_), expected_, sizeof expected_);                  \
    } while (0)

START_TEST(integers_wrap)
{
    accel_tensor *edge = VECTOR(ACCEL_INT32, int32_t, INT32_MAX, INT32_MIN);
    assert_elements(accel_add(edge, edge), int32_t, -2, 0);
    assert_elements(accel_mul(edge, edge), int32_t, 1, 0);
    assert_elements(accel_neg(edge), int32_t, -INT32_MAX, INT32_MIN);
    assert_elements(accel_sum(INTEGERS(INT64_MAX, 1), ACCEL_ALL_AXES, NULL, false), int64_t,
                    INT64_MIN);
}
END_TEST

START_TEST(casts_saturate_from_reals_and_wrap_from_integers)
{
    accel_tensor *x = REALS(-1e30, -1.9, 0, 2.9, 1e30, NAN);
    assert_elements(accel_cast(x, ACCEL_INT8), int8_t, -128, -1, 0, 2, 127, 0);
    assert_elements(accel_cast(x, ACCEL_UINT16), uint16_t, 0, 0, 0, 2, 65535, 0);
    assert_elements(accel_cast(x, ACCEL_INT64), int64_t, INT64_MIN, -1, 0, 2, INT64_MAX, 0);
    assert_elements(accel_cast(x, ACCEL_UINT64), uint64_t, 0, 0, 0, 2, UINT64_MAX, 0);
    assert_elements(accel_cast(x, ACCEL_BOOL), uint8_t, 1, 1, 0, 1, 1, 1);

    accel_tensor *n = INTEGERS(-1, 256, INT64_MAX);
    assert_elements(accel_cast(n, ACCEL_UINT8), uint8_t, 255, 0, 255);
    assert_elements(accel_cast(n, ACCEL_BOOL), uint8_t, 1, 1, 1);
    assert_elements(accel_cast(n, ACCEL_UINT64), uint64_t, UINT64_MAX, 256, INT64_MAX);
    assert_elements(accel_cast(accel_cast(n, ACCEL_UINT64), ACCEL_FLOAT64), double, 0x1p64, 256,
                    0x1p63);
}
END_TEST

START_TEST(small_values_survive_every_pair_of_casts)
{
    static const accel_dtype dtypes[] = {ACCEL_INT8,    ACCEL_INT16,  ACCEL_INT32,  ACCEL_INT64,
                                         ACCEL_UINT8,   ACCEL_UINT16, ACCEL_UINT32, ACCEL_UINT64,
                                         ACCEL_FLOAT32, ACCEL_FLOAT64};
    accel_tensor *x = accel_random_uniform(cpu, ACCEL_FLOAT64, SHAPE(1100), 0, 128, 1);
    for (int pair = 0; pair < 100; pair++) {
        accel_tensor *first = accel_cast(accel_cast(x, ACCEL_INT8), dtypes[pair / 10]);
        accel_tensor *reversed = accel_slice(first, 0, -1, INT64_MIN, -1);
        accel_tensor *back = accel_cast(accel_cast(reversed, dtypes[pair % 10]), ACCEL_FLOAT64);
        for (int i = 0; i < 1100; i++)
            require(flat_at(back, i) == floor(flat_at(x, 1099 - i)));
    }
}
END_TEST

START_TEST(slices_clamp_as_in_python)
{
    accel_tensor *x = INTEGERS(0, 1, 2, 3, 4);
    assert_elements(accel_slice(x, 0, -2, INT64_MAX, 1), int64_t, 3, 4);
    assert_elements(accel_slice(x, 0, INT64_MIN, -1, 2), int64_t, 0, 2);
    assert_elements(accel_slice(x, 0, INT64_MAX, INT64_MIN, -2), int64_t, 4, 2, 0);
    assert_elements(accel_slice(x, 0, 1, 9, INT64_MAX), int64_t, 1);
    assert_elements(accel_slice(x, 0, 3, -9, INT64_MIN), int64_t, 3);
    ck_assert(has_shape(accel_slice(x, 0, 4, 2, 1), SHAPE(0)));
    ck_assert(has_shape(accel_slice(x, 0, 7, 9, 1), SHAPE(0)));
    ck_assert(has_shape(accel_slice(accel_slice(x, 0, 0, 0, 1), 0, 9, -9, -1), SHAPE(0)));
}
END_TEST

START_TEST(views_share_storage_and_stay_values)
{
    accel_tensor *x = INTEGERS(0, 1, 2, 3, 4, 5);
    accel_tensor *matrix = accel_reshape(x, SHAPE(2, -1));
    accel_tensor *turned = accel_transpose(matrix, 2, (int[]){-1, 0});
    ck_assert(has_shape(matrix, SHAPE(2, 3)));
    ck_assert_ptr_eq(accel_tensor_data(turned), accel_tensor_data(x));
    ck_assert_ptr_eq(accel_tensor_data(accel_broadcast(x, SHAPE(9, 6))), accel_tensor_data(x));
    *(int64_t *)accel_tensor_mutable_data(x) = 9;
    assert_elements(turned, int64_t, 0, 3, 1, 4, 2, 5);
}
END_TEST

START_TEST(rearranging_takes_any_element_size)
{
    accel_tensor *halves = VECTOR(ACCEL_BFLOAT16, uint16_t, 10, 20, 30);
    assert_elements(accel_gather(halves, INTEGERS(2, 2, 0), 0), uint16_t, 30, 30, 10);
    accel_tensor *pairs =
        accel_tensor_from_data(cpu, ACCEL_COMPLEX128, SHAPE(2), (double[]){1, 2, 3, 4});
    assert_elements(accel_gather(accel_reshape(halves, SHAPE(1, 3)), INTEGERS(1), 1), uint16_t, 20);
    ck_assert_mem_eq(accel_tensor_data(accel_gather(pairs, INTEGERS(1, 0), 0)),
                     ((double[]){3, 4, 1, 2}), 4 * sizeof(double));
}
END_TEST

START_TEST(large_inputs_lose_no_precision)
{
    accel_tensor *logits = VECTOR(ACCEL_FLOAT32, float, 1e30F, 1e30F, -1e30F);
    ck_assert_double_eq_tol(flat_at(accel_softmax(logits, 0), 0), 0.5, 1e-6);
    ck_assert_double_eq_tol(flat_at(accel_log_softmax(logits, 0), 1), -M_LN2, 1e-6);
    ck_assert_double_eq_tol(value(accel_cross_entropy(logits, number(cpu, 0))), M_LN2, 1e-6);

    accel_tensor *ones = accel_broadcast(accel_scalar(cpu, ACCEL_FLOAT32, 1), SHAPE(1 << 25));
    ck_assert_double_eq(value(accel_sum(ones, ACCEL_ALL_AXES, NULL, false)), 1 << 25);
}
END_TEST

/* Every mean over the axes of this float32 tensor is that of its float64 copy, rounded. */
static void check_float32_means(accel_tensor *x, int axis_count, const int *axes)
{
    accel_tensor *means = accel_mean(x, axis_count, axes, false);
    accel_tensor *exact = accel_mean(accel_cast(x, ACCEL_FLOAT64), axis_count, axes, false);
    for (int64_t i = 0; i < accel_tensor_elements(exact); i++)
        ck_assert_double_eq_tol(flat_at(means, i), flat_at(exact, i), 2e-7 * flat_at(exact, i));
}

START_TEST(long_float32_sums_are_accurate_along_any_axis)
{
    setenv("ACCEL_ISA", instruction_sets[_i], 1);
    accel_tensor *x = accel_random_uniform(cpu, ACCEL_FLOAT32, SHAPE(5000, 3, 19), 0.1, 0.1001, 1);
    accel_tensor *layouts[] = {x, accel_slice(x, 2, 0, 2, 1), accel_slice(x, 2, -1, 0, -2)};
    for (int i = 0; i < 3; i++) {
        check_float32_means(layouts[i], 1, (int[]){0});
        check_float32_means(layouts[i], 2, (int[]){0, 1});
        check_float32_means(layouts[i], 2, (int[]){0, 2});
        check_float32_means(layouts[i], ACCEL_ALL_AXES, NULL);
        check_float32_means(accel_transpose(layouts[i], 3, (int[]){2, 0, 1}), 1, (int[]){1});
    }

    /* In float32, adding 1 to 2^24 changes nothing. */
    accel_tensor *ones = accel_fill(cpu, ACCEL_FLOAT32, SHAPE(1000, 2), 1);
    *(float *)accel_tensor_mutable_data(ones) = (1 << 24) - 1;
    accel_tensor *sums = accel_sum(ones, 1, (int[]){0}, false);
    ck_assert_double_eq(flat_at(sums, 0), (1 << 24) + 998);
    ck_assert_double_eq(flat_at(sums, 1), 1000);
}
END_TEST

START_TEST(the_highest_rank_works)
{
    const int64_t shape[ACCEL_MAX_RANK] = {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2};
    const int reversed[ACCEL_MAX_RANK] = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
    accel_tensor *x = accel_fill(cpu, ACCEL_FLOAT32, ACCEL_MAX_RANK, shape, 3);
    accel_tensor *y = accel_matmul(accel_add(x, accel_transpose(x, ACCEL_MAX_RANK, reversed)), x);
    ck_assert_double_eq(value(accel_mean(y, ACCEL_MAX_RANK, reversed, true)), 36);
    assert_null(accel_gather(x, accel_tensor_zeros(cpu, ACCEL_INT32, SHAPE(1, 1)), 0),
                ACCEL_INVALID_ARGUMENT, "rank above 16");
}
END_TEST

static double mean_of(accel_tensor *x)
{
    return value(accel_mean(accel_cast(x, ACCEL_FLOAT64), ACCEL_ALL_AXES, NULL, false));
}

START_TEST(random_numbers_follow_their_seed_and_distribution)
{
    accel_dtype dtype = _i ? ACCEL_FLOAT64 : ACCEL_FLOAT32;
    accel_tensor *u = accel_random_uniform(cpu, dtype, SHAPE(100001), 2, 5, 7);
    ck_assert_double_eq_tol(mean_of(u), 3.5, 0.02);
    ck_assert_double_eq_tol(mean_of(accel_mul(u, u)), 13, 0.1);
    ck_assert(mean_of(accel_equal(u, accel_random_uniform(cpu, dtype, SHAPE(100001), 2, 5, 7))) ==
              1);
    ck_assert(mean_of(accel_equal(u, accel_random_uniform(cpu, dtype, SHAPE(100001), 2, 5, 8))) <
              0.001);
    double next = _i ? nextafter(1, 2) : nextafterf(1, 2);
    ck_assert_double_eq(mean_of(accel_random_uniform(cpu, dtype, SHAPE(999), 1, next, 1)), 1);

    accel_tensor *n = accel_random_normal(cpu, dtype, SHAPE(100001), -1, 2, 7);
    accel_tensor *centred = accel_add(n, accel_scalar(cpu, dtype, 1));
    accel_tensor *squared = accel_mul(centred, centred);
    ck_assert_double_eq_tol(mean_of(n), -1, 0.03);
    ck_assert_double_eq_tol(mean_of(squared), 4, 0.1);
    ck_assert_double_eq_tol(mean_of(accel_mul(squared, squared)), 48, 2.5);
}
END_TEST

START_TEST(permutations_are_equally_likely)
{
    int seen[27] = {0};
    for (int seed = 0; seed < 6000; seed++) {
        const int64_t *order = accel_tensor_data(accel_random_permutation(cpu, 3, seed));
        require(order && (1 << order[0] | 1 << order[1] | 1 << order[2]) == 7);
        seen[order[0] * 9 + order[1] * 3 + order[2]]++;
    }
    for (int i = 0; i < 27; i++)
        ck_assert(seen[i] == 0 || abs(seen[i] - 1000) < 120);
    ck_assert(has_shape(accel_random_permutation(cpu, 0, 1), SHAPE(0)));
}
END_TEST

#define assert_invalid(call, words) assert_null(call, ACCEL_INVALID_ARGUMENT, words)

START_TEST(bad_shapes_are_named)
{
    accel_tensor *x = accel_fill(cpu, ACCEL_FLOAT64, SHAPE(2, 3), 1), *pair = REALS(1, 2);
    assert_invalid(accel_add(x, pair), "accel_add: shapes [2, 3] and [2] do not broadcast");
    assert_invalid(accel_matmul(x, x), "accel_matmul: shapes [2, 3] and [2, 3]");
    assert_invalid(accel_matmul(real(1), x), "shapes [] and [2, 3]");
    assert_invalid(
        accel_matmul(accel_broadcast(pair, SHAPE(4, 1, 2)), accel_broadcast(x, SHAPE(5, 2, 3))),
        "[4, 1, 2] and [5, 2, 3]");
    assert_invalid(accel_reshape(x, SHAPE(4, -1)), "[2, 3] cannot become [4, -1]");
    assert_invalid(accel_reshape(x, SHAPE(0, -1)), "cannot become");
    assert_invalid(accel_reshape(x, SHAPE(5)), "cannot become [5]");
    assert_invalid(accel_reshape(x, SHAPE(-1, -1)), "accel_reshape: ");
    assert_invalid(accel_reshape(x, 17, NULL), "accel_reshape: ");
    assert_invalid(accel_reshape(x, 2, NULL), "accel_reshape: ");
    assert_invalid(accel_broadcast(x, SHAPE(3)), "[2, 3] does not broadcast to [3]");
    assert_invalid(accel_broadcast(x, SHAPE(4, 3)), "does not broadcast to [4, 3]");
    assert_invalid(accel_broadcast(x, SHAPE(INT64_MAX, 2, 3)), "accel_broadcast: ");
    assert_invalid(accel_fill(cpu, ACCEL_INT32, SHAPE(-1), 0), "accel_fill: ");
    assert_invalid(accel_random_permutation(cpu, -1, 0), "accel_random_permutation: ");
    assert_invalid(accel_cross_entropy(x, INTEGERS(0, 0, 0)), "[2, 3] must have the labels' shape");
    assert_invalid(accel_cross_entropy(real(1), number(cpu, 0)), "axis of classes");
    assert_invalid(accel_scatter_add(x, INTEGERS(0), pair, 0), "shape [2], but the indices pick");
    assert_null(accel_neg(accel_broadcast(real(1), SHAPE((int64_t)1 << 50))),
                ACCEL_RESOURCE_EXHAUSTED, "accel_neg: ");
}
END_TEST

START_TEST(bad_axes_and_indices_are_named)
{
    accel_tensor *x = accel_fill(cpu, ACCEL_FLOAT64, SHAPE(2, 3), 1);
    assert_invalid(accel_softmax(x, 2), "accel_softmax: shape [2, 3] has no axis 2");
    assert_invalid(accel_slice(x, -3, 0, 1, 1), "no axis -3");
    assert_invalid(accel_slice(x, 0, 0, 1, 0), "the step is 0");
    assert_invalid(accel_sum(x, 2, (int[]){1, -1}, false), "axis 1 of shape [2, 3] is repeated");
    assert_invalid(accel_sum(x, 1, NULL, false), "NULL");
    assert_invalid(accel_mean(x, -2, NULL, false), "does not have -2 axes");
    assert_invalid(accel_transpose(x, 1, (int[]){0}), "does not fit shape [2, 3]");
    assert_invalid(accel_argmax(accel_slice(x, 1, 0, 0, 1), 1, (int[]){1}, false),
                   "[2, 0] is empty");
    assert_invalid(accel_gather(x, INTEGERS(0, 3), 1), "index 3 is out of range for axis 1");
    assert_invalid(accel_gather(accel_slice(x, 1, 0, 0, 1), INTEGERS(2), 0), "index 2");
    assert_invalid(accel_scatter_add(x, INTEGERS(0, -1), x, 0), "index -1");
    assert_invalid(accel_cross_entropy(x, INTEGERS(0, 3)), "accel_cross_entropy: index 3");
}
END_TEST

START_TEST(bad_dtypes_and_parameters_are_named)
{
    accel_tensor *x = REALS(1, 2), *n = INTEGERS(1, 2);
    accel_tensor *list = accel_variant_list(context, 1, &x);
    assert_invalid(accel_mul(x, n), "accel_mul: dtypes float64 and int64 differ");
    assert_invalid(accel_div(n, n), "int64 is not supported for the input; use one of float16, ");
    assert_invalid(accel_add(x, list), "float64 and variant differ");
    assert_invalid(accel_reshape(list, SHAPE(1)), "variant is not supported");
    assert_invalid(accel_relu(accel_tensor_zeros(cpu, ACCEL_UINT8, 0, NULL)), "uint8");
    assert_invalid(accel_cast(x, (accel_dtype)99), "unknown is not supported for the result");
    assert_invalid(accel_scalar(cpu, ACCEL_COMPLEX64, 1), "accel_scalar: dtype complex64");
    assert_invalid(accel_gather(x, x, 0), "not supported for the indices");
    assert_invalid(accel_cross_entropy(x, real(0)), "not supported for the labels");
    assert_invalid(accel_random_uniform(cpu, ACCEL_FLOAT32, 0, NULL, 1, 1, 0), "[1, 1) is empty");
    assert_invalid(accel_random_uniform(cpu, ACCEL_FLOAT32, 0, NULL, 0, 1e300, 0), "not finite");
    assert_invalid(accel_random_normal(cpu, ACCEL_FLOAT32, 0, NULL, 0, -1, 0), "deviation -1");
    ck_assert_uint_eq(accel_variant_count(accel_identity(list)), 1);
}
END_TEST

START_TEST(null_passes_through_and_the_first_error_stays)
{
    assert_invalid(accel_relu(NULL), "accel_relu: the first input is NULL");
    assert_invalid(accel_scalar(NULL, ACCEL_INT32, 0), "accel_scalar: device is NULL");

    accel_scope *scope = accel_scope_begin();
    accel_tensor *x = REALS(1, 2);
    assert_invalid(accel_mul(x, accel_relu(accel_add(x, REALS(1, 2, 3)))), "accel_add: shapes");
    assert_fails(accel_scope_end(scope), ACCEL_INVALID_ARGUMENT, "accel_add: shapes");
}
END_TEST

START_TEST(results_live_on_the_device_of_the_first_input)
{
    accel_context *other = accel_context_open(NULL, NULL);
    const accel_device *far = accel_device_current(other);
    accel_tensor *there = accel_scalar(far, ACCEL_FLOAT64, 2);
    ck_assert_ptr_eq(accel_tensor_device(accel_add(there, real(1))), far);
    ck_assert_ptr_eq(accel_tensor_device(accel_add(real(1), there)), cpu);
    accel_context_close(other);
    ck_assert_double_eq(value(accel_mul(there, there)), 4);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("ops");
    TCase *tests = test_case_scoped(suite, "ops");
    tcase_add_loop_test(tests, results_match_the_reference, 0, OP_CASES);
    tcase_add_loop_test(tests, every_instruction_set_matches_without_a_matrix_library, 0, 3);
    tcase_add_test(tests, large_products_match_the_reference);
    tcase_add_test(tests, integers_wrap);
    tcase_add_test(tests, casts_saturate_from_reals_and_wrap_from_integers);
    tcase_add_test(tests, small_values_survive_every_pair_of_casts);
    tcase_add_test(tests, slices_clamp_as_in_python);
    tcase_add_test(tests, views_share_storage_and_stay_values);
    tcase_add_test(tests, rearranging_takes_any_element_size);
    tcase_add_test(tests, large_inputs_lose_no_precision);
    tcase_add_loop_test(tests, long_float32_sums_are_accurate_along_any_axis, 0, 3);
    tcase_add_test(tests, the_highest_rank_works);
    tcase_add_loop_test(tests, random_numbers_follow_their_seed_and_distribution, 0, 2);
    tcase_add_test(tests, permutations_are_equally_likely);
    tcase_add_test(tests, bad_shapes_are_named);
    tcase_add_test(tests, bad_axes_and_indices_are_named);
    tcase_add_test(tests, bad_dtypes_and_parameters_are_named);
    tcase_add_test(tests, results_live_on_the_device_of_the_first_input);
    tcase_add_test(test_case(suite, "unscoped"), null_passes_through_and_the_first_error_stays);
    return suite;
}
