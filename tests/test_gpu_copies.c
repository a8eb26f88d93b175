/* Copies to, from and between GPUs, and the host blocks that they use. */
#include "tests/support/queued.h"

const bool suite_runs_on_gpu = true;

enum { BYTES = 4096, BATCHES = 50, BATCH_BYTES = 64 << 10 };

static accel_tensor *host_bytes(const accel_device *device, int64_t count, unsigned char byte)
{
    accel_tensor *vector = bytes_new(device, count);
    memset(accel_tensor_mutable_data(vector), byte, (size_t)count);
    return vector;
}

static void fill_batches(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_with("c", ACCEL_SEND, .capacity = 2);
    for (int i = 0; i < BATCHES; i++)
        require(accel_channel_give(channel, host_bytes(cpu, BATCH_BYTES, (unsigned char)i),
                                   PATIENCE) == ACCEL_OK);
    require(!sim || sim->calls(NULL) == 0);
}

/* The simulator reads pinned memory only when the copy runs, so an early reuse would show. */
START_TEST(a_worker_without_cuda_fills_memory_that_uploads_asynchronously)
{
    assert_ok(accel_device_reserve(cpu, 16 << 20));
    pid_t worker = child_start(fill_batches, NULL);
    accel_channel *channel = channel_with("c", ACCEL_RECV, .capacity = 2);
    accel_tensor *uploaded[BATCHES];
    if (sim)
        sim->hold(NULL);
    for (int i = 0; i < BATCHES; i++) {
        accel_tensor *batch = accel_channel_recv(channel, PATIENCE);
        uploaded[i] = accel_tensor_copy(batch, test_device());
        accel_tensor_release(batch);
    }
    child_join(worker);
    if (sim) {
        ck_assert_uint_eq(stats_of(context).bytes_used, (uint64_t)BATCHES * BATCH_BYTES);
        ck_assert_uint_eq(sim->calls("cuMemHostRegister"), 2); /* the segment and the timelines */
        sim->release(NULL);
    }
    assert_eventually(stats_of(context).bytes_used == 0);
    for (int i = 0; i < BATCHES; i++) {
        ck_assert(bytes_are(uploaded[i], (unsigned char)i));
        accel_tensor_release(uploaded[i]);
    }
    accel_channel_close(channel);
}
END_TEST

START_TEST(a_host_tensor_is_rewritten_in_place_only_after_its_upload)
{
    need_simulator();
    accel_tensor *buffer =
        _i ? accel_tensor_new_aliased(cpu, ACCEL_UINT8, SHAPE(BYTES)) : bytes_new(cpu, BYTES);
    void *address = memset(accel_tensor_mutable_data(buffer), 1, BYTES);
    accel_tensor_release(accel_tensor_copy(buffer, test_device()));
    sim->hold(NULL);
    release_soon();
    accel_tensor *uploaded = accel_tensor_copy(buffer, test_device());
    if (!_i) /* the holders of an aliased one need not ask */
        ck_assert_ptr_eq(accel_tensor_mutable_data(buffer), address);
    memset(address, 2, BYTES);
    ck_assert(bytes_are(uploaded, 1));
    accel_tensor_release(uploaded);
    accel_tensor_release(buffer);
}
END_TEST

START_TEST(a_thread_far_ahead_of_its_gpu_holds_bounded_memory)
{
    need_simulator();
    enum { MOST_BLOCKS = 1024 };
    setenv("CUSIM_QUEUE_DEPTH", "8192", 1);
    accel_tensor_release(number(test_device(), 0));
    sim->delay(50000, 50000);
    uint64_t most = 0;
    for (int i = 0; i < 3 * MOST_BLOCKS; i++) {
        accel_tensor_release(number(test_device(), i));
        uint64_t held = i % 64 ? 0 : stats_of(context).tensors;
        most = held > most ? held : most;
    }
    ck_assert(most > 0 && most <= MOST_BLOCKS + 2);
}
END_TEST

/* Each is nearly all that there is, and the one before has been released but is still in use. */
START_TEST(an_allocation_without_room_first_finishes_deferred_releases)
{
    need_simulator();
    setenv("CUSIM_MEMORY_MIB", "24", 1);
    accel_context *small = accel_context_open(
        NULL, &(accel_context_options){sizeof(accel_context_options), .quota_bytes = 24 << 20});
    const accel_device *gpu = device_in(small);
    sim->delay(20000, 20000);
    for (int64_t mebibytes = 14; mebibytes <= 18; mebibytes += 2) {
        accel_tensor *host = host_bytes(accel_device_current(small), mebibytes << 20, 3);
        accel_tensor *uploaded = accel_tensor_copy(host, gpu);
        ck_assert_msg(uploaded, "%s", accel_last_error());
        accel_tensor_release(uploaded);
        accel_tensor_release(host);
    }
    assert_null(accel_tensor_new(gpu, ACCEL_UINT8, SHAPE(32 << 20)), ACCEL_RESOURCE_EXHAUSTED,
                "GPU");
    accel_context_close(small);
}
END_TEST

static const char *const limitations[][2] = {
    {"CUSIM_SEED", "1"},
    {"CUSIM_PIN_LIMIT_KIB", "4"},    /* no registration, and so no timeline that a GPU can write */
    {"CUSIM_PIN_LIMIT_KIB", "2048"}, /* room for the timelines alone */
    {"CUSIM_DRAINING", "1"},
};

