/* Ordering on a GPU: handing over unfinished tensors, streams, and when a block is reused. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/queued.h"

const bool suite_runs_on_gpu = true;

enum { BYTES = 4096, BOTH = ACCEL_SEND | ACCEL_RECV };

static void return_each(void *unused)
{
    (void)unused;
    accel_channel *there = channel_named("there", ACCEL_RECV);
    accel_channel *back = channel_named("back", ACCEL_SEND);
    uint64_t calls = 0;
    for (int round = 0; round < 100; round++) {
        accel_tensor *tensor = accel_channel_recv(there, PATIENCE);
        require(accel_tensor_data(tensor) && accel_tensor_mutable_data(tensor));
        require(accel_channel_give(back, tensor, 0) == ACCEL_OK);
        if (round == 0) /* which maps the segment */
            calls = sim->calls(NULL);
    }
    require(calls > 0 && sim->calls(NULL) == calls);
}

START_TEST(handing_over_a_finished_tensor_makes_no_driver_call)
{
    need_simulator();
    pid_t peer = child_start(return_each, NULL);
    accel_channel *there = channel_named("there", ACCEL_SEND);
    accel_channel *back = channel_named("back", ACCEL_RECV);
    accel_tensor *tensor = bytes_filled(current_stream(), BYTES, 7);
    const void *address = accel_tensor_data(tensor);
    uint64_t calls = sim->calls(NULL);
    for (int round = 0; round < 100; round++) {
        assert_ok(accel_channel_give(there, tensor, 0));
        accel_tensor_release(bytes_new(test_device(), BYTES));
        tensor = accel_channel_recv(back, PATIENCE);
        ck_assert_ptr_eq(accel_tensor_data(tensor), address);
    }
    ck_assert_uint_eq(sim->calls(NULL), calls);
    ck_assert(bytes_are(tensor, 7));
    child_join(peer);
    accel_tensor_release(tensor);
    accel_channel_close(back);
    accel_channel_close(there);
}
END_TEST

enum { ROUNDS = 1000, CAPACITY = 4 };

static void send_unfinished(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_with("c", ACCEL_SEND, .capacity = CAPACITY);
    accel_stream *side = side_stream();
    accel_stream_select(side);
    accel_tensor *ballast = bytes_new(test_device(), sim ? BYTES : 256 << 20);
    if (sim)
        sim->delay(0, 300);
    for (int round = 0; round < ROUNDS; round++) {
        bytes_fill(side, ballast, 0); /* the slow kernel */
        accel_tensor *tensor = bytes_filled(side, BYTES, (unsigned char)round);
        require(accel_channel_send(channel, tensor, PATIENCE) == ACCEL_OK);
        accel_tensor_release(tensor);
    }
    require(!sim || sim->calls("cuStreamSynchronize") + sim->calls("cuCtxSynchronize") == 0);
    finish_streams();
}

/* Each message is released while its copy is queued, and the copies are looked at only later. */
START_TEST(a_tensor_sent_before_it_is_finished_arrives_with_its_final_values)
{
    static const char *const modes[] = {"CUSIM_SEED", "CUSIM_SEED", "CUSIM_SERIAL",
                                        "CUSIM_DRAINING"};
    setenv(modes[_i], "1", 1);
    pid_t sender = child_start(send_unfinished, NULL);
    accel_channel *channel = channel_with("c", ACCEL_RECV, .capacity = CAPACITY);
    assert_ok(accel_stream_set_waiting(current_stream(), _i ? ACCEL_WAIT_IN_STREAM : 0));
    ck_assert(!sim || (sim->calls("cuModuleLoadData") > 0) == (_i > 0));
    accel_tensor *copies[10];
    int right = 0;
    for (int round = 0; round < ROUNDS; round++) {
        accel_tensor *message = accel_channel_recv(channel, PATIENCE);
        copies[round % 10] = accel_tensor_copy(message, NULL);
        accel_tensor_release(message);
        for (int i = 0; round % 10 == 9 && i < 10; i++) {
            right += bytes_are(copies[i], (unsigned char)(round - 9 + i));
            accel_tensor_release(copies[i]);
        }
    }
    ck_assert_int_eq(right, ROUNDS);
    ck_assert(!sim || (sim->calls("cuStreamWaitValue64") > 0) == (_i > 0));
    child_join(sender);
    accel_channel_close(channel);
}
END_TEST

