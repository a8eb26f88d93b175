/* Tensors between processes: lifetimes, heavy traffic, and what the data path asks of the kernel.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/members.h"

const bool suite_runs_on_gpu = true;

static void send_and_exit(void *unused)
{
    (void)unused;
    join_domain();
    require(accel_channel_give(channel_named("a", ACCEL_SEND), patterned(42, 100000), 0) ==
            ACCEL_OK);
    finish_streams();
}

static void forward_and_exit(void *unused)
{
    (void)unused;
    join_domain();
    accel_tensor *tensor = accel_channel_recv(channel_named("a", ACCEL_RECV), 0);
    require(accel_channel_send(channel_named("b", ACCEL_SEND), tensor, 0) == ACCEL_OK);
}

START_TEST(a_tensor_outlives_its_senders)
{
    child_join(child_start(send_and_exit, NULL));
    child_join(child_start(forward_and_exit, NULL));
    join_domain();
    accel_channel *channel = channel_named("b", ACCEL_RECV);
    accel_tensor *tensor = accel_channel_recv(channel, 0);
    ck_assert(has_pattern(tensor) && number_in(tensor) == 42);
    ck_assert_int_eq(accel_tensor_elements(tensor), 100000);
    assert_eventually(stats_of(context).members == 1);
    ck_assert_uint_eq(settled_stats().tensors, 1);
    accel_tensor_release(tensor);
    ck_assert_uint_eq(device_bytes_used(), 0);
    accel_channel_close(channel);
    accel_context_close(context);
}
END_TEST

static void hold_half(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    for (int i = 0; i < 50; i++)
        require(accel_channel_recv(channel, PATIENCE));
    sleep_until_killed();
}

START_TEST(unread_and_held_tensors_are_freed_while_the_sender_runs_on)
{
    accel_channel *sender = channel_with("c", ACCEL_SEND, .capacity = 100);
    for (int i = 0; i < 100; i++)
        give_number(sender, i);
    pid_t receiver = child_start(hold_half, NULL);
    assert_eventually(accel_channel_length(sender) == 50);
    child_kill(receiver);
    assert_eventually(settled_stats().tensors == 50);
    ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "c", NULL), 0);
    ck_assert_uint_eq(device_bytes_used(), 0);
    accel_channel_close(sender);
}
END_TEST

static void send_then_reuse_memory(void *unused)
{
    (void)unused;
    accel_channel *channel = channel_named("c", ACCEL_SEND);
    accel_tensor *tensor = patterned(1, 1 << 18);
    require(accel_channel_send(channel, tensor, 0) == ACCEL_OK);
    accel_tensor_release(tensor);
    for (int i = 0; i < 20; i++)
        accel_tensor_release(accel_tensor_zeros(test_device(), ACCEL_UINT64, SHAPE(1 << 18)));
    finish_streams();
    accel_channel_close(channel);
}

START_TEST(a_sender_may_release_and_leave_while_the_receiver_reads)
{
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    pid_t sender = child_start(send_then_reuse_memory, NULL);
    accel_tensor *tensor = accel_channel_recv(channel, PATIENCE);
    do
        require(has_pattern(tensor) && number_in(tensor) == 1);
    while (stats_of(context).members > 1);
    child_join(sender);
    ck_assert(has_pattern(tensor) && number_in(tensor) == 1);
    accel_tensor_release(tensor);
    accel_channel_close(channel);
}
END_TEST

enum { SENDERS = 3, RECEIVERS = 3 };
#define EACH SCALED(30000, 300)

struct crowd {
    int sender;
    atomic_uchar *times_seen; /* only a count, read after the children have been joined */
};

static void send_share(void *argument)
{
    const struct crowd *crowd = argument;
    accel_channel *channel = channel_with("c", ACCEL_SEND, .capacity = 7);
    for (int i = 0; i < EACH; i++) {
        accel_tensor *tensor = patterned((uint64_t)crowd->sender * EACH + (uint64_t)i, 1 + i % 40);
        require(accel_channel_give(channel, tensor, PATIENCE) == ACCEL_OK);
    }
    finish_streams();
}

static void receive_share(void *argument)
{
    const struct crowd *crowd = argument;
    accel_channel *channel =
        channel_with("c", ACCEL_RECV, .capacity = 7, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    int64_t latest[SENDERS] = {-1, -1, -1};
    for (int i = 0; i < SENDERS * EACH / RECEIVERS; i++) {
        accel_tensor *tensor = accel_channel_recv(channel, PATIENCE);
        require(has_pattern(tensor));
        int64_t serial = number_in(tensor);
        require(serial > latest[serial / EACH]);
        latest[serial / EACH] = serial;
        crowd->times_seen[serial]++;
        accel_tensor_release(tensor);
    }
}

START_TEST(many_senders_and_receivers_deliver_each_tensor_once_and_in_order)
{
    struct crowd crowd = {.times_seen = shared_bytes((size_t)SENDERS * EACH)};
    pid_t children[SENDERS + RECEIVERS];
    for (crowd.sender = 0; crowd.sender < SENDERS + RECEIVERS; crowd.sender++)
        children[crowd.sender] =
            child_start(crowd.sender < SENDERS ? send_share : receive_share, &crowd);
    /* A recount must never find fault with a busy domain. */
    for (int i = 0; i < 20; i++)
        ck_assert_msg(run_program("accelctl", "check", TEST_DOMAIN, NULL) == 0, "%s",
                      program_output);
    for (int i = 0; i < SENDERS + RECEIVERS; i++)
        child_join(children[i]);
    int once = 0;
    for (int serial = 0; serial < SENDERS * EACH; serial++)
        once += crowd.times_seen[serial] == 1;
    ck_assert_int_eq(once, SENDERS * EACH);
}
END_TEST

enum { SPIN_NS = 2000 };
#define GAPPED_MESSAGES SCALED(1000000, 1000)

static void dawdle(uint64_t *seed)
{
    struct timespec start;
    struct timespec now;
    int64_t gap =
        random_below(seed, 8) ? 0 : SPIN_NS / 2 + (int64_t)random_below(seed, SPIN_NS * 2ULL);
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * SECONDS + now.tv_nsec - start.tv_nsec < gap);
}

