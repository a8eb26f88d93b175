/* GPU segments and registered host segments: how they grow, and how they are given back. */
#include <pthread.h>
#include <unistd.h>

#include "tests/gpu_memory.h"

START_TEST(gpu_bytes_are_counted_apart_from_the_hosts)
{
    need_simulator();
    accel_domain_stats before = stats_of(context);
    accel_tensor *tensor = bytes_on(gpu_named("GPU:0"), 3 * MEBIBYTES);
    accel_domain_stats after = stats_of(context);
    ck_assert(after.tensors == 1 && after.gpu_bytes_used == 3 * MEBIBYTES);
    ck_assert(after.bytes_used == 0 && after.bytes_reserved == before.bytes_reserved);
    ck_assert_int_eq(after.gpu_bytes_reserved, sim->device_bytes());
    ck_assert_uint_eq(accel_tensor_storage_flags(tensor), 0);
    assert_prints(0, "gpu_bytes_used     3 MiB", "stat", TEST_DOMAIN);
    assert_prints(0, "", "check", TEST_DOMAIN);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(descriptors_do_not_grow_with_tensors)
{
    enum { TENSORS = 4000 };
    static accel_tensor *tensors[TENSORS];
    need_simulator();
    const accel_device *gpu = gpu_named("GPU:0");
    pid_t daemon = (pid_t)stats_of(context).daemon_pid;
    accel_tensor_release(bytes_on(gpu, 1));
    int mine = descriptors_of(getpid());
    int daemons = descriptors_of(daemon);
    uint64_t seed = 1;
    for (size_t i = 0; i < TENSORS; i++)
        ck_assert_ptr_nonnull(tensors[i] = bytes_on(gpu, (int64_t)random_below(&seed, 32 << 10)));
    int segments = sim->usage().mappings;
    ck_assert_int_le(segments, 12);
    ck_assert_int_le(descriptors_of(daemon), daemons + segments);
    ck_assert_int_le(descriptors_of(getpid()), mine + 3 * segments); /* the simulator has its own */
    accel_domain_stats stats = stats_of(context);
    ck_assert_uint_le(stats.gpu_bytes_reserved, stats.gpu_bytes_used / 2 * 3);
    for (size_t i = 0; i < TENSORS; i++)
        accel_tensor_release(tensors[i]);
    assert_eventually(all_is_returned(gpu));
    ck_assert_int_lt(descriptors_of(daemon), daemons);
}
END_TEST

START_TEST(a_small_tensor_does_not_keep_a_large_ones_segment)
{
    const accel_device *gpu = gpu_named("GPU:0");
    accel_tensor_release(bytes_on(gpu, 520 * MEBIBYTES));
    ck_assert_uint_eq(stats_of(context).gpu_bytes_reserved, 520 * MEBIBYTES);
    accel_tensor *small = bytes_on(gpu, 100);
    exhaust(gpu);
    ck_assert_uint_le(stats_of(context).gpu_bytes_reserved, 520 * MEBIBYTES / 4);
    accel_tensor_release(small);
}
END_TEST

START_TEST(a_reserve_serves_any_size_without_the_driver)
{
    need_simulator();
    const accel_device *gpu = gpu_named("GPU:0");
    assert_ok(accel_device_reserve(gpu, 32 * MEBIBYTES));
    exhaust(gpu);
    uint64_t calls = sim->calls(NULL);
    for (int64_t bytes = 1; bytes <= 32 * MEBIBYTES; bytes *= 2) {
        accel_tensor *tensor = bytes_on(gpu, bytes);
        ck_assert_ptr_nonnull(tensor);
        accel_tensor_release(tensor);
    }
    ck_assert_uint_eq(sim->calls(NULL), calls);
    ck_assert_uint_eq(stats_of(context).gpu_bytes_reserved, 32 * MEBIBYTES);
    assert_fails(accel_device_reserve(gpu, (size_t)1 << 38), ACCEL_RESOURCE_EXHAUSTED, "GPU:0");
    assert_fails(accel_device_reserve(gpu, SIZE_MAX), ACCEL_RESOURCE_EXHAUSTED,
                 "more memory than a GPU");
    assert_null(bytes_on(gpu, INT64_MAX), ACCEL_RESOURCE_EXHAUSTED, "more memory than a GPU");
}
END_TEST

static void leave_memory_idle(void *stage)
{
    accel_tensor_release(gpu_patterned(gpu_named("GPU:0"), 1, 5 * MEBIBYTES));
    ++*(_Atomic int *)stage;
    await_stage(stage, 2);
    require(sim->usage().mappings == 0);
}

START_TEST(a_full_gpu_takes_back_what_others_have_idle)
{
    need_simulator();
    setenv("CUSIM_MEMORY_MIB", "64", 1);
    _Atomic int *stage = shared_bytes(sizeof *stage);
    pid_t other = child_start(leave_memory_idle, stage);
    await_stage(stage, 1);
    const accel_device *gpu = gpu_named("GPU:0");
    accel_tensor *large = bytes_on(gpu, 60 * MEBIBYTES);
    ck_assert_msg(large, "%s", accel_last_error());
    /* There is no room for the usual segment, but there is for these. */
    accel_tensor *last[] = {bytes_on(gpu, 2 * MEBIBYTES), bytes_on(gpu, 2 * MEBIBYTES)};
    ck_assert(last[0] && last[1]);
    assert_null(bytes_on(gpu, 1), ACCEL_RESOURCE_EXHAUSTED, "CUDA_ERROR_OUT_OF_MEMORY");
    accel_tensor_release(last[0]);
    ck_assert_ptr_nonnull(last[0] = bytes_on(gpu, 1));
    ++*stage;
    child_join(other);
    accel_tensor_release(large);
    accel_tensor_release(last[0]);
    accel_tensor_release(last[1]);
}
END_TEST

static void read_and_stay(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    accel_tensor *tensor = accel_channel_recv(channel, PATIENCE);
    require(gpu_has_pattern(tensor, 5));
    accel_tensor_release(tensor);
    accel_channel_close(channel);
    sleep_until_killed();
}

START_TEST(idle_memory_leaves_every_process_that_used_it)
{
    need_simulator();
    pid_t reader = child_start(read_and_stay, NULL);
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    accel_tensor *tensor = gpu_patterned(gpu_named("GPU:0"), 5, MEBIBYTES);
    int64_t pinned = sim->usage().pinned_bytes;
    ck_assert_int_ge(pinned, 8 * MEBIBYTES);
    assert_ok(accel_channel_give(channel, tensor, PATIENCE));
    assert_eventually(stats_of(context).tensors == 0);
    accel_channel_close(channel);

    assert_eventually(sim->device_bytes() == 0 && stats_of(context).bytes_reserved == 0);
    ck_assert_uint_eq(stats_of(context).gpu_bytes_reserved, 0);
    ck_assert_int_le(sim->usage().pinned_bytes, pinned - 8 * MEBIBYTES);
    tensor = gpu_patterned(gpu_named("GPU:0"), 6, MEBIBYTES);
    ck_assert(gpu_has_pattern(tensor, 6));
    accel_tensor_release(tensor);
    child_kill(reader);
}
END_TEST

static void fill_batches(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_with("batches", ACCEL_SEND, .capacity = 2);
    for (uint64_t seed = 0; seed < 40; seed++)
        require(accel_channel_give(channel, patterned_on(cpu, seed, 4096), PATIENCE) == ACCEL_OK);
    require(sim->calls(NULL) == 0);
    accel_channel_close(channel);
}

/* Returns how often the driver was asked to register memory after the first batch. */
static uint64_t upload_batches(void)
{
    pid_t worker = child_start(fill_batches, NULL);
    accel_channel *channel = channel_with("batches", ACCEL_RECV, .capacity = 2);
    uint64_t at_first = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        accel_tensor *batch = accel_channel_recv(channel, PATIENCE);
        accel_tensor *uploaded = accel_tensor_copy(batch, gpu_named("GPU:0"));
        ck_assert_msg(gpu_has_pattern(uploaded, seed), "%s", accel_last_error());
        accel_tensor_release(uploaded);
        accel_tensor_release(batch);
        at_first = seed == 0 ? sim->calls("cuMemHostRegister") : at_first;
    }
    child_join(worker);
    accel_channel_close(channel);
    return sim->calls("cuMemHostRegister") - at_first;
}

