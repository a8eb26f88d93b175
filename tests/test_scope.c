/* Scopes: what they release, and which error they report. */
#include <malloc.h>
#include <pthread.h>

#include "tests/support/devices.h"

const bool suite_runs_on_gpu = true;

START_TEST(the_end_releases_what_was_not_released_given_or_kept)
{
    accel_channel *channel = accel_channel_open(context, "c", ACCEL_SEND | ACCEL_RECV, NULL);
    accel_scope *scope = accel_scope_begin();
    for (int i = 0; i < 1000; i++)
        number(test_device(), i);
    accel_tensor_release(number(test_device(), 1));
    accel_channel_give(channel, number(test_device(), 2), 0);
    accel_tensor *kept = accel_scope_keep(number(test_device(), 3));
    accel_tensor *copied = accel_tensor_share(kept);
    set_elements(copied, &(int64_t){4}, sizeof(int64_t));
    ck_assert_uint_eq(settled_stats().tensors, 1003);
    assert_ok(accel_scope_end(scope));

    ck_assert_uint_eq(settled_stats().tensors, 2);
    ck_assert_int_eq(number_in(kept), 3);
    accel_tensor_release(kept);
    scope = accel_scope_begin();
    ck_assert_int_eq(number_in(accel_channel_recv(channel, 0)), 2);
    assert_ok(accel_scope_end(scope));
    accel_channel_close(channel);
}
END_TEST

START_TEST(the_end_reports_the_first_error)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *failed = accel_tensor_new(test_device(), ACCEL_INT8, SHAPE(-1));
    assert_null(accel_variant_list(context, 1, (accel_tensor *[]){accel_tensor_share(failed)}),
                ACCEL_INVALID_ARGUMENT, "accel_tensor_new");
    assert_null(accel_device_find(context, "CPU:9999"), ACCEL_NOT_FOUND, "CPU:9999");
    assert_fails(accel_scope_end(scope), ACCEL_INVALID_ARGUMENT, "accel_tensor_new: dimension 0");

    assert_ok(accel_scope_end(accel_scope_begin()));
    assert_null(accel_tensor_share(NULL), ACCEL_INVALID_ARGUMENT, "tensor is NULL");
}
END_TEST

START_TEST(an_expected_failure_can_be_forgotten)
{
    ck_assert(!accel_scope_clear_error(ACCEL_NOT_FOUND));
    accel_scope *scope = accel_scope_begin();
    accel_device_find(context, "CPU:9999");
    ck_assert(accel_scope_clear_error(ACCEL_NOT_FOUND));
    accel_tensor_new(test_device(), ACCEL_INT8, SHAPE(-1));
    accel_device_find(context, "CPU:9999");
    ck_assert(!accel_scope_clear_error(ACCEL_NOT_FOUND));
    assert_fails(accel_scope_end(scope), ACCEL_INVALID_ARGUMENT, "negative");
}
END_TEST

START_TEST(scopes_nest)
{
    accel_scope *outer = accel_scope_begin();
    accel_scope *inner = accel_scope_begin();
    number(test_device(), 1);
    accel_tensor *result = accel_scope_escape(number(test_device(), 2));
    assert_fails(accel_scope_end(outer), ACCEL_FAILED_PRECONDITION, "innermost");
    ck_assert_int_eq(accel_scope_end(inner), ACCEL_FAILED_PRECONDITION);
    ck_assert_uint_eq(settled_stats().tensors, 1);
    ck_assert_int_eq(number_in(result), 2);
    assert_fails(accel_scope_end(outer), ACCEL_FAILED_PRECONDITION, "innermost");
    assert_fails(accel_scope_end(NULL), ACCEL_INVALID_ARGUMENT, "scope is NULL");
    ck_assert_ptr_null(accel_scope_keep(NULL));
    ck_assert_ptr_null(accel_scope_escape(NULL));
}
END_TEST

static void *release_and_make(void *tensor)
{
    accel_tensor_release(tensor);
    accel_tensor_share(NULL);
    return number(test_device(), 2);
}

START_TEST(a_scope_belongs_to_its_thread)
{
    pthread_t thread;
    void *theirs;
    accel_scope *scope = accel_scope_begin();
    ck_assert_int_eq(pthread_create(&thread, NULL, release_and_make, number(test_device(), 1)), 0);
    pthread_join(thread, &theirs);
    assert_ok(accel_scope_end(scope));
    ck_assert_int_eq(number_in(theirs), 2);
    accel_tensor_release(theirs);
}
END_TEST

START_TEST(a_long_loop_takes_no_more_room_than_it_keeps)
{
    enum { KEPT = 500 };
    uint64_t seed = 2;
    accel_tensor *window[KEPT] = {0};
    size_t settled = 0;
    accel_scope *scope = accel_scope_begin();
    for (int i = 0; i < 400000; i++) {
        accel_tensor **slot = &window[random_below(&seed, KEPT)];
        accel_tensor_release(*slot);
        *slot = number(test_device(), i);
        if (i == 20000)
            settled = mallinfo2().uordblks;
    }
    ck_assert_uint_le(mallinfo2().uordblks, settled + 32768);
    ck_assert_uint_eq(settled_stats().tensors, KEPT);
    assert_ok(accel_scope_end(scope));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scope");
    TCase *tests = test_case(suite, "scope");
    tcase_add_test(tests, the_end_releases_what_was_not_released_given_or_kept);
    tcase_add_test(tests, the_end_reports_the_first_error);
    tcase_add_test(tests, an_expected_failure_can_be_forgotten);
    tcase_add_test(tests, scopes_nest);
    tcase_add_test(tests, a_scope_belongs_to_its_thread);
    tcase_add_test(test_case_host(suite, "room"), a_long_loop_takes_no_more_room_than_it_keeps);
    return suite;
}
