/* The edges of ops that random trials do not reach. */
#include "tests/op_support.h"

START_TEST(integers_wrap)
{
    accel_tensor *edge = VECTOR(ACCEL_INT32, int32_t, INT32_MAX, INT32_MIN);
    assert_elements(accel_add(edge, edge), int32_t, -2, 0);
    assert_elements(accel_mul(edge, edge), int32_t, 1, 0);
    assert_elements(accel_neg(edge), int32_t, -INT32_MAX, INT32_MIN);
    assert_elements(accel_abs(edge), int32_t, INT32_MAX, INT32_MIN);
    assert_elements(accel_pow(INTEGERS(2, -1, 3), INTEGERS(63, INT64_MIN + 1, INT64_MIN)), int64_t,
                    INT64_MIN, -1, 0);
    assert_elements(accel_sum(INTEGERS(INT64_MAX, 1), ACCEL_ALL_AXES, NULL, false), int64_t,
                    INT64_MIN);
}
END_TEST

START_TEST(extremes_of_int64_are_exact)
{
    accel_tensor *x = INTEGERS(INT64_MAX - 1, INT64_MAX, INT64_MIN + 1, INT64_MIN);
    assert_elements(accel_max(x, ACCEL_ALL_AXES, NULL, false), int64_t, INT64_MAX);
    assert_elements(accel_argmax(x, ACCEL_ALL_AXES, NULL, false), int64_t, 1);
    assert_elements(accel_argmin(x, ACCEL_ALL_AXES, NULL, false), int64_t, 3);
    assert_elements(accel_argmax(INTEGERS(INT64_MIN, INT64_MIN), 1, (int[]){0}, false), int64_t, 0);
}
END_TEST

START_TEST(powers_follow_the_c_library)
{
    use_instruction_set(_i);
    accel_tensor *x = REALS(-INFINITY, -3, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, 3, 4, INFINITY, NAN);
    for (int n = 0; n < 2; n++) {
        accel_tensor *row = accel_cast(x, number_dtype(n));
        accel_tensor *powers = on_host(accel_pow(accel_reshape(row, SHAPE(-1, 1)), row));
        for (int i = 0; i < 14 * 14; i++) {
            const double actual = flat_at(powers, i),
                         expected = pow(flat_at(x, i / 14), flat_at(x, i % 14));
            ck_assert(is_close(actual, expected, 1e-6));
            ck_assert(isnan(expected) || !signbit(actual) == !signbit(expected));
        }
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
    set_first(x, int64_t, 9);
    assert_elements(turned, int64_t, 0, 3, 1, 4, 2, 5);
}
END_TEST

START_TEST(reshape_copies_only_if_no_strides_will_do)
{
    accel_tensor *x =
        accel_reshape(accel_arange(test_device(), ACCEL_INT64, 0, 12, 1), SHAPE(2, 6));
    accel_tensor *left = accel_slice(x, 1, 0, 4, 1), *even = accel_slice(x, 1, 0, 6, 2);
    ck_assert_ptr_eq(accel_tensor_data(accel_reshape(left, SHAPE(1, 2, 2, 1, 2))),
                     accel_tensor_data(x));
    ck_assert_ptr_eq(accel_tensor_data(accel_reshape(even, SHAPE(3, 2))), accel_tensor_data(x));
    ck_assert_ptr_ne(accel_tensor_data(accel_reshape(left, SHAPE(4, 2))), accel_tensor_data(x));
    assert_elements(accel_reshape(left, SHAPE(2, 2, 2)), int64_t, 0, 1, 2, 3, 6, 7, 8, 9);
    assert_elements(accel_reshape(even, SHAPE(3, 2)), int64_t, 0, 2, 4, 6, 8, 10);
}
END_TEST

/* Whether the elements are those of `x` at these positions. */
static bool picks(accel_tensor *result, accel_tensor *x, int count, const int *positions)
{
    const size_t size = accel_dtype_size(accel_tensor_dtype(x));
    const char *actual = host_data(result), *source = host_data(x);
    bool same = accel_tensor_elements(result) == count;
    for (int i = 0; same && i < count; i++)
        same = memcmp(actual + i * size, source + positions[i] * size, size) == 0;
    return same;
}

START_TEST(rearranging_takes_any_element_size)
{
    static const accel_dtype dtypes[] = {ACCEL_FLOAT8_E5M2, ACCEL_INT16, ACCEL_UINT32,
                                         ACCEL_COMPLEX64, ACCEL_COMPLEX128};
    const void *bytes = host_data(accel_arange(test_device(), ACCEL_UINT8, 0, 64, 1));
    accel_tensor *condition = VECTOR(ACCEL_BOOL, uint8_t, 0, 7, 1, 0);
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        accel_tensor *x = accel_tensor_from_data(test_device(), dtypes[i], SHAPE(4), bytes);
        accel_tensor *reversed = accel_slice(x, 0, -1, INT64_MIN, -1),
                     *last = accel_slice(x, 0, 3, 4, 1);
        accel_tensor *turned = accel_transpose(accel_reshape(x, SHAPE(2, 2)), 2, (int[]){1, 0});
        ck_assert(picks(accel_gather(reversed, INTEGERS(2, 2, 0), 0), x, 3, (int[]){1, 1, 3}));
        ck_assert(picks(accel_reshape(turned, SHAPE(4)), x, 4, (int[]){0, 2, 1, 3}));
        ck_assert(picks(accel_where(condition, reversed, last), x, 4, (int[]){3, 2, 1, 3}));
        ck_assert(picks(accel_concat(2, (accel_tensor *[]){last, reversed}, 0), x, 5,
                        (int[]){3, 3, 2, 1, 0}));
    }
}
END_TEST