START_TEST(an_unfinished_tensor_can_be_given_and_is_then_written_in_place)
{
    need_simulator();
    accel_channel *channel = channel_named("c", BOTH);
    accel_stream *stream = current_stream();
    sim->hold(NULL);
    accel_tensor *tensor = bytes_filled(stream, BYTES, 1);
    assert_ok(accel_channel_give(channel, tensor, 0));
    tensor = accel_channel_recv(channel, 0);
    const void *address = address_on(stream, tensor);
    bytes_fill(stream, tensor, 2);
    assert_fails(accel_tensor_wait(tensor, MILLISECONDS), ACCEL_TIMED_OUT, "not yet finished");
    assert_fails(accel_stream_synchronize(stream, 0), ACCEL_TIMED_OUT, "not yet finished");
    assert_fails(accel_context_synchronize(context, 0), ACCEL_TIMED_OUT, "not yet finished");
    accel_tensor *list = accel_variant_list(context, 1, &tensor);
    assert_fails(accel_tensor_wait(list, 0), ACCEL_TIMED_OUT, "not yet finished");
    accel_tensor_release(list);
    release_soon();
    ck_assert_ptr_eq(accel_tensor_mutable_data(tensor), address);
    ck_assert_uint_eq(sim->pending() > 1, false); /* at most the timeline's write is winding up */
    ck_assert(bytes_are(tensor, 2));
    accel_tensor_release(tensor);
    accel_channel_close(channel);
}
END_TEST

enum holder { ONLY_READER, READER_FIRST, TWO_READERS, GIVEN_AWAY, HOLDERS };

START_TEST(a_block_is_not_reused_while_a_queued_read_needs_it)
{
    need_simulator();
    accel_stream *stream = current_stream();
    accel_stream *slow = side_stream();
    accel_channel *channel = channel_named("c", BOTH);
    accel_tensor *copies[] = {bytes_new(test_device(), BYTES), bytes_new(test_device(), BYTES)};
    accel_tensor *source = bytes_filled(stream, BYTES, 1);
    const void *address = accel_tensor_data(source);
    sim->hold(accel_stream_handle(slow));
    bytes_copy(slow, copies[0], source);
    if (_i == TWO_READERS)
        bytes_copy(stream, copies[1], source);
    if (_i == READER_FIRST || _i == GIVEN_AWAY)
        assert_ok((_i == GIVEN_AWAY ? accel_channel_give : accel_channel_send)(channel, source, 0));
    if (_i != GIVEN_AWAY)
        accel_tensor_release(source);
    accel_tensor_release(accel_channel_recv(channel, 0));

    accel_scope *scope = accel_scope_begin();
    for (int i = 0; i < 100; i++)
        ck_assert_ptr_ne(accel_tensor_data(bytes_filled(stream, BYTES, 2)), address);
    sim->release(NULL);
    ck_assert(bytes_are(copies[0], 1));
    finish_streams();
    bool is_reused = false;
    for (int i = 0; i < 100; i++)
        is_reused |= accel_tensor_data(bytes_new(test_device(), BYTES)) == address;
    ck_assert(is_reused);
    assert_ok(accel_scope_end(scope));
    accel_tensor_release(copies[0]);
    accel_tensor_release(copies[1]);
    accel_channel_close(channel);
    accel_stream_close(slow);
}
END_TEST