static void send_with_gaps(void *unused)
{
    (void)unused;
    uint64_t seed = 6;
    accel_channel *channel = channel_with("c", ACCEL_SEND, .spin_ns = SPIN_NS);
    for (uint64_t i = 0; i < GAPPED_MESSAGES; i++) {
        require(accel_channel_give(channel, patterned(i, 9), PATIENCE) == ACCEL_OK);
        dawdle(&seed);
    }
    finish_streams();
}

static void ignore_signal(int number)
{
    (void)number;
}

START_TEST(gaps_near_the_sleep_threshold_and_signals_lose_nothing)
{
    accel_channel *channel = channel_with("c", ACCEL_RECV, .spin_ns = SPIN_NS);
    pid_t sender = child_start(send_with_gaps, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    ualarm(500, 500);
    int64_t intact = 0;
    for (int64_t i = 0; i < GAPPED_MESSAGES; i++) {
        accel_tensor *tensor = accel_channel_recv(channel, PATIENCE);
        intact += has_pattern(tensor) && number_in(tensor) == i;
        accel_tensor_release(tensor);
    }
    ualarm(0, 0);
    ck_assert_int_eq(intact, GAPPED_MESSAGES);
    child_join(sender);
    accel_channel_close(channel);
}
END_TEST

START_TEST(an_idle_receiver_sleeps)
{
    struct rusage before;
    struct rusage after;
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    getrusage(RUSAGE_THREAD, &before);
    assert_null(accel_channel_recv(channel, 500 * MILLISECONDS), ACCEL_TIMED_OUT, "empty");
    getrusage(RUSAGE_THREAD, &after);
    long sleeps = after.ru_nvcsw - before.ru_nvcsw;
    ck_assert_msg(sleeps >= 1 && sleeps <= 20, "it slept %ld times", sleeps);
    accel_channel_close(channel);
}
END_TEST

/* From here on, any system call but exit_group kills this process. */
static bool forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

static void use_data_path(accel_channel *channel, accel_variable *variable, int64_t serial)
{
    accel_tensor *tensor = patterned((uint64_t)serial, serial % 2 ? 8 : 300);
    accel_tensor *view = accel_tensor_view(tensor, SHAPE(2, 2), NULL, 0);
    accel_tensor *list = accel_variant_list(context, 2, (accel_tensor *[]){tensor, view});
    require(accel_variable_assign(variable, list) == ACCEL_OK);
    require(accel_channel_send(channel, view, 0) == ACCEL_OK);
    require(accel_channel_give(channel, tensor, 0) == ACCEL_OK);
    require(receive_number(channel) == serial && receive_number(channel) == serial);
    accel_tensor_release(accel_variable_read(variable, NULL));
    accel_tensor_release(list);
    accel_tensor_release(view);
}

static void run_without_kernel(void *had_filter)
{
    accel_channel *channel = channel_named("c", ACCEL_SEND | ACCEL_RECV);
    accel_channel *feed =
        channel_with("feed", ACCEL_SEND | ACCEL_RECV, .flags = ACCEL_CHANNEL_BROADCAST);
    require(channel_with("feed", ACCEL_RECV, .flags = ACCEL_CHANNEL_BROADCAST,
                         .overflow = ACCEL_OVERFLOW_DROP_OLDEST));
    accel_variable *variable = accel_variable_open(context, "v");
    for (int64_t i = 0; i < 1000; i++)
        use_data_path(i % 3 ? channel : feed, variable, i);
    *(bool *)had_filter = forbid_system_calls();
    for (int64_t i = 0; i < 500000; i++)
        use_data_path(i % 3 ? channel : feed, variable, i);
    _exit(0); /* saving the counts of `make coverage` would take system calls */
}

START_TEST(the_data_path_makes_no_system_call)
{
    if (IS_SANITIZED)
        skip_test("a sanitizer's allocator makes system calls of its own");
    bool *had_filter = shared_bytes(sizeof(bool));
    child_join(child_start(run_without_kernel, had_filter));
    if (!*had_filter)
        skip_test("seccomp is not available");
    ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "v", NULL), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("handoff");
    tcase_add_test(test_case_bare(suite, "unrelated processes"), a_tensor_outlives_its_senders);
    TCase *tests = test_case(suite, "handoff");
    tcase_add_test(tests, unread_and_held_tensors_are_freed_while_the_sender_runs_on);
    tcase_add_test(tests, a_sender_may_release_and_leave_while_the_receiver_reads);
    tcase_add_test(tests, many_senders_and_receivers_deliver_each_tensor_once_and_in_order);
    tcase_add_test(tests, gaps_near_the_sleep_threshold_and_signals_lose_nothing);
    TCase *kernel = test_case_host(suite, "kernel");
    tcase_add_test(kernel, an_idle_receiver_sleeps);
    tcase_add_test(kernel, the_data_path_makes_no_system_call);
    return suite;
}
