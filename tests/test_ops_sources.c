/* The ops that have no input. */
#include "tests/op_support.h"

START_TEST(fill_converts_its_value)
{
    assert_elements(accel_fill(test_device(), ACCEL_INT8, SHAPE(3), 1000), int8_t, 127, 127, 127);
    assert_elements(accel_fill(test_device(), ACCEL_FLOAT16, SHAPE(2, 1), -1.5), uint16_t, 0xbe00,
                    0xbe00);
    assert_elements(accel_fill(test_device(), ACCEL_FLOAT8_E4M3FN, 0, NULL, 1), uint8_t, 0x38);
    ck_assert(has_shape(accel_fill(test_device(), ACCEL_BOOL, SHAPE(2, 0), 1), SHAPE(2, 0)));
    assert_ok(accel_device_set_threads(cpu, 3));
    accel_tensor *many = accel_fill(test_device(), ACCEL_INT32, SHAPE(300001), 2);
    ck_assert_double_eq(value(accel_sum(many, ACCEL_ALL_AXES, NULL, false)), 600002);
}
END_TEST

START_TEST(arange_counts_up_to_its_stop)
{
    assert_elements(accel_arange(test_device(), ACCEL_INT64, 2, 5, 1), int64_t, 2, 3, 4);
    assert_elements(accel_arange(test_device(), ACCEL_INT32, 5, -2, -3), int32_t, 5, 2, -1);
    assert_elements(accel_arange(test_device(), ACCEL_FLOAT32, 0, 0.8, 0.25), float, 0, 0.25F, 0.5F,
                    0.75F);
    assert_elements(accel_arange(test_device(), ACCEL_FLOAT64, 0, 1e-300, 1e300), double, 0);
    ck_assert(has_shape(accel_arange(test_device(), ACCEL_FLOAT32, 3, 3, 1), SHAPE(0)));
    ck_assert(has_shape(accel_arange(test_device(), ACCEL_FLOAT32, 0, 3, -1), SHAPE(0)));
    assert_ok(accel_device_set_threads(cpu, 3));
    const int32_t *many = host_data(accel_arange(test_device(), ACCEL_INT32, 7, 100000, 3));
    for (int i = 0; 7 + 3 * i < 100000; i++)
        require(many[i] == 7 + 3 * i);
}
END_TEST

static double mean_of(accel_tensor *x)
{
    return value(accel_mean(accel_cast(x, ACCEL_FLOAT64), ACCEL_ALL_AXES, NULL, false));
}

static double share_equal(accel_tensor *a, accel_tensor *b)
{
    return mean_of(accel_equal(a, b));
}

START_TEST(random_numbers_follow_their_distribution)
{
    const accel_dtype dtype = number_dtype(_i);
    accel_tensor *u = accel_cast(accel_random_uniform(test_device(), dtype, SHAPE(100001), 2, 5, 7),
                                 ACCEL_FLOAT64);
    ck_assert_double_eq_tol(mean_of(u), 3.5, 0.02);
    ck_assert_double_eq_tol(mean_of(accel_mul(u, u)), 13, 0.1);

    accel_tensor *n = accel_random_normal(test_device(), dtype, SHAPE(100001), -1, 2, 7);
    accel_tensor *centred = accel_add(accel_cast(n, ACCEL_FLOAT64), real(1));
    ck_assert_double_eq_tol(mean_of(n), -1, 0.03);
    ck_assert_double_eq_tol(mean_of(accel_pow(centred, real(2))), 4, 0.1);
    ck_assert_double_eq_tol(mean_of(accel_pow(centred, real(4))), 48, 2.5);
}
END_TEST

START_TEST(random_numbers_depend_on_the_seed_alone)
{
    accel_tensor *(*const make)(const accel_device *, accel_dtype, int, const int64_t *, double,
                                double, uint64_t) = _i ? accel_random_normal : accel_random_uniform;
    assert_ok(accel_device_set_threads(cpu, 1));
    accel_tensor *x = make(test_device(), ACCEL_FLOAT32, SHAPE(30001), 2, 5, 7);
    assert_ok(accel_device_set_threads(cpu, 3));
    ck_assert_double_eq(share_equal(x, make(test_device(), ACCEL_FLOAT32, SHAPE(30001), 2, 5, 7)),
                        1);
    ck_assert_double_lt(share_equal(x, make(test_device(), ACCEL_FLOAT32, SHAPE(30001), 2, 5, 8)),
                        0.001);
}
END_TEST

/* Each range holds one value of the dtype, so half of all draws would round up out of it. */
START_TEST(uniform_values_never_reach_the_upper_bound)
{
    static const double gaps[] = {0x1p-23, 0x1p-52, 0x1p-10, 0x1p-7};
    static const double tiniest[] = {0x1p-149, 0x1p-1074, 0x1p-24, 0x1p-133};
    const double ranges[][2] = {{1, 1 + gaps[_i]}, {-1 - gaps[_i], -1}, {-tiniest[_i], 0}};
    for (int i = 0; i < 3; i++) {
        accel_tensor *u = accel_random_uniform(test_device(), number_dtype(_i), SHAPE(999),
                                               ranges[i][0], ranges[i][1], 1);
        ck_assert_double_eq(
            share_equal(u, accel_scalar(test_device(), number_dtype(_i), ranges[i][0])), 1);
    }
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
    ck_assert(has_shape(accel_random_permutation(test_device(), 0, 1), SHAPE(0)));
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("sources");
    TCase *tests = test_case_scoped(suite, "sources");
    tcase_add_test(tests, fill_converts_its_value);
    tcase_add_test(tests, arange_counts_up_to_its_stop);
    tcase_add_loop_test(tests, random_numbers_follow_their_distribution, 0, REAL_DTYPES);
    tcase_add_loop_test(tests, random_numbers_depend_on_the_seed_alone, 0, 2);
    tcase_add_loop_test(tests, uniform_values_never_reach_the_upper_bound, 0, REAL_DTYPES);
    tcase_add_test(tests, permutations_are_equally_likely);
    return suite;
}