START_TEST(a_workers_memory_is_registered_once)
{
    need_simulator();
    ck_assert_uint_eq(upload_batches(), 0);
    ck_assert_int_ge(sim->usage().pinned_bytes, 2 * MEBIBYTES);
}
END_TEST

START_TEST(a_refusal_to_register_is_remembered)
{
    need_simulator();
    setenv("CUSIM_PIN_LIMIT_KIB", "1536", 1);
    ck_assert_uint_eq(upload_batches(), 0);
}
END_TEST

static void join_with(accel_context_options options)
{
    options.size = sizeof options;
    context = accel_context_open(TEST_DOMAIN, &options);
    ck_assert_msg(context, "%s", accel_last_error());
    cpu = accel_device_current(context);
}

START_TEST(memory_that_must_not_be_pinned_is_not_registered)
{
    need_simulator();
    join_with((accel_context_options){.pinning = ACCEL_PINNING_OFF});
    accel_tensor *tensor = gpu_patterned(gpu_named("GPU:0"), 2, 4 * MEBIBYTES);
    ck_assert(gpu_has_pattern(tensor, 2));
    ck_assert_int_lt(sim->usage().pinned_bytes, 32 * MEBIBYTES);
    accel_tensor_release(tensor);
    accel_context_close(context);
}
END_TEST