START_TEST(large_inputs_lose_no_precision)
{
    accel_tensor *logits = VECTOR(ACCEL_FLOAT32, float, 1e30F, 1e30F, -1e30F);
    ck_assert_double_eq_tol(flat_at(accel_softmax(logits, 0), 0), 0.5, 1e-6);
    ck_assert_double_eq_tol(flat_at(accel_log_softmax(logits, 0), 1), -M_LN2, 1e-6);
    ck_assert_double_eq_tol(value(accel_cross_entropy(logits, number(test_device(), 0))), M_LN2,
                            1e-6);

    accel_tensor *ones =
        accel_broadcast(accel_scalar(test_device(), ACCEL_FLOAT32, 1), SHAPE(1 << 25));
    ck_assert_double_eq(value(accel_sum(ones, ACCEL_ALL_AXES, NULL, false)), 1 << 25);

    accel_tensor *offset = VECTOR(ACCEL_FLOAT32, float, 1e6F - 1, 1e6F + 1);
    assert_elements(accel_layer_norm(offset, NULL, NULL, 0), float, -1, 1);
    ck_assert_double_eq_tol(flat_at(accel_rms_norm(logits, NULL, 0), 2), -1, 1e-6);
}
END_TEST

/* In their own precision, these totals would stop at 2048 and 256. */
START_TEST(half_precision_accumulates_in_more)
{
    const accel_dtype dtype = _i ? ACCEL_BFLOAT16 : ACCEL_FLOAT16;
    accel_tensor *ones = accel_fill(test_device(), dtype, SHAPE(4096), 1);
    accel_tensor *places = accel_tensor_zeros(test_device(), ACCEL_INT32, SHAPE(4096));
    ck_assert_double_eq(value(accel_sum(ones, ACCEL_ALL_AXES, NULL, false)), 4096);
    ck_assert_double_eq(value(accel_matmul(ones, ones)), 4096);
    ck_assert_double_eq(flat_at(accel_softmax(ones, 0), 0), 1.0 / 4096);
    ck_assert_double_eq(
        value(accel_scatter_add(accel_fill(test_device(), dtype, SHAPE(1), 0), places, ones, 0)),
        4096);
    accel_tensor *large = accel_fill(test_device(), dtype, SHAPE(4096), 32768);
    ck_assert_double_eq(value(accel_mean(large, ACCEL_ALL_AXES, NULL, false)), 32768);
    ck_assert_double_eq(flat_at(accel_rms_norm(large, NULL, 0), 0), 1);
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
    use_instruction_set(_i);
    accel_tensor *x =
        accel_random_uniform(test_device(), ACCEL_FLOAT32, SHAPE(5000, 3, 19), 0.1, 0.1001, 1);
    accel_tensor *layouts[] = {x, accel_slice(x, 2, 0, 2, 1), accel_slice(x, 2, -1, 0, -2)};
    for (int i = 0; i < 3; i++) {
        check_float32_means(layouts[i], 1, (int[]){0});
        check_float32_means(layouts[i], 2, (int[]){0, 1});
        check_float32_means(layouts[i], 2, (int[]){0, 2});
        check_float32_means(layouts[i], ACCEL_ALL_AXES, NULL);
        check_float32_means(accel_transpose(layouts[i], 3, (int[]){2, 0, 1}), 1, (int[]){1});
    }

    /* In float32, adding 1 to 2^24 changes nothing. */
    accel_tensor *ones = accel_fill(test_device(), ACCEL_FLOAT32, SHAPE(1000, 2), 1);
    set_first(ones, float, (1 << 24) - 1);
    accel_tensor *sums = accel_sum(ones, 1, (int[]){0}, false);
    ck_assert_double_eq(flat_at(sums, 0), (1 << 24) + 998);
    ck_assert_double_eq(flat_at(sums, 1), 1000);
}
END_TEST

