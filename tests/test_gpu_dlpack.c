/* DLPack and files on a GPU. The borrower's work is queued behind accel's back, as torch's is. */
#include <accel/private/binding.h>
#include <accel/private/dlpack_layout.h>

#include "tests/support/devices.h"
#include "tests/support/files.h"

const bool suite_runs_on_gpu = true;

enum { BYTES = 256 };

static const unsigned char zeros[BYTES];
static void *const legacy = (void *)1, *const per_thread = (void *)2;

static accel_tensor *filled(int value)
{
    unsigned char bytes[BYTES];
    memset(bytes, value, BYTES);
    return accel_tensor_from_data(test_device(), ACCEL_UINT8, SHAPE(BYTES), bytes);
}

static int last_byte_of(const accel_tensor *tensor)
{
    return ((const unsigned char *)elements_of(tensor))[BYTES - 1];
}

static accel_dl_versioned *lend(accel_tensor *tensor, accel_dlpack_access access, void *stream)
{
    void *view = accel_dlpack_export_on(tensor, access, stream);
    ck_assert_msg(view, "%s", accel_last_error());
    return view;
}

static void give_back(accel_dl_versioned *view)
{
    view->deleter((struct DLManagedTensorVersioned *)view);
}

/* Slow enough that whatever does not wait comes too early. */
static void slow_down(void)
{
    if (sim)
        sim->delay(20000, 40000);
}

/* The stream is only a way to reach the driver: no tensor is declared. */
static void borrowers_copy(void *handle, void *to, const void *from)
{
    accel_stream *stream = accel_stream_open(test_device(), handle);
    assert_ok(accel_stream_begin(stream, 0, NULL));
    queue_copy(stream, to, from, BYTES);
    assert_ok(accel_stream_end(stream));
    accel_stream_close(stream);
}

START_TEST(an_export_without_a_stream_is_ready_and_labelled_as_cuda)
{
    slow_down();
    accel_tensor *tensor = filled(7);
    accel_dl_versioned *view = lend(tensor, ACCEL_DLPACK_READ, NULL);
    assert_ok(accel_tensor_wait(tensor, 0));
    ck_assert(view->tensor.device_type == 2 && view->tensor.device_id == 0);
    ck_assert(view->tensor.byte_offset == 0 && view->flags == ACCEL_DL_READ_ONLY);
    ck_assert_ptr_eq(view->tensor.data, accel_tensor_data(tensor));
    give_back(view);
    accel_tensor_release(tensor);
}
END_TEST

/* The loop's index says whether the borrower names its stream. */
START_TEST(a_borrower_reads_after_the_writer_and_before_the_block_is_reused)
{
    accel_tensor *seen = filled(0);
    void *into = accel_tensor_mutable_data(seen), *handle = own_stream_create(test_device());
    slow_down();
    accel_tensor *tensor = filled(7);
    accel_dl_versioned *view = lend(tensor, ACCEL_DLPACK_READ, _i ? handle : NULL);
    accel_tensor_release(tensor);
    borrowers_copy(handle, into, view->tensor.data);
    if (sim)
        sim->delay(0, 0);
    give_back(view);
    tensor = accel_tensor_zeros(test_device(), ACCEL_UINT8, SHAPE(BYTES));
    assert_ok(accel_context_synchronize(context, ACCEL_FOREVER));
    ck_assert_int_eq(last_byte_of(seen), 7);
    own_stream_destroy(handle);
    accel_tensor_release(tensor);
    accel_tensor_release(seen);
}
END_TEST

START_TEST(naming_a_stream_waits_for_nothing)
{
    need_simulator();
    void *handle = own_stream_create(test_device());
    accel_tensor_release(filled(0));
    sim->hold(NULL);
    accel_tensor *tensor = filled(7);
    accel_dl_versioned *views[100];
    for (int i = 0; i < 100; i++)
        views[i] = lend(tensor, ACCEL_DLPACK_READ, i % 2 ? handle : per_thread);
    for (int i = 0; i < 100; i++)
        give_back(views[i]);
    ck_assert_uint_le(sim->calls("cuEventCreate"), 3);
    assert_fails(accel_context_synchronize(context, 0), ACCEL_TIMED_OUT, "");
    sim->release(NULL);
    assert_ok(accel_context_synchronize(context, ACCEL_FOREVER));
    own_stream_destroy(handle);
    accel_tensor_release(tensor);
}
END_TEST