START_TEST(registered_memory_makes_way_under_a_quota)
{
    need_simulator();
    join_with((accel_context_options){.quota_bytes = 32 * MEBIBYTES});
    for (int64_t mebibytes = 18; mebibytes <= 26; mebibytes += 4)
        accel_tensor_release(gpu_patterned(gpu_named("GPU:0"), 1, mebibytes * MEBIBYTES / 8));
    assert_null(bytes_on(cpu, 34 * MEBIBYTES), ACCEL_RESOURCE_EXHAUSTED, "quota");
    accel_context_close(context);
    struct cusim_usage usage = sim->usage();
    ck_assert(usage.registrations == 0 && usage.mappings == 0 && usage.reservations == 0);
}
END_TEST

static void send_from_a_reserve(void *unused)
{
    (void)unused;
    require(accel_device_reserve(cpu, 16 * MEBIBYTES) == ACCEL_OK);
    require(accel_channel_give(channel_named("c", ACCEL_SEND), patterned_on(cpu, 4, 1000), 0) ==
            ACCEL_OK);
}

/* The simulator aborts a process whose registered pages have been punched out. */
START_TEST(a_registered_segment_is_never_cut)
{
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    child_join(child_start(send_from_a_reserve, NULL));
    accel_tensor *tensor = accel_channel_recv(channel, PATIENCE);
    accel_tensor_release(accel_tensor_copy(tensor, gpu_named("GPU:0")));
    assert_eventually(stats_of(context).members == 1);
    uint64_t reserved = stats_of(context).bytes_reserved;
    accel_tensor *large = bytes_on(cpu, 20 * MEBIBYTES); /* which trims the pool first */
    ck_assert_uint_eq(stats_of(context).bytes_reserved, reserved + 20 * MEBIBYTES);
    accel_tensor *uploaded = accel_tensor_copy(tensor, gpu_named("GPU:0"));
    ck_assert(gpu_has_pattern(uploaded, 4));
    accel_tensor_release(uploaded);
    accel_tensor_release(large);
    accel_tensor_release(tensor);
    accel_channel_close(channel);
}
END_TEST

static void *churn(void *argument)
{
    uint64_t *seed = argument;
    const accel_device *gpu = gpu_named(*seed % 2 ? "GPU:1" : "GPU:0");
    for (uint64_t round = 0; round < 30; round++) {
        int64_t elements = (int64_t)1 << random_below(seed, 17);
        accel_tensor *tensor = gpu_patterned(gpu, round, elements);
        if (random_below(seed, 2))
            exhaust(gpu);
        require(gpu_has_pattern(tensor, round));
        accel_tensor_release(tensor);
    }
    return NULL;
}

static void churn_in_threads(void *first_seed)
{
    uint64_t seeds[] = {*(uint64_t *)first_seed, *(uint64_t *)first_seed + 1,
                        *(uint64_t *)first_seed + 2};
    pthread_t threads[3];
    for (size_t i = 0; i < 3; i++)
        require(pthread_create(&threads[i], NULL, churn, &seeds[i]) == 0);
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

START_TEST(segments_come_and_go_under_threads_and_processes)
{
    need_simulator();
    pid_t other = child_start(churn_in_threads, &(uint64_t){10});
    churn_in_threads(&(uint64_t){21});
    child_join(other);
    assert_eventually((exhaust(gpu_named("GPU:0")), all_is_returned(gpu_named("GPU:1"))));
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("GPU memory");
    TCase *segments = test_case_gpu(suite, "segments");
    tcase_add_test(segments, gpu_bytes_are_counted_apart_from_the_hosts);
    tcase_add_test(segments, descriptors_do_not_grow_with_tensors);
    tcase_add_test(segments, a_small_tensor_does_not_keep_a_large_ones_segment);
    tcase_add_test(segments, a_reserve_serves_any_size_without_the_driver);
    tcase_add_test(segments, a_full_gpu_takes_back_what_others_have_idle);
    tcase_add_test(segments, segments_come_and_go_under_threads_and_processes);
    tcase_add_test(test_case_gpu(suite, "idle"), idle_memory_leaves_every_process_that_used_it);
    TCase *host = test_case_gpu(suite, "host");
    tcase_add_test(host, a_workers_memory_is_registered_once);
    tcase_add_test(host, a_refusal_to_register_is_remembered);
    tcase_add_test(host, a_registered_segment_is_never_cut);
    if (!on_gpu)
        return suite;
    TCase *options = test_case_bare(suite, "options");
    tcase_add_test(options, memory_that_must_not_be_pinned_is_not_registered);
    tcase_add_test(options, registered_memory_makes_way_under_a_quota);
    return suite;
}
