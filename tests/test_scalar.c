/* The cache of scalar constants, which must never show in a value or outstay its context. */
#include <pthread.h>

#include "tests/values.h"

static accel_tensor *constant(double x)
{
    return accel_scalar(test_device(), ACCEL_FLOAT64, x);
}

START_TEST(constants_differ_by_dtype_and_by_every_bit)
{
    ck_assert(!signbit(value(constant(0.0))) && signbit(value(constant(-0.0))));
    ck_assert(isnan(value(constant(NAN))));
    ck_assert_double_eq(value(constant(2.5)), 2.5);
    ck_assert_double_eq(value(accel_scalar(test_device(), ACCEL_INT32, 2.5)), 2);
    ck_assert_int_eq(accel_tensor_dtype(accel_scalar(test_device(), ACCEL_FLOAT32, 2.5)),
                     ACCEL_FLOAT32);
    assert_null(accel_scalar(test_device(), ACCEL_VARIANT, 1), ACCEL_INVALID_ARGUMENT, "variant");
}
END_TEST

START_TEST(writing_a_constant_changes_no_other)
{
    accel_tensor *written = constant(1);
    set_first(written, double, 2);
    accel_variable *counter = accel_variable_open(context, NULL);
    accel_tensor *initial = constant(1);
    assert_ok(accel_variable_assign(counter, initial));
    accel_tensor_release(initial);
    assert_ok(accel_variable_assign_add(counter, written));
    ck_assert_double_eq(value(accel_variable_read(counter, NULL)), 3);
    ck_assert_double_eq(value(constant(1)), 1);
    accel_variable_close(counter);
}
END_TEST

START_TEST(the_cache_is_small_and_ends_with_its_context)
{
    accel_context *other = accel_context_open(TEST_DOMAIN, NULL);
    const accel_device *device = device_in(other);
    for (int i = 0; i < 1000; i++)
        accel_tensor_release(accel_scalar(device, ACCEL_FLOAT32, i));
    ck_assert_uint_gt(stats_of(context).tensors, 0);
    ck_assert_uint_le(stats_of(context).tensors, 32);

    accel_tensor *survivor = accel_scalar(device, ACCEL_FLOAT32, 999);
    accel_context_close(other);
    accel_tensor_release(accel_scalar(device, ACCEL_FLOAT32, 5));
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    ck_assert_double_eq(value(survivor), 999);
    accel_tensor_release(survivor);
    assert_eventually(stats_of(context).members == 1);
}
END_TEST

static void *make_constants(void *seed)
{
    for (int i = 0; i < SCALED(20000, 300); i++) {
        double wanted = (double)random_below(seed, 64);
        accel_tensor *scalar = constant(wanted);
        require(value(scalar) == wanted);
        if (i % 3 == 0)
            set_first(scalar, double, -1);
        accel_tensor_release(scalar);
    }
    return NULL;
}

START_TEST(threads_share_the_cache_while_it_is_emptied)
{
    uint64_t seeds[] = {1, 2, 3};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, make_constants, &seeds[i]), 0);
    for (int i = 0; i < 20; i++)
        ck_assert_uint_le(stats_of(context).members, 1);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
}
END_TEST

static void idle(void *unused)
{
    (void)unused;
    sleep_ms(60000);
}

START_TEST(a_forked_child_holds_no_cached_constant)
{
    accel_tensor_release(constant(1));
    pid_t child = child_start(idle, NULL);
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    child_kill(child);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("scalar");
    TCase *tests = test_case_scoped(suite, "scalar");
    tcase_add_test(tests, constants_differ_by_dtype_and_by_every_bit);
    tcase_add_test(tests, writing_a_constant_changes_no_other);
    tcase_add_test(tests, the_cache_is_small_and_ends_with_its_context);
    tcase_add_test(tests, threads_share_the_cache_while_it_is_emptied);
    tcase_add_test(tests, a_forked_child_holds_no_cached_constant);
    return suite;
}
