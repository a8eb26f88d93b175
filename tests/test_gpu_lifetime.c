/* GPU memory across processes: their deaths, their forks and their different views of the GPUs. */
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/gpu_memory.h"
#include "tests/support/peer.h"

enum { SEED = 9, ELEMENTS = 5000 };

static void give_pattern(const char *gpu)
{
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    accel_tensor *tensor = gpu_patterned(gpu_named(gpu), SEED, ELEMENTS);
    require(accel_channel_give(channel, tensor, PATIENCE) == ACCEL_OK);
}

static void produce(void *unused)
{
    (void)unused;
    give_pattern("GPU:0");
}

static void produce_and_stay(void *unused)
{
    produce(unused);
    sleep_until_killed();
}

static accel_tensor *receive(const char *name)
{
    accel_channel *channel = channel_with(name, ACCEL_RECV, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    accel_tensor *tensor = accel_channel_recv(channel, PATIENCE);
    require(tensor);
    accel_channel_close(channel);
    return tensor;
}

static void check_and_return(accel_tensor *tensor)
{
    const accel_device *gpu = accel_tensor_device(tensor);
    ck_assert_msg(gpu_has_pattern(tensor, SEED), "%s", accel_last_error());
    accel_tensor_release(tensor);
    assert_eventually(all_is_returned(gpu));
}

START_TEST(a_tensor_outlives_its_producer)
{
    bool is_killed = _i;
    pid_t producer = child_start(is_killed ? produce_and_stay : produce, NULL);
    accel_tensor *tensor = receive("c");
    (is_killed ? child_kill : child_join)(producer);
    assert_eventually(stats_of(context).members == 1);
    ck_assert_uint_eq(driver_calls(), 0);
    check_and_return(tensor);
}
END_TEST

START_TEST(a_process_with_no_descriptor_to_spare_is_told_so)
{
    child_join(child_start(produce, NULL));
    accel_tensor *tensor = receive("c");
    gpu_named("GPU:0");
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, usual.rlim_max}), 0);
    const void *address = accel_tensor_data(tensor);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_null(address, ACCEL_RESOURCE_EXHAUSTED, "ulimit -n");
    check_and_return(tensor);
}
END_TEST

static void produce_on_both(void *unused)
{
    (void)unused;
    give_pattern("GPU:1");
    give_pattern("GPU:0");
}

START_TEST(gpus_are_matched_by_uuid)
{
    need_simulator();
    child_join(child_start(produce_on_both, NULL));
    setenv("CUDA_VISIBLE_DEVICES", "1,0", 1);
    accel_tensor *tensors[] = {receive("c"), receive("c")};
    ck_assert_str_eq(accel_device_name(accel_tensor_device(tensors[0])), "GPU:0");
    ck_assert_ptr_eq(accel_tensor_device(tensors[1]), gpu_named("GPU:1"));
    for (size_t i = 0; i < 2; i++) {
        ck_assert(gpu_has_pattern(tensors[i], SEED));
        accel_tensor_release(tensors[i]);
    }
}
END_TEST

static const struct blindness {
    const char *visible;
    const char *cause;
} blindnesses[] = {{"1", "cannot see that GPU"}, {"", "finds no GPU"}};

static void forward_unseen(void *argument)
{
    const struct blindness *blindness = argument;
    setenv("CUDA_VISIBLE_DEVICES", blindness->visible, 1);
    accel_tensor *tensor = receive("c");
    const accel_device *gpu = accel_tensor_device(tensor);
    accel_tensor *list = accel_variant_list(context, 1, &tensor);
    require(accel_channel_give(channel_named("d", ACCEL_SEND), list, PATIENCE) == ACCEL_OK);
    require(accel_device_is_gpu(gpu) && driver_calls() == 0);

    require(!accel_tensor_data(tensor) && accel_last_status() == ACCEL_UNAVAILABLE);
    require(strstr(accel_last_error(), blindness->cause));
    require(strstr(accel_last_error(), accel_device_uuid(gpu)));
    require(strcmp(accel_device_name(gpu), accel_device_uuid(gpu)) == 0);
    require(!accel_tensor_copy(tensor, cpu) && accel_last_status() == ACCEL_UNAVAILABLE);
    require(!bytes_on(gpu, ELEMENTS * 8) && accel_last_status() == ACCEL_UNAVAILABLE);
    require(accel_device_reserve(gpu, 1) == ACCEL_UNAVAILABLE && !accel_device_nearest(gpu));
    accel_tensor_release(tensor);
    require(stats_of(context).tensors == 2);
}