/* The loop's index says whether the view has ended by then. */
START_TEST(the_handle_sees_what_a_borrower_has_queued)
{
    accel_tensor *tensor = filled(1), *nines = filled(9);
    const void *from = accel_tensor_data(nines);
    void *handle = own_stream_create(test_device());
    accel_dl_versioned *view = lend(tensor, ACCEL_DLPACK_WRITE, handle);
    slow_down();
    borrowers_copy(handle, view->tensor.data, from);
    if (sim)
        sim->delay(0, 0);
    if (_i)
        give_back(view);
    accel_tensor *shared = accel_tensor_share(tensor);
    ck_assert_int_eq(last_byte_of(shared), 9);
    if (!_i)
        give_back(view);
    own_stream_destroy(handle);
    accel_tensor_release(shared);
    accel_tensor_release(nines);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(an_import_copies_any_strides_to_any_device)
{
    accel_tensor *host = random_bits(ACCEL_INT16, SHAPE(3, 5), 1);
    accel_tensor *source = accel_tensor_copy(host, test_device());
    const int64_t strides[] = {-1, 5};
    accel_tensor *expected = accel_tensor_view(host, SHAPE(5, 3), strides, 4);
    accel_tensor *turned = accel_tensor_view(source, SHAPE(5, 3), strides, 4);
    slow_down();
    accel_tensor *copy = accel_dlpack_import(cpu, (void *)lend(turned, ACCEL_DLPACK_READ, legacy));
    assert_same_bits(copy, expected);
    copy = accel_dlpack_import_on(test_device(), (void *)lend(turned, ACCEL_DLPACK_READ, legacy),
                                  legacy);
    ck_assert_ptr_eq(accel_tensor_device(copy), test_device());
    assert_same_bits(accel_tensor_copy(copy, cpu), expected);
}
END_TEST

START_TEST(an_import_from_a_gpu_that_is_not_there_is_refused)
{
    accel_tensor *tensor = filled(0);
    accel_dl_versioned *view = lend(tensor, ACCEL_DLPACK_READ, NULL);
    view->tensor.device_id = 99;
    assert_null(accel_dlpack_import(cpu, (void *)view), ACCEL_NOT_FOUND, "GPU:99");
    ck_assert_mem_eq(elements_of(tensor), zeros, BYTES);
    give_back(view);
    accel_tensor_release(tensor);
}
END_TEST

static accel_tensor *item_on_host(accel_tensor *dict, const char *key)
{
    accel_tensor *item = accel_variant_get(dict, key);
    ck_assert_ptr_eq(accel_tensor_device(item), test_device());
    return accel_tensor_copy(item, cpu);
}

START_TEST(files_from_a_gpu_equal_the_hosts_and_load_again)
{
    /* Larger than a piece of an upload, empty, a scalar, and then strided. */
    accel_tensor *hosts[] = {
        random_bits(ACCEL_FLOAT64, SHAPE(2, 300001), 1), random_bits(ACCEL_INT8, SHAPE(0, 3), 2),
        random_bits(ACCEL_FLOAT16, 0, NULL, 3), random_bits(ACCEL_INT32, SHAPE(7, 9), 4)};
    for (int i = 0; i < 4; i++) {
        accel_tensor *host = hosts[i], *gpu = accel_tensor_copy(host, test_device());
        if (i == 3) {
            host = accel_tensor_view(host, SHAPE(9, 4), (int64_t[]){-1, 18}, 8);
            gpu = accel_tensor_view(gpu, SHAPE(9, 4), (int64_t[]){-1, 18}, 8);
        }
        assert_ok(accel_npy_save("host.npy", host));
        assert_ok(accel_npy_save("gpu.npy", gpu));
        assert_same_bits(read_file("gpu.npy"), read_file("host.npy"));
        assert_same_bits(accel_tensor_copy(accel_npy_load(test_device(), "gpu.npy"), cpu), host);
        assert_ok(accel_safetensors_save("gpu.safetensors", dict_of("x", gpu), NULL));
        assert_same_bits(
            item_on_host(accel_safetensors_load(test_device(), "gpu.safetensors"), "x"), host);
    }
}
END_TEST

START_TEST(accelctl_puts_on_a_gpu_and_gets_from_it)
{
    assert_ok(accel_safetensors_save("in.safetensors",
                                     dict_of("x", random_bits(ACCEL_FLOAT32, SHAPE(99), 1)), NULL));
    assert_prints(0, "1 tensor", "put", TEST_DOMAIN, "w", "in.safetensors", "--device", "GPU:0");
    ck_assert_uint_gt(stats_of(context).gpu_bytes_used, 0);
    assert_prints(0, "1 tensor", "get", TEST_DOMAIN, "w", "out.safetensors");
    assert_same_bits(read_file("out.safetensors"), read_file("in.safetensors"));
    assert_prints(1, "no device GPU:99", "put", TEST_DOMAIN, "w", "in.safetensors", "--device",
                  "GPU:99");
    assert_prints(0, "", "rm", TEST_DOMAIN, "w");
}
END_TEST

START_TEST(put_writes_in_place_and_only_inside_the_tensor)
{
    accel_tensor *tensor = accel_tensor_zeros(test_device(), ACCEL_UINT8, SHAPE(2, 3));
    accel_tensor *values =
        accel_tensor_from_data(test_device(), ACCEL_UINT8, SHAPE(2, 2), "\1\2\3\4");
    accel_tensor *offsets = accel_tensor_from_data(cpu, ACCEL_INT64, SHAPE(2), (int64_t[]){5, 1});
    assert_ok(accel_put(tensor, offsets, 0, (int64_t[]){0, -1}, values));
    assert_fails(accel_put(tensor, offsets, 0, (int64_t[]){0, 1}, values), ACCEL_INVALID_ARGUMENT,
                 "range");
    assert_fails(accel_put(tensor, offsets, 0, (int64_t[]){0, 6}, values), ACCEL_INVALID_ARGUMENT,
                 "outside");
    assert_fails(accel_put(tensor, offsets, 2, (int64_t[]){0, -1}, values), ACCEL_INVALID_ARGUMENT,
                 "shape");
    accel_tensor *four = accel_tensor_from_data(cpu, ACCEL_INT64, 0, NULL, &(int64_t){4});
    assert_fails(accel_put(tensor, four, 0, (int64_t[]){1, 1}, values), ACCEL_INVALID_ARGUMENT,
                 "range");
    accel_tensor *shared = accel_tensor_share(tensor);
    assert_fails(accel_put(tensor, offsets, 0, (int64_t[]){0, -1}, values),
                 ACCEL_FAILED_PRECONDITION, "in place");
    ck_assert_mem_eq(elements_of(shared), "\4\3\0\0\2\1", 6);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu_dlpack");
    if (!on_gpu)
        return suite;

    TCase *tests = test_case(suite, "views");
    tcase_add_test(tests, an_export_without_a_stream_is_ready_and_labelled_as_cuda);
    tcase_add_loop_test(tests, a_borrower_reads_after_the_writer_and_before_the_block_is_reused, 0,
                        2);
    tcase_add_test(tests, naming_a_stream_waits_for_nothing);
    tcase_add_loop_test(tests, the_handle_sees_what_a_borrower_has_queued, 0, 2);
    tcase_add_test(tests, an_import_from_a_gpu_that_is_not_there_is_refused);

    tests = test_case_in_folder(suite, "copies");
    tcase_add_test(tests, an_import_copies_any_strides_to_any_device);
    tcase_add_test(tests, files_from_a_gpu_equal_the_hosts_and_load_again);
    tcase_add_test(tests, put_writes_in_place_and_only_inside_the_tensor);
    tcase_add_test(tests, accelctl_puts_on_a_gpu_and_gets_from_it);
    return suite;
}