START_TEST(a_stream_reuses_its_own_blocks_however_far_ahead_it_is)
{
    need_simulator();
    accel_tensor *tensor = bytes_filled(current_stream(), 4 << 20, 5);
    sim->hold(NULL);
    for (int i = 0; i < 50; i++) {
        accel_tensor *next = accel_tensor_copy(tensor, NULL);
        accel_tensor_release(tensor);
        tensor = next;
    }
    ck_assert_uint_le(stats_of(context).gpu_bytes_reserved, 32 << 20);
    sim->release(NULL);
    ck_assert(bytes_are(tensor, 5));
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(streams_of_one_process_are_ordered_by_events)
{
    need_simulator();
    void *handle = own_stream_create(test_device());
    accel_stream *own = accel_stream_open(test_device(), handle);
    accel_stream *stream = current_stream();
    ck_assert_ptr_eq(accel_stream_handle(own), handle);
    ck_assert_ptr_null(accel_stream_select(own));
    ck_assert_ptr_eq(current_stream(), own);
    sim->hold(handle);
    accel_tensor *tensor = accel_tensor_zeros(test_device(), ACCEL_UINT8, SHAPE(BYTES));
    accel_tensor *before = accel_tensor_copy(tensor, NULL);
    if (_i) { /* its work outlives it */
        accel_stream_close(own);
        own_stream_destroy(handle);
    }
    accel_stream_select(NULL);
    accel_tensor *copy = accel_tensor_copy(tensor, NULL);
    bytes_fill(stream, tensor, 9);
    assert_fails(accel_tensor_wait(copy, MILLISECONDS), ACCEL_TIMED_OUT, "not yet");
    sim->release(NULL);
    ck_assert(bytes_are(copy, 0) && bytes_are(before, 0) && bytes_are(tensor, 9));
    ck_assert_uint_eq(sim->calls("cuStreamWaitValue64"), 0);
    ck_assert_uint_eq(sim->calls("cuStreamWaitEvent"), 1);
    accel_tensor_release(copy);
    accel_tensor_release(before);
    accel_tensor_release(tensor);
    if (!_i) {
        accel_stream_close(own);
        own_stream_destroy(handle);
    }
}
END_TEST

START_TEST(closed_streams_are_reused_and_default_handles_work)
{
    accel_tensor *tensor = bytes_new(test_device(), BYTES);
    void *const handles[] = {NULL, (void *)1, (void *)2}; /* new, legacy and per-thread */
    for (int i = 0; i < 99; i++) {
        accel_stream *stream = accel_stream_open(test_device(), handles[i % 3]);
        bytes_fill(stream, tensor, (unsigned char)i);
        accel_stream_close(stream);
        ck_assert(bytes_are(tensor, (unsigned char)i));
    }
    ck_assert(!sim || sim->usage().events == 2);
    accel_tensor_release(tensor);
}
END_TEST

/* As each DLPack view does with its borrower's stream, which may be far behind. */
START_TEST(reopening_a_busy_handle_takes_no_new_timeline)
{
    need_simulator();
    accel_tensor *tensor = bytes_new(test_device(), BYTES);
    void *handle = own_stream_create(test_device());
    sim->hold(handle);
    for (int i = 0; i < 20; i++) {
        accel_stream *stream = accel_stream_open(test_device(), handle);
        bytes_fill(stream, tensor, (unsigned char)i);
        accel_stream_close(stream);
    }
    ck_assert_int_eq(sim->usage().events, 2);
    sim->release(handle);
    ck_assert(bytes_are(tensor, 19));
    own_stream_destroy(handle);
    accel_tensor_release(tensor);
}
END_TEST

static void *churn(void *shared)
{
    static atomic_uint threads; /* only for a number each */
    unsigned own_number = atomic_fetch_add(&threads, 1);
    accel_stream *own = own_number % 2 ? side_stream() : NULL;
    accel_stream_select(own);
    for (int i = 0; i < 100; i++) {
        accel_tensor *copy = accel_tensor_copy(shared, NULL);
        accel_tensor *changed = accel_tensor_share(copy);
        bytes_fill(current_stream(), changed, (unsigned char)own_number);
        require(i % 10 || (bytes_are(copy, 200) && bytes_are(changed, (unsigned char)own_number)));
        accel_tensor_release(copy);
        accel_tensor_release(changed);
    }
    accel_tensor_release(shared);
    accel_stream_close(own);
    return NULL;
}

START_TEST(threads_share_tensors_and_streams)
{
    pthread_t threads[4];
    accel_tensor *shared = bytes_filled(current_stream(), BYTES, 200);
    for (size_t i = 0; i < 4; i++)
        require(pthread_create(&threads[i], NULL, churn, accel_tensor_share(shared)) == 0);
    accel_tensor_release(shared);
    for (size_t i = 0; i < 4; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
}
END_TEST

static void hold_only_what_was_inherited(void *tensor)
{
    require(!accel_tensor_copy(tensor, cpu) && accel_last_status() == ACCEL_UNAVAILABLE);
    require(accel_tensor_wait(tensor, PATIENCE) == ACCEL_OK);
    accel_tensor_release(tensor);
    require(accel_context_synchronize(context, ACCEL_FOREVER) == ACCEL_OK);
    sleep_until_killed();
}

START_TEST(a_fork_leaves_deferred_releases_to_the_parent)
{
    need_simulator();
    accel_tensor_release(number(test_device(), 0));
    sim->hold(NULL);
    accel_tensor *tensor = number(test_device(), 5);
    accel_tensor_release(accel_tensor_copy(tensor, NULL));
    pid_t child = child_start(hold_only_what_was_inherited, tensor);
    sim->release(NULL);
    ck_assert_int_eq(number_in(tensor), 5);
    accel_tensor_release(tensor);
    assert_eventually(stats_of(context).tensors == 0);
    child_kill(child);
}
END_TEST

START_TEST(bad_calls_are_refused_by_name)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT, early = ACCEL_FAILED_PRECONDITION;
    accel_stream *stream = current_stream();
    accel_tensor *on_host = number(cpu, 1);
    accel_tensor *tensor = number(test_device(), 2);
    assert_null(accel_stream_open(cpu, NULL), bad, "is not a GPU");
    assert_null(accel_stream_current(NULL), bad, "device is NULL");
    assert_fails(accel_stream_set_waiting(stream, (accel_waiting)7), bad, "unknown waiting 7");
    assert_fails(accel_stream_begin(stream, 1, NULL), bad, "uses is NULL");
    assert_fails(accel_stream_begin(stream, 1, &(accel_stream_use){0}), bad, "tensor is NULL");
    assert_fails(accel_stream_begin(stream, 1, &(accel_stream_use){on_host, .flags = 2}), bad,
                 "unknown flags in 0x2");
    assert_fails(accel_stream_begin(stream, 1, &(accel_stream_use){.tensor = on_host}), bad,
                 "is on GPU:0");
    assert_fails(accel_stream_end(stream), early, "has not called");
    assert_fails(accel_tensor_wait(tensor, -2), bad, "timeout is -2");
    assert_fails(accel_tensor_to_data(tensor, &(int32_t){0}, 4), bad, "8 bytes, not 4");

    assert_ok(accel_stream_begin(stream, 1,
                                 &(accel_stream_use){tensor, .flags = ACCEL_STREAM_USE_WRITE}));
    assert_fails(accel_stream_begin(stream, 0, NULL), early, "between");
    assert_null(accel_tensor_copy(tensor, NULL), early, "between");
    assert_null(accel_tensor_data(tensor), early, "between");
    assert_fails(accel_tensor_wait(tensor, ACCEL_FOREVER), early, "between");
    assert_ok(accel_stream_end(stream));
    accel_stream_close(stream); /* a default stream stays */
    ck_assert_int_eq(number_in(tensor), 2);
    accel_tensor_release(tensor);
    accel_tensor_release(on_host);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu order");
    TCase *tests = test_case_gpu(suite, "order");
    tcase_add_test(tests, handing_over_a_finished_tensor_makes_no_driver_call);
    tcase_add_loop_test(tests, a_tensor_sent_before_it_is_finished_arrives_with_its_final_values, 0,
                        sim ? 4 : 2);
    tcase_add_test(tests, an_unfinished_tensor_can_be_given_and_is_then_written_in_place);
    tcase_add_loop_test(tests, a_block_is_not_reused_while_a_queued_read_needs_it, 0, HOLDERS);
    tcase_add_test(tests, a_stream_reuses_its_own_blocks_however_far_ahead_it_is);
    tcase_add_loop_test(tests, streams_of_one_process_are_ordered_by_events, 0, 2);
    tcase_add_test(tests, closed_streams_are_reused_and_default_handles_work);
    tcase_add_test(tests, reopening_a_busy_handle_takes_no_new_timeline);
    tcase_add_test(tests, threads_share_tensors_and_streams);
    tcase_add_test(tests, a_fork_leaves_deferred_releases_to_the_parent);
    tcase_add_test(tests, bad_calls_are_refused_by_name);
    return suite;
}
