/* Streams run late, in no order but the one asked for, and go on after their process has died. */
#include "tests/sim/tests/common.h"

#include <pthread.h>

static void assert_stuck(CUstream which)
{
    sleep_ms(20);
    GIVES(cuStreamQuery(which), CUDA_ERROR_NOT_READY);
}

START_TEST(pinned_sources_are_read_late_and_pageable_ones_at_once)
{
    start();
    struct host host = host_new();
    uint32_t pageable = 1;
    CUdeviceptr memory = map(create());
    host_register(host);
    sim->hold(NULL);
    OK(cuMemcpyHtoDAsync(memory, (void *)host.words, 4, stream));
    OK(cuMemcpyHtoDAsync(memory + 4, &pageable, 4, stream));
    OK(cuMemcpyHtoD(memory + 64, &pageable, 4));
    OK(cuMemcpyDtoD(memory + 68, memory + 64, 4));
    host.words[0] = pageable = 2;
    assert_stuck(stream);
    ck_assert_uint_eq(sim->pending(), 4);
    sim->release(NULL);
    OK(cuMemcpyDtoH((void *)&host.words[8], memory + 68, 4));
    require(host.words[8] == 1 && word_at(memory) == 2 && word_at(memory + 4) == 1);
}
END_TEST

START_TEST(work_starts_no_earlier_than_its_delay)
{
    start();
    struct host host = host_new();
    CUdeviceptr timeline = host_register(host);
    sim->delay(30000, 30000);
    int64_t before = now_ns();
    OK(cuStreamWriteValue64(stream, timeline, 1, 0));
    assert_eventually(host.words[0] == 1);
    ck_assert_int_ge(now_ns() - before, 30 * MILLISECONDS);
}
END_TEST

START_TEST(only_blocking_streams_are_ordered_with_the_legacy_stream)
{
    start();
    CUdeviceptr memory = map(create());
    CUstream blocking;
    OK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    CUstream first = _i ? blocking : CU_STREAM_LEGACY, second = _i ? CU_STREAM_LEGACY : blocking;
    sim->hold(first);
    OK(cuMemsetD32Async(memory, 1, 1, first));
    OK(cuMemsetD32Async(memory, 2, 1, second));
    ck_assert_uint_eq(word_at(memory + 64), UINT32_MAX);
    assert_stuck(second);
    sim->release(first);
    OK(cuStreamSynchronize(second));
    ck_assert_uint_eq(word_at(memory), 2);
}
END_TEST