START_TEST(a_tensor_on_a_hidden_gpu_can_only_be_passed_on)
{
    need_simulator();
    child_join(child_start(produce, NULL));
    assert_eventually(stats_of(context).tensors == 1);
    child_join(child_start(forward_unseen, (void *)&blindnesses[_i]));
    accel_tensor *list = receive("d");
    accel_tensor *tensor = accel_variant_at(list, 0);
    accel_tensor_release(list);
    check_and_return(tensor);
}
END_TEST

static void use_inherited(void *tensor)
{
    uint64_t calls = driver_calls();
    const accel_device *gpu = accel_tensor_device(tensor);
    require(strcmp(accel_device_name(gpu), "GPU:0") == 0);
    require(!accel_tensor_data(tensor) && accel_last_status() == ACCEL_UNAVAILABLE);
    require(strstr(accel_last_error(), "forked"));
    require(!accel_device_find(context, "GPU:0") && strstr(accel_last_error(), "forked"));
    require(!bytes_on(gpu, ELEMENTS * 8) && strstr(accel_last_error(), "forked"));
    require(accel_gpu_count() == 0);
    accel_tensor_release(patterned_on(cpu, 1, 10));
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    require(accel_channel_give(channel, tensor, PATIENCE) == ACCEL_OK);
    accel_channel_close(channel);
    accel_context_close(context);
    require(driver_calls() == calls);
}

static void release_and_stay(void *tensor)
{
    accel_tensor_release(tensor);
    sleep_until_killed();
}

START_TEST(a_forked_child_keeps_tensors_but_leaves_the_driver_alone)
{
    accel_tensor *tensor = gpu_patterned(gpu_named("GPU:0"), SEED, ELEMENTS);
    pid_t bystander = child_start(release_and_stay, tensor);
    child_join(child_start(use_inherited, tensor));
    accel_tensor_release(tensor);
    check_and_return(receive("c"));
    child_kill(bystander);
}
END_TEST

START_TEST(a_survivor_brings_its_segments_to_the_next_daemon)
{
    pid_t producer = child_start(produce_and_stay, NULL);
    accel_tensor *tensor = receive("c");
    uint64_t reserved = stats_of(context).gpu_bytes_reserved;
    kill_daemon();
    ck_assert_uint_eq(stats_of(context).gpu_bytes_reserved, reserved);
    ck_assert_msg(gpu_has_pattern(tensor, SEED), "%s", accel_last_error());
    child_kill(producer);
    kill_daemon();
    check_and_return(tensor);
}
END_TEST

static void resume_soon(void *pid)
{
    sleep_ms(200);
    require(kill(*(pid_t *)pid, SIGCONT) == 0);
}

START_TEST(a_suspended_survivor_is_waited_for)
{
    pid_t producer = child_start(produce_and_stay, NULL);
    accel_tensor *tensor = receive("c");
    ck_assert_int_eq(kill(producer, SIGSTOP), 0);
    kill_daemon();
    pid_t waker = child_start(resume_soon, &producer);
    ck_assert_msg(gpu_has_pattern(tensor, SEED), "%s", accel_last_error());
    child_join(waker);
    child_kill(producer);
    check_and_return(tensor);
}
END_TEST

START_TEST(a_segment_that_only_the_daemon_held_is_lost_with_it)
{
    child_join(child_start(produce, NULL));
    accel_tensor *lost = receive("c");
    kill_daemon();
    /* Its neighbours are free, and as lost as it is. */
    accel_tensor *fresh = gpu_patterned(gpu_named("GPU:0"), SEED, ELEMENTS);
    for (int daemons = 0; daemons < 2; daemons++, kill_daemon())
        assert_null(accel_tensor_data(lost), ACCEL_DATA_LOSS, "lost with the domain's daemon");
    assert_null(accel_tensor_copy(lost, cpu), ACCEL_DATA_LOSS, "lost");
    accel_tensor_release(lost);
    check_and_return(fresh);
}
END_TEST

static void grow_for_ever(void *stage)
{
    const accel_device *gpu = gpu_named("GPU:0");
    exhaust(gpu);
    ++*(_Atomic int *)stage;
    for (;;) {
        accel_tensor *tensor = bytes_on(gpu, 100);
        require(tensor);
        accel_tensor_release(tensor);
        exhaust(gpu);
    }
}

START_TEST(a_death_during_growth_leaks_nothing)
{
    _Atomic int *stage = shared_bytes(sizeof *stage);
    uint64_t seed = 1;
    for (int round = 1; round <= 24; round++) {
        pid_t grower = child_start(grow_for_ever, stage);
        await_stage(stage, round);
        usleep((useconds_t)random_below(&seed, 3000));
        if (round % 4 == 0)
            kill_daemon();
        child_kill(grower);
    }
    assert_eventually(all_is_returned(gpu_named("GPU:0")));
}
END_TEST

