/* Device scopes within one process: nesting, finding devices, and where ops compute. */
#include <pthread.h>
#include <stdio.h>

#include "tests/values.h"

#define assert_scope_is(expected) ck_assert_str_eq(accel_device_scope_name(), expected)

static accel_device_scope *begin(const char *name)
{
    accel_device_scope *scope = accel_device_scope_begin(name, NULL);
    ck_assert_msg(scope, "%s", accel_last_error());
    return scope;
}

START_TEST(an_inner_scope_overrides_only_the_fields_that_it_names)
{
    assert_scope_is("");
    accel_device_scope *outer = begin("/job:a/task:1/device:GPU:2");
    accel_device_scope *middle = begin("/task:3/replica:4");
    assert_scope_is("/job:a/replica:4/task:3/device:GPU:2");
    accel_device_scope *inner = begin("/job:*/device:CPU");
    assert_scope_is("/job:a/replica:4/task:3/device:CPU:2");
    assert_ok(accel_device_scope_end(inner));
    inner = begin("CPU:0");
    assert_scope_is("/job:a/replica:4/task:3/device:CPU:0");
    assert_ok(accel_device_scope_end(inner));
    assert_ok(accel_device_scope_end(middle));
    assert_scope_is("/job:a/task:1/device:GPU:2");
    assert_ok(accel_device_scope_end(outer));
    assert_scope_is("");
}
END_TEST

START_TEST(scopes_may_end_in_any_order_or_be_set_aside)
{
    accel_device_scope *job = begin("/job:a"), *task = begin("/task:1"), *gpu = begin("/gpu:2");
    assert_ok(accel_device_scope_end(job));
    assert_scope_is("/task:1/device:GPU:2");

    accel_device_scope *suspended = accel_device_scope_suspend(), *other = begin("/replica:3");
    assert_scope_is("/replica:3");
    assert_fails(accel_device_scope_end(task), ACCEL_FAILED_PRECONDITION, "suspended");
    assert_ok(accel_device_scope_end(other));
    accel_device_scope_resume(suspended);

    assert_ok(accel_device_scope_end(task));
    assert_scope_is("/device:GPU:2");
    assert_ok(accel_device_scope_end(gpu));
    ck_assert_ptr_null(accel_device_scope_suspend());
}
END_TEST

/* It ends with a scope open, which the sanitizers' leak check would notice. */
static void *look_from_another_thread(void *outer)
{
    require(!*accel_device_scope_name() && accel_device_current(context));
    require(accel_device_scope_end(outer) == ACCEL_FAILED_PRECONDITION);
    require(accel_device_scope_begin("/task:9", NULL));
    require(!accel_tensor_new(accel_device_current(context), ACCEL_INT8, 0, NULL));
    require(!accel_fill(cpu, ACCEL_INT8, 0, NULL, 1));
    return NULL;
}

START_TEST(each_thread_has_its_own)
{
    pthread_t thread;
    accel_device_scope *scope = begin("/job:a");
    ck_assert_int_eq(pthread_create(&thread, NULL, look_from_another_thread, scope), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    assert_scope_is("/job:a");
    assert_ok(accel_device_scope_end(scope));
}
END_TEST

START_TEST(a_bad_scope_is_refused_and_a_missing_device_when_it_is_used)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    assert_null(accel_device_scope_begin("/task:x", NULL), bad, "malformed");
    assert_null(accel_device_scope_begin("/device:cpu:0", NULL), bad, "no device type \"cpu\"");
    accel_device_scope_options options = {.size = sizeof options, .timeout_ns = -2};
    assert_null(accel_device_scope_begin("", &options), bad, "timeout");
    assert_scope_is("");

    accel_device_scope *scope = begin("CPU:1024");
    assert_null(accel_device_current(context), ACCEL_NOT_FOUND, "no device \"CPU:1024\"");
    assert_null(accel_neg(accel_scalar(cpu, ACCEL_INT32, 1)), ACCEL_NOT_FOUND, "accel_neg: there");
    assert_ok(accel_device_scope_end(scope));
}
END_TEST