START_TEST(any_layout_reaches_any_device_of_any_context)
{
    setenv(limitations[_i][0], limitations[_i][1], 1);
    accel_context *other = accel_context_open(NULL, NULL);
    const char *second = accel_gpu_count() > 1 ? "GPU:1" : "GPU:0";
    const accel_device *devices[] = {cpu, test_device(), accel_device_find(context, second),
                                     accel_device_current(other), device_in(other)};
    const int32_t counting[] = {0, 1, 2, 3, 4, 5}, turned[] = {2, 5, 1, 4, 0, 3};
    const int64_t strides[] = {-1, 3};
    accel_scope *scope = accel_scope_begin();
    for (size_t pair = 0; pair < 25; pair++) {
        const accel_device *from = devices[pair / 5], *to = devices[pair % 5];
        accel_tensor *plain = accel_tensor_from_data(from, ACCEL_INT32, SHAPE(2, 3), counting);
        accel_tensor *view = accel_tensor_view(plain, SHAPE(3, 2), strides, 2);
        accel_tensor *copy = accel_tensor_copy(view, to);
        ck_assert_ptr_eq(accel_tensor_device(copy), to);
        ck_assert_mem_eq(elements_of(copy), turned, sizeof turned);
        ck_assert_mem_eq(elements_of(accel_tensor_copy(plain, to)), counting, sizeof counting);
        copy = accel_tensor_from_strided(to, ACCEL_INT32, SHAPE(3, 2), strides, counting + 2);
        ck_assert_mem_eq(elements_of(copy), turned, sizeof turned);
    }
    assert_ok(accel_scope_end(scope));
    accel_context_close(other);
}
END_TEST

START_TEST(a_copy_to_another_gpu_keeps_its_source_until_it_has_run)
{
    need_simulator();
    const accel_device *second = accel_device_find(context, "GPU:1");
    accel_tensor *source = bytes_filled(current_stream(), BYTES, 1);
    sim->hold(accel_stream_handle(accel_stream_current(second)));
    accel_tensor *copy = accel_tensor_copy(source, second);
    ck_assert_uint_eq(sim->calls("cuMemcpyPeerAsync"), 1);
    release_soon();
    if (_i) {
        accel_tensor_release(source);
        source = bytes_new(test_device(), BYTES);
    }
    bytes_fill(current_stream(), source, 2);
    ck_assert(bytes_are(source, 2) && bytes_are(copy, 1));
    accel_tensor_release(copy);
    accel_tensor_release(source);
}
END_TEST

START_TEST(plain_memory_is_free_again_on_return)
{
    enum { WORDS = (9 << 20) / 8 + 1 }; /* three pieces, the last of them short */
    accel_tensor *plain = patterned_on(cpu, 3, WORDS);
    void *data = accel_tensor_mutable_data(plain);
    if (sim)
        sim->hold(NULL);
    accel_tensor *uploaded =
        accel_tensor_from_data(test_device(), ACCEL_UINT64, SHAPE(WORDS), data);
    memset(data, 0, sizeof(uint64_t[WORDS]));
    if (sim)
        sim->release(NULL);
    ck_assert(has_pattern(uploaded) && number_in(uploaded) == 3);
    accel_tensor_release(uploaded);
    accel_tensor_release(plain);
}
END_TEST

/* A call either fails and leaves nothing, or finds another way. */
START_TEST(a_failure_of_any_driver_call_leaves_the_gpu_usable)
{
    need_simulator();
    enum { INVALID_VALUE = 1 };
    static const char *const calls[] = {
        "cuCtxPushCurrent",  "cuStreamCreate",    "cuEventCreate",
        "cuEventRecord",     "cuStreamWaitEvent", "cuStreamWriteValue64",
        "cuMemcpyHtoDAsync", "cuMemcpyDtoDAsync", "cuMemcpyDtoHAsync"};
    accel_tensor_release(number(test_device(), 0));
    sim->delay(500, 500);
    int failures = 0;
    for (size_t trial = 0; trial < 4 * sizeof calls / sizeof *calls; trial++) {
        sim->fail_call(calls[trial / 4], 1 + trial % 4, INVALID_VALUE);
        accel_stream *side = accel_stream_open(test_device(), NULL);
        accel_stream_select(side);
        accel_tensor *tensor = number(test_device(), (int64_t)trial);
        accel_stream_select(NULL);
        accel_tensor *copy = accel_tensor_copy(tensor, NULL);
        int64_t value = -1;
        bool has_failed = accel_tensor_to_data(copy, &value, sizeof value) != ACCEL_OK;
        ck_assert_int_eq(value, has_failed ? -1 : (int64_t)trial);
        failures += has_failed;
        sim->fail_call(calls[trial / 4], 0, 0);
        accel_tensor_release(copy);
        accel_tensor_release(tensor);
        accel_stream_close(side);
        ck_assert_uint_eq(settled_stats().tensors, 0);
    }
    ck_assert_int_ge(failures, 4);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu copies");
    TCase *tests = test_case_gpu(suite, "copies");
    tcase_add_test(tests, a_worker_without_cuda_fills_memory_that_uploads_asynchronously);
    tcase_add_loop_test(tests, a_host_tensor_is_rewritten_in_place_only_after_its_upload, 0, 2);
    tcase_add_test(tests, a_thread_far_ahead_of_its_gpu_holds_bounded_memory);
    tcase_add_test(tests, an_allocation_without_room_first_finishes_deferred_releases);
    tcase_add_loop_test(tests, any_layout_reaches_any_device_of_any_context, 0, sim ? 4 : 1);
    tcase_add_loop_test(tests, a_copy_to_another_gpu_keeps_its_source_until_it_has_run, 0, 2);
    tcase_add_test(tests, plain_memory_is_free_again_on_return);
    tcase_add_test(tests, a_failure_of_any_driver_call_leaves_the_gpu_usable);
    return suite;
}