START_TEST(softmax_is_the_same_along_any_axis)
{
    const accel_dtype dtype = (accel_dtype[]){ACCEL_FLOAT32, ACCEL_FLOAT64, ACCEL_FLOAT16}[_i];
    const int swap[] = {0, 2, 1};
    accel_tensor *x = accel_random_normal(test_device(), dtype, SHAPE(3, 50, 141), 0, 3, 1);
    accel_tensor *layouts[] = {x, accel_slice(x, 2, INT64_MAX, INT64_MIN, -2),
                               accel_transpose(x, 3, swap),
                               accel_broadcast(accel_slice(x, 2, 0, 1, 1), SHAPE(3, 50, 33))};
    assert_ok(accel_device_set_threads(cpu, 3));
    for (size_t i = 0; i < sizeof layouts / sizeof(accel_tensor *); i++) {
        accel_tensor *input = layouts[i], *gradients[2];
        accel_tensor *seed = accel_abs(input);
        accel_tape *tape = accel_tape_begin(context, ACCEL_TAPE_PERSISTENT);
        assert_ok(accel_tape_watch(tape, input));
        accel_tensor *along_last = accel_softmax(accel_transpose(input, 3, swap), 2);
        accel_tensor *results[] = {accel_softmax(input, 1), accel_transpose(along_last, 3, swap)};
        assert_ok(accel_tape_end(tape));
        for (int n = 0; n < 2; n++)
            assert_ok(
                accel_tape_gradients(tape, 1, &results[n], &seed, 1, &input, 0, &gradients[n]));
        accel_tape_free(tape);
        accel_tensor *errors[] = {accel_sub(results[0], results[1]),
                                  accel_sub(gradients[0], gradients[1])};
        for (int n = 0; n < 2; n++)
            ck_assert_double_eq(value(accel_max(accel_abs(errors[n]), ACCEL_ALL_AXES, NULL, false)),
                                0);
    }
}
END_TEST

START_TEST(the_highest_rank_works)
{
    const int64_t shape[ACCEL_MAX_RANK] = {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2};
    const int reversed[ACCEL_MAX_RANK] = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
    accel_tensor *x = accel_fill(test_device(), ACCEL_FLOAT32, ACCEL_MAX_RANK, shape, 3);
    accel_tensor *y = accel_matmul(accel_add(x, accel_transpose(x, ACCEL_MAX_RANK, reversed)), x);
    ck_assert_double_eq(value(accel_mean(y, ACCEL_MAX_RANK, reversed, true)), 36);
    assert_null(accel_gather(x, accel_tensor_zeros(test_device(), ACCEL_INT32, SHAPE(1, 1)), 0),
                ACCEL_INVALID_ARGUMENT, "rank above 16");
}
END_TEST

START_TEST(results_live_on_the_device_of_the_first_input)
{
    accel_context *other = accel_context_open(NULL, NULL);
    const accel_device *far = device_in(other);
    accel_tensor *there = accel_scalar(far, ACCEL_FLOAT64, 2);
    ck_assert_ptr_eq(accel_tensor_device(accel_add(there, real(1))), far);
    ck_assert_ptr_eq(accel_tensor_device(accel_add(real(1), there)), test_device());
    accel_context_close(other);
    ck_assert_double_eq(value(accel_mul(there, there)), 4);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("edges");
    TCase *tests = test_case_scoped(suite, "edges");
    tcase_add_test(tests, integers_wrap);
    tcase_add_test(tests, extremes_of_int64_are_exact);
    tcase_add_loop_test(tests, powers_follow_the_c_library, 0, instruction_sets());
    tcase_add_test(tests, slices_clamp_as_in_python);
    tcase_add_test(tests, views_share_storage_and_stay_values);
    tcase_add_test(tests, reshape_copies_only_if_no_strides_will_do);
    tcase_add_test(tests, rearranging_takes_any_element_size);
    tcase_add_test(tests, large_inputs_lose_no_precision);
    tcase_add_loop_test(tests, half_precision_accumulates_in_more, 0, 2);
    tcase_add_loop_test(tests, long_float32_sums_are_accurate_along_any_axis, 0,
                        instruction_sets());
    tcase_add_loop_test(tests, softmax_is_the_same_along_any_axis, 0, 3);
    tcase_add_test(tests, the_highest_rank_works);
    tcase_add_test(tests, results_live_on_the_device_of_the_first_input);
    return suite;
}