/* A new domain's first block has the first record of the second shelf. */
START_TEST(a_quarantined_block_is_not_used_again)
{
    const accel_device *gpu = gpu_named("GPU:0");
    accel_tensor *tensor = bytes_on(gpu, 100);
    accel_tensor *neighbour = bytes_on(gpu, 100);
    const void *address = accel_tensor_data(tensor);
    uint64_t reserved = stats_of(context).gpu_bytes_reserved;
    int peer = peer_join(NULL);
    struct accel_msg_request request = peer_request(ACCEL_MSG_QUARANTINE);
    request.record = ACCEL_SHM_SHELF_SLABS * ACCEL_SHM_SLAB_RECORDS;
    ck_assert_int_eq(peer_exchange(peer, &request, sizeof request, NULL).status, ACCEL_OK);
    close(peer);
    for (int daemons = 0; daemons < 2; daemons++, kill_daemon()) {
        accel_tensor_release(tensor);
        tensor = bytes_on(gpu, 100);
        ck_assert_ptr_ne(accel_tensor_data(tensor), address);
        ck_assert_uint_eq(stats_of(context).gpu_bytes_reserved, 2 * reserved);
    }
    accel_tensor_release(neighbour);
    exhaust(gpu);
    ck_assert_uint_eq(stats_of(context).gpu_bytes_reserved, reserved);
    accel_tensor_release(tensor);
}
END_TEST

/* Stands for a hung GPU's memory: the last close() of this socket waits until *unblock is closed,
 * since it lingers over bytes that nobody reads. */
static int slow_to_close(int *unblock)
{
    static const char bytes[1 << 16];
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int slow = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, size) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0 ||
        connect(slow, (struct sockaddr *)&address, size) != 0)
        skip_test("there is no loopback interface");
    *unblock = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    close(listener);
    while (send(slow, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
        continue;
    const struct linger for_an_hour = {1, 3600};
    ck_assert_int_eq(setsockopt(slow, SOL_SOCKET, SO_LINGER, &for_an_hour, sizeof for_an_hour), 0);
    return slow;
}

START_TEST(memory_that_is_slow_to_be_freed_holds_up_no_request)
{
    int unblock, slow = slow_to_close(&unblock), peer = peer_join(NULL);
    struct accel_msg_request request = peer_request(ACCEL_MSG_GROW);
    request.memory = (struct accel_msg_memory){.bytes = 100,
                                               .bucket = ACCEL_SHM_POOL_GPU |
                                                         peer_ask(peer, ACCEL_MSG_GPU, NULL).index,
                                               .attached_bytes = ACCEL_SHM_HUGE_PAGE};
    ck_assert_int_eq(peer_ask_with(peer, request, slow, 1).status, ACCEL_OK);
    close(slow);

    request.type = ACCEL_MSG_RECALL;
    ck_assert_int_eq(peer_exchange(peer, &request, sizeof request, NULL).status, ACCEL_INTERRUPTED);
    ck_assert_uint_eq(stats_of(context).gpu_bytes_reserved, 0);
    close(unblock);
    assert_eventually(peer_exchange(peer, &request, sizeof request, NULL).status == ACCEL_OK);
    close(peer);
}
END_TEST

const bool suite_runs_on_gpu = true;

Suite *test_suite(void)
{
    Suite *suite = suite_create("GPU lifetime");
    TCase *members = test_case_gpu(suite, "members");
    tcase_add_loop_test(members, a_tensor_outlives_its_producer, 0, 2);
    tcase_add_test(members, a_process_with_no_descriptor_to_spare_is_told_so);
    tcase_add_test(members, gpus_are_matched_by_uuid);
    tcase_add_loop_test(members, a_tensor_on_a_hidden_gpu_can_only_be_passed_on, 0, 2);
    tcase_add_test(members, a_forked_child_keeps_tensors_but_leaves_the_driver_alone);
    tcase_add_test(members, a_death_during_growth_leaks_nothing);
    tcase_add_test(members, a_quarantined_block_is_not_used_again);
    TCase *daemon = test_case_gpu(suite, "daemon");
    tcase_add_test(daemon, a_survivor_brings_its_segments_to_the_next_daemon);
    tcase_add_test(daemon, a_suspended_survivor_is_waited_for);
    tcase_add_test(daemon, a_segment_that_only_the_daemon_held_is_lost_with_it);
    tcase_add_test(test_case_host(suite, "hung GPU"),
                   memory_that_is_slow_to_be_freed_holds_up_no_request);
    return suite;
}
