/* Exports where they cannot work. tests/vm has the rest, which needs the kernel module. */
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"

static void skip_with_module(void)
{
    if (access("/sys/module/accelmem", F_OK) == 0)
        skip_test("the kernel module is loaded");
}

START_TEST(without_the_module_the_error_names_it_and_nothing_changes)
{
    static const int64_t sizes[] = {3, 1 << 16};
    skip_with_module();
    accel_tensor *tensor = patterned(5, sizes[_i % 2]);
    accel_tensor *shared = accel_tensor_share(tensor);
    assert_null(accel_dmabuf_export(tensor, _i / 2 ? ACCEL_DMABUF_WRITABLE : 0), ACCEL_UNAVAILABLE,
                "accel_dmabuf_export: the daemon cannot make a dma-buf: ");
    ck_assert_ptr_nonnull(strstr(accel_last_error(), "accelmem"));
    ck_assert_ptr_eq(accel_tensor_data(tensor), accel_tensor_data(shared));
    accel_domain_stats stats = stats_of(context);
    ck_assert(stats.tensors == 1 && stats.exports == 0 && has_pattern(tensor));
    accel_tensor_release(shared);
    const void *before = accel_tensor_data(tensor);
    ck_assert_ptr_eq(accel_tensor_mutable_data(tensor), before);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(without_the_module_nothing_is_called_pinned)
{
    skip_with_module();
    accel_tensor *tensor = bytes_on(context, MIB);
    ck_assert(!(accel_tensor_storage_flags(tensor) & ACCEL_STORAGE_PINNED));
    ck_assert_uint_eq(stats_of(context).bytes_pinned, 0);
    assert_prints(0, "\"bytes_pinned\": 0", "stat", TEST_DOMAIN, "--json");
    assert_prints(0, "accelmem", "doctor");
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(what_cannot_be_exported_is_refused)
{
    accel_scope *scope = accel_scope_begin();
    accel_tensor *plain = bytes_on(context, MIB);
    assert_null(accel_dmabuf_export(plain, 2), ACCEL_INVALID_ARGUMENT, "flags 0x2 are unknown");
    assert_null(accel_dmabuf_export(bytes_on(context, 0), 0), ACCEL_INVALID_ARGUMENT, "is empty");
    assert_null(accel_dmabuf_export(accel_variant_list(context, 1, &plain), 0),
                ACCEL_INVALID_ARGUMENT, "is a variant");
    assert_null(accel_dmabuf_export(accel_tensor_new_aliased(cpu, ACCEL_UINT8, SHAPE(100)), 0),
                ACCEL_INVALID_ARGUMENT, "is aliased");
    accel_scope_end(scope);
}
END_TEST

START_TEST(null_handles_are_refused)
{
    assert_null(accel_dmabuf_export(NULL, 0), ACCEL_INVALID_ARGUMENT, "tensor is NULL");
    assert_null(accel_dmabuf_end_write(NULL), ACCEL_INVALID_ARGUMENT, "dmabuf is NULL");
    assert_fails(accel_dmabuf_begin_write(NULL, 0), ACCEL_INVALID_ARGUMENT, "dmabuf is NULL");
    assert_fails(accel_dmabuf_wait_released(NULL, 0), ACCEL_INVALID_ARGUMENT, "dmabuf is NULL");
    ck_assert(accel_dmabuf_fd(NULL) == -1 && accel_dmabuf_released_fd(NULL) == -1);
    ck_assert_uint_eq(accel_dmabuf_size(NULL), 0);
    accel_dmabuf_close(NULL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("dmabuf");
    TCase *tests = test_case(suite, "errors");
    tcase_add_loop_test(tests, without_the_module_the_error_names_it_and_nothing_changes, 0, 4);
    tcase_add_test(tests, without_the_module_nothing_is_called_pinned);
    tcase_add_test(tests, what_cannot_be_exported_is_refused);
    tcase_add_test(tests, null_handles_are_refused);
    return suite;
}