START_TEST(a_wait_takes_the_event_as_it_is_then)
{
    start();
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    sim->hold(stream);
    OK(cuStreamWaitEvent(other, event, 0));
    OK(cuEventRecord(event, stream));
    OK(cuStreamSynchronize(other));
    GIVES(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    OK(cuStreamWaitEvent(other, event, 0));
    OK(cuEventRecord(event, NULL));
    OK(cuEventSynchronize(event));
    assert_stuck(other);
    sim->release(stream);
    OK(cuStreamSynchronize(other));
}
END_TEST

START_TEST(a_value_wait_compares_signed_and_a_cpu_store_ends_it)
{
    start();
    struct host host = host_new();
    CUdeviceptr timeline = host_register(host);
    GIVES(cuStreamWaitValue64(stream, timeline + 4, 1, 0), INVALID);
    GIVES(cuStreamWaitValue64(stream, timeline, 1, CU_STREAM_WAIT_VALUE_FLUSH),
          CUDA_ERROR_NOT_SUPPORTED);
    GIVES(cuStreamWriteValue64(stream, timeline, 1, CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER),
          INVALID);
    host.words[0] = UINT64_MAX;
    OK(cuStreamWaitValue64(stream, timeline, 5, CU_STREAM_WAIT_VALUE_GEQ));
    assert_stuck(stream);
    host.words[0] = 6;
    OK(cuStreamSynchronize(stream));
}
END_TEST

START_TEST(a_wait_for_a_later_write_deadlocks_in_serial_mode)
{
    setenv("CUSIM_SERIAL", _i ? "1" : "0", 1);
    start();
    struct host host = host_new();
    CUdeviceptr timeline = host_register(host);
    OK(cuStreamWaitValue64(stream, timeline, 1, 0));
    OK(cuStreamWriteValue64(other, timeline, 1, 0));
    if (_i) {
        assert_stuck(other);
        host.words[0] = 1;
    }
    OK(cuStreamSynchronize(stream));
}
END_TEST

static void *store_later(void *word)
{
    sleep_ms(20);
    __atomic_store_n((uint64_t *)word, 1, __ATOMIC_RELEASE);
    return NULL;
}

START_TEST(calls_block_behind_a_wait_when_draining_or_when_the_queue_is_full)
{
    setenv(_i < 3 ? "CUSIM_DRAINING" : "CUSIM_QUEUE_DEPTH", "1", 1);
    start();
    struct host host = host_new();
    CUdeviceptr timeline = host_register(host), memory = map(create());
    pthread_t thread;
    OK(cuStreamWaitValue64(stream, timeline, 1, 0));
    require(pthread_create(&thread, NULL, store_later, (void *)host.words) == 0);
    if (_i == 0)
        sample("sample_sum");
    else if (_i == 1)
        host_register(host_new());
    else if (_i == 2)
        OK(cuMemUnmap(memory, GRANULE));
    else
        OK(cuMemsetD8Async(memory, 0, 1, stream));
    require(__atomic_load_n(host.words, __ATOMIC_ACQUIRE) == 1 && pthread_join(thread, NULL) == 0);
}
END_TEST

enum ordering { BY_EVENT, BY_VALUE, BY_POLLING, UNORDERED, ORDERINGS };

/* A kernel reads what another stream writes: before it, or as an early reuse would, after it. */
START_TEST(only_unordered_conflicts_are_races)
{
    enum ordering ordering = _i % ORDERINGS;
    bool writes_first = _i / ORDERINGS;
    start();
    struct host host = host_new();
    CUdeviceptr timeline = host_register(host), block = map(create()), neighbour = block + 64;
    CUevent event;
    OK(cuEventCreate(&event, 0));
    sim->tolerate_races();
    sim->hold(NULL);
    OK(writes_first ? cuMemsetD32Async(block, 1, 16, stream) : scale(neighbour, block, 16, stream));
    OK(cuEventRecord(event, stream));
    OK(cuStreamWriteValue64(stream, timeline, 1, 0));
    if (ordering == BY_EVENT)
        OK(cuStreamWaitEvent(other, event, 0));
    if (ordering == BY_VALUE)
        OK(cuStreamWaitValue64(other, timeline, 1, 0));
    if (ordering == BY_POLLING) {
        sim->release(NULL);
        assert_eventually(host.words[0] == 1);
    }
    OK(writes_first ? scale(neighbour, block, 16, other) : cuMemsetD32Async(block, 1, 16, other));
    sim->release(NULL);
    OK(cuCtxSynchronize());
    ck_assert_uint_eq(sim->races(), ordering == UNORDERED);
}
END_TEST

START_TEST(shared_reads_and_atomics_and_adjacent_writes_are_no_races)
{
    start();
    CUdeviceptr block = map(create()), total = block + 1024;
    sim->hold(NULL);
    for (int i = 0; i < 2; i++) {
        CUstream on = i ? stream : other;
        OK(scale(block + 64 + 64 * i, block, 16, on));
        OK(LAUNCH("sample_sum", 1, 32, on, &block, &(int){16}, &total, &(int){true}));
    }
    sim->release(NULL);
    OK(cuCtxSynchronize());
    ck_assert_uint_eq(sim->races(), 0);
}
END_TEST

static struct {
    int descriptor;
    struct host host;
} common;

enum { TIMELINE, SUBMITTED, GO, EXECUTOR, DATA = 64 };

static CUdeviceptr map_common(void)
{
    CUmemGenericAllocationHandle handle;
    OK(import(&handle, common.descriptor));
    return map(handle);
}

static void await(int word)
{
    while (!common.host.words[word])
        sleep_ms(1);
}

/* Queues a write and its timeline value, and lets them run at GO. */
static void produce(void *unused)
{
    (void)unused;
    start();
    CUdeviceptr host = host_register(common.host), block = map_common();
    sim->hold(stream);
    OK(cuMemsetD32Async(block, 7, 1, stream));
    OK(cuMemcpyAsync(host + DATA * 8, block, 4, stream));
    OK(cuStreamWriteValue64(stream, host, 1, 0));
    common.host.words[EXECUTOR] = (uint64_t)sim->executor();
    common.host.words[SUBMITTED] = 1;
    await(GO);
    sim->release(stream);
    sleep_until_killed();
}

static pid_t start_producer(void)
{
    common.descriptor = exported_by_the_dead(&(CUdeviceptr){0});
    common.host = host_new();
    pid_t producer = child_start(produce, NULL);
    await(SUBMITTED);
    return producer;
}

static void consume(bool waits)
{
    CUdeviceptr host = host_register(common.host), block = map_common();
    sim->hold(stream);
    if (waits)
        OK(cuStreamWaitValue64(stream, host, 1, 0));
    OK(scale(block + 64, block, 1, stream));
    common.host.words[GO] = 1;
    await(TIMELINE);
    sim->release(stream);
    require(word_at(block + 64) == 14);
}

static void consume_without_waiting(void)
{
    consume(false);
}

/* The data is right either way, by luck. */
START_TEST(a_removed_wait_between_processes_is_caught)
{
    pid_t producer = start_producer();
    if (_i) {
        assert_aborts(consume_without_waiting, "which another process wrote");
    } else {
        start();
        consume(true);
    }
    child_kill(producer);
}
END_TEST

START_TEST(the_dead_go_on_writing_for_a_while)
{
    setenv("CUSIM_LINGER_MS", _i ? "50" : "0", 1);
    pid_t producer = start_producer();
    require(common.host.words[TIMELINE] == 0);
    child_kill(producer);
    assert_eventually(process_has_ended((pid_t)common.host.words[EXECUTOR]));
    require(common.host.words[TIMELINE] == (_i ? 1 : 0) && common.host.words[DATA] == (_i ? 7 : 0));
    close(common.descriptor);
    assert_eventually(sim->device_bytes() == 0);
}
END_TEST

void add_order_tests(Suite *suite)
{
    TCase *tests = test_case_bare(suite, "order");
    tcase_add_test(tests, pinned_sources_are_read_late_and_pageable_ones_at_once);
    tcase_add_test(tests, work_starts_no_earlier_than_its_delay);
    tcase_add_loop_test(tests, only_blocking_streams_are_ordered_with_the_legacy_stream, 0, 2);
    tcase_add_test(tests, a_wait_takes_the_event_as_it_is_then);
    tcase_add_test(tests, a_value_wait_compares_signed_and_a_cpu_store_ends_it);
    tcase_add_loop_test(tests, a_wait_for_a_later_write_deadlocks_in_serial_mode, 0, 2);
    tcase_add_loop_test(tests, calls_block_behind_a_wait_when_draining_or_when_the_queue_is_full, 0,
                        4);
    tcase_add_loop_test(tests, only_unordered_conflicts_are_races, 0, 2 * ORDERINGS);
    tcase_add_test(tests, shared_reads_and_atomics_and_adjacent_writes_are_no_races);
    tcase_add_loop_test(tests, a_removed_wait_between_processes_is_caught, 0, 2);
    tcase_add_loop_test(tests, the_dead_go_on_writing_for_a_while, 0, 2);
}