START_TEST(full_names_find_this_tasks_devices)
{
    char name[ACCEL_DEVICE_NAME_BYTES];
    const char *local = accel_device_name(test_device());
    snprintf(name, sizeof name, "%s/device:%s", accel_context_address_space(context), local);
    ck_assert_ptr_eq(accel_device_find(context, name), test_device());
    snprintf(name, sizeof name, "/%s", local);
    ck_assert_ptr_eq(accel_device_find(context, name), test_device());
    ck_assert_ptr_nonnull(accel_device_find(context, "/task:0"));
    ck_assert(!accel_device_is_gpu(accel_device_find(context, "/")));
    assert_null(accel_device_find(context, "/device:TPU:0"), ACCEL_INVALID_ARGUMENT, "type");
    assert_null(accel_device_find(context, "/task:5/cpu:0"), ACCEL_NOT_FOUND,
                "no task /job:localhost/replica:0/task:5");
}
END_TEST

START_TEST(the_scopes_device_is_the_current_one_but_not_the_host)
{
    accel_device_scope *scope = begin(accel_device_name(test_device()));
    accel_device_scope *own_task = begin(accel_context_address_space(context));
    ck_assert_ptr_eq(accel_device_current(context), test_device());
    ck_assert_ptr_eq(accel_device_find(context, "/task:0"), test_device());
    ck_assert(!accel_device_is_gpu(accel_device_host(context)));
    ck_assert(value(accel_neg(real(2))) == -2); /* though nobody serves ops */
    assert_ok(accel_device_scope_end(own_task));
    assert_ok(accel_device_scope_end(scope));
}
END_TEST

START_TEST(ops_compute_on_the_scopes_device_and_gradients_come_back)
{
    const accel_device *gpu = test_device();
    accel_tensor *x = accel_to_device(REALS(1, 2, 3), cpu), *gradient;
    accel_tensor *picks = accel_to_device(INTEGERS(2, 2), cpu), *factor = real(10);
    accel_tape *tape = accel_tape_begin(context, 0);
    assert_ok(accel_tape_watch(tape, x));

    accel_device_scope *scope = begin("/device:GPU");
    accel_tensor *y = accel_mul(accel_gather(x, picks, 0), factor);
    accel_tensor *joined = accel_concat(5, (accel_tensor *[]){x, y, x, y, x}, 0);
    ck_assert(accel_tensor_device(y) == gpu && accel_tensor_device(joined) == gpu);
    ck_assert_ptr_eq(accel_tensor_device(accel_slice(x, 0, 0, 2, 1)), cpu);
    ck_assert_ptr_eq(accel_tensor_device(accel_to_device(y, cpu)), cpu);
    ck_assert_ptr_eq(accel_tensor_device(accel_fill(cpu, ACCEL_INT8, 0, NULL, 1)), cpu);
    assert_ok(accel_tape_gradient(tape, joined, 1, &x, &gradient));
    assert_ok(accel_device_scope_end(scope));
    accel_tape_free(tape);
    ck_assert(accel_tensor_device(gradient) == cpu && flat_at(gradient, 2) == 43);

    scope = begin(accel_device_name(cpu));
    y = accel_neg(y);
    ck_assert(accel_tensor_device(y) == cpu && flat_at(y, 1) == -30);
    assert_ok(accel_device_scope_end(scope));
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("device scopes");
    TCase *tests = test_case_scoped(suite, "devices");
    tcase_add_test(tests, full_names_find_this_tasks_devices);
    tcase_add_test(tests, the_scopes_device_is_the_current_one_but_not_the_host);
    if (on_gpu) {
        tcase_add_test(tests, ops_compute_on_the_scopes_device_and_gradients_come_back);
        return suite;
    }
    tests = test_case_scoped(suite, "nesting");
    tcase_add_test(tests, an_inner_scope_overrides_only_the_fields_that_it_names);
    tcase_add_test(tests, scopes_may_end_in_any_order_or_be_set_aside);
    tcase_add_test(tests, each_thread_has_its_own);
    tcase_add_test(tests, a_bad_scope_is_refused_and_a_missing_device_when_it_is_used);
    return suite;
}
