/* The daemon dies, and another takes the domain over from its members. */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/members.h"

static pid_t current_daemon(void)
{
    return (pid_t)stats_of(context).daemon_pid;
}

static void leave_things_behind(void *unused)
{
    (void)unused;
    accel_tensor *weights = patterned(5, 1 << 19);
    accel_tensor *model = accel_variant_dict(context, 1, (const char *[]){"w"}, &weights);
    require(accel_variable_assign(accel_variable_open(context, "v"), model) == ACCEL_OK);
    accel_channel *channel = channel_with("c", ACCEL_SEND, .capacity = 5);
    give_number(channel, 1);
    give_number(channel, 2);
    accel_channel_close(channel);
}

START_TEST(a_survivor_brings_back_what_it_never_touched)
{
    child_join(child_start(leave_things_behind, NULL));
    assert_eventually(stats_of(context).members == 1);
    accel_domain_stats before = stats_of(context);
    process_kill((pid_t)before.daemon_pid);
    /* accelctl starts no daemon, and this process makes no call meanwhile. */
    assert_eventually(run_program("accelctl", "stat", TEST_DOMAIN, NULL) == 0);

    accel_domain_stats after = stats_of(context);
    ck_assert_uint_ne(after.daemon_pid, before.daemon_pid);
    ck_assert(after.members == 1 && after.channels == 1 && after.variables == 1);
    ck_assert(after.tensors == before.tensors && after.bytes_used == before.bytes_used);
    ck_assert_uint_eq(after.bytes_locked, before.bytes_locked);
    ck_assert_uint_eq(after.bytes_pinned, before.bytes_pinned);
    ck_assert_uint_eq(process_figure((pid_t)after.daemon_pid, "status", "VmLck:"),
                      before.bytes_locked - before.bytes_pinned);

    accel_channel *channel = channel_named("c", ACCEL_RECV);
    ck_assert_uint_eq(accel_channel_capacity(channel), 5);
    ck_assert_int_eq(receive_number(channel), 1);
    ck_assert_int_eq(receive_number(channel), 2);
    assert_null(accel_channel_recv(channel, PATIENCE), ACCEL_CLOSED, "closed");
    accel_channel_close(channel);

    accel_variable *variable = accel_variable_open(context, "v");
    accel_scope *scope = accel_scope_begin();
    accel_tensor_zeros(cpu, ACCEL_UINT64, SHAPE(1 << 19));
    accel_tensor *weights = accel_variant_get(accel_variable_read(variable, NULL), "w");
    ck_assert(has_pattern(weights) && number_in(weights) == 5);
    assert_ok(accel_scope_end(scope));
    accel_variable_close(variable);
    ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "v", NULL), 0);
}
END_TEST

/* Both children keep needing the daemon: for new sizes, and for names. */
static void produce(void *stop)
{
    uint64_t seed = 9;
    accel_channel *channel = channel_with("c", ACCEL_SEND, .capacity = 8);
    for (uint64_t i = 0; !*(atomic_bool *)stop; i++) {
        int64_t elements = 1 + (int64_t)random_below(&seed, 1ULL << random_below(&seed, 18));
        require(accel_channel_give(channel, patterned(i, elements), PATIENCE) == ACCEL_OK);
    }
    accel_channel_close(channel);
}

static void consume(void *received)
{
    accel_channel *channel = channel_with("c", ACCEL_RECV, .capacity = 8);
    for (accel_tensor *tensor; (tensor = accel_channel_recv(channel, PATIENCE));) {
        require(has_pattern(tensor) && number_in(tensor) == (*(_Atomic int64_t *)received)++);
        accel_tensor_release(tensor);
        accel_channel_close(channel_named("scratch", ACCEL_SEND));
    }
    require(accel_last_status() == ACCEL_CLOSED);
}

START_TEST(traffic_goes_on_through_many_deaths)
{
    /* Progress and a stop flag, which order nothing else. */
    _Atomic int64_t *received = shared_bytes(sizeof *received);
    atomic_bool *stop = shared_bytes(sizeof *stop);
    pid_t children[] = {child_start(produce, stop), child_start(consume, received)};
    for (int i = 0; i < 25; i++) {
        int64_t before = *received;
        process_kill(current_daemon());
        assert_eventually(*received > before + 20);
    }
    *stop = true;
    child_join(children[0]);
    child_join(children[1]);
    assert_eventually(stats_of(context).members == 1);
    ck_assert_uint_eq(stats_of(context).channels, 0);
}
END_TEST

static void hold_and_send(void *unused)
{
    (void)unused;
    patterned(1, 1000);
    give_number(channel_named("c", ACCEL_SEND), 1);
    sleep_until_killed();
}

START_TEST(a_member_that_dies_with_the_daemon_is_reaped_by_the_next)
{
    pid_t holder = child_start(hold_and_send, NULL);
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    int fd = accel_channel_fd(channel, ACCEL_RECV);
    ck_assert_int_eq(receive_number(channel), 1);
    assert_null(accel_channel_recv(channel, 0), ACCEL_TIMED_OUT, "empty");
    pid_t daemon = current_daemon();
    ck_assert_int_eq(kill(daemon, SIGSTOP), 0);
    child_kill(holder);
    process_kill(daemon);
    do
        ck_assert_int_eq(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 60000), 1);
    while (!accel_channel_recv(channel, 0) && accel_last_status() == ACCEL_TIMED_OUT);
    assert_error(ACCEL_PEER_DIED, "sender");
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    accel_channel_close(channel);
}
END_TEST

static void suspend(pid_t child)
{
    int status = 0;
    ck_assert_int_eq(kill(child, SIGSTOP), 0);
    ck_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
}

START_TEST(a_suspended_member_keeps_what_it_holds)
{
    pid_t holder = child_start(hold_and_send, NULL);
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    ck_assert_int_eq(receive_number(channel), 1);
    suspend(holder);
    process_kill(current_daemon());
    ck_assert_int_eq(stats_of(context).members, 2);
    ck_assert_int_eq(run_program("accelctl", "check", TEST_DOMAIN, NULL), 0);
    ck_assert_int_eq(stats_of(context).tensors, 1);
    assert_null(accel_channel_recv(channel, 0), ACCEL_TIMED_OUT, "empty");
    child_kill(holder);
    assert_null(accel_channel_recv(channel, PATIENCE), ACCEL_PEER_DIED, "sender");
    accel_channel_close(channel);
}
END_TEST

static void publish_and_stay(void *daemon)
{
    join_domain();
    assign_number(accel_variable_open(context, "v"), 7);
    accel_domain_stats stats = {.size = sizeof stats};
    require(accel_context_stats(context, &stats) == ACCEL_OK);
    *(_Atomic pid_t *)daemon = (pid_t)stats.daemon_pid; /* pairs with the parent's wait for it */
    sleep_until_killed();
}

static void find_value(void *is_there)
{
    join_domain();
    accel_tensor *value = accel_variable_read(accel_variable_open(context, "v"), NULL);
    require(*(bool *)is_there ? value && number_in(value) == 7 : !value);
}

START_TEST(a_newcomer_waits_for_the_survivors_or_their_end)
{
    bool survives = _i;
    _Atomic pid_t *daemon = shared_bytes(sizeof *daemon);
    pid_t survivor = child_start(publish_and_stay, daemon);
    assert_eventually(*daemon != 0);
    suspend(survivor);
    process_kill(*daemon);
    pid_t newcomer = child_start(find_value, &survives);
    sleep_ms(200); /* time for it to start a daemon, which must not start a second domain */
    ck_assert(!process_has_ended(newcomer));
    ck_assert_int_eq(kill(survivor, survives ? SIGCONT : SIGKILL), 0);
    child_join(newcomer);
    child_kill(survivor);
}
END_TEST

START_TEST(without_autostart_members_wait_for_a_daemon_to_be_started)
{
    const accel_context_options by_hand = {.size = sizeof by_hand,
                                           .flags = ACCEL_CONTEXT_NO_AUTOSTART};
    pid_t daemon = start_daemon_by_hand();
    assert_eventually((context = accel_context_open(TEST_DOMAIN, &by_hand)));
    cpu = accel_device_current(context);
    accel_variable *variable = accel_variable_open(context, "v");
    accel_channel *closed_meanwhile = channel_named("c", ACCEL_SEND);
    assign_number(variable, 1);
    ck_assert_int_eq(kill(daemon, _i ? SIGKILL : SIGTERM), 0);
    ck_assert_int_eq(waitpid(daemon, NULL, 0), daemon);

    assign_number(variable, 2);
    assert_null(accel_tensor_new(cpu, ACCEL_UINT8, SHAPE(1 << 24)), ACCEL_UNAVAILABLE, "no daemon");
    accel_channel_close(closed_meanwhile);
    daemon = start_daemon_by_hand();
    assert_eventually(run_program("accelctl", "stat", TEST_DOMAIN, NULL) == 0);
    ck_assert_int_eq(current_daemon(), daemon);
    ck_assert_int_eq(read_number(variable), 2);
    ck_assert_uint_eq(stats_of(context).channels, 0);
    accel_variable_close(variable);
    accel_context_close(context);
    child_kill(daemon);
}
END_TEST

static void open_anonymous(void *daemon)
{
    accel_domain_stats stats = {.size = sizeof stats};
    require(accel_context_stats(accel_context_open(NULL, NULL), &stats) == ACCEL_OK);
    *(_Atomic pid_t *)daemon = (pid_t)stats.daemon_pid; /* pairs with the parent's wait for it */
    sleep_until_killed();
}

START_TEST(the_files_of_a_domain_that_was_killed_whole_are_cleared_away)
{
    _Atomic pid_t *daemon = shared_bytes(sizeof *daemon);
    pid_t member = child_start(open_anonymous, daemon);
    assert_eventually(*daemon != 0);
    suspend(member);
    process_kill(*daemon);
    child_kill(member);
    ck_assert_int_eq(folder_entries(getenv("ACCEL_RUNTIME_DIR")), 2);
    accel_context_close(accel_context_open("another", NULL));
    assert_eventually(folder_entries(getenv("ACCEL_RUNTIME_DIR")) == 0);
}
END_TEST

START_TEST(an_anonymous_domain_can_be_joined_between_daemons)
{
    context = accel_context_open(NULL, NULL);
    for (int i = 0; i < 10; i++) {
        ck_assert_int_eq(kill(current_daemon(), SIGKILL), 0);
        accel_context *other = accel_context_open(accel_context_domain(context), NULL);
        ck_assert_msg(other, "%s", accel_last_error());
        assert_eventually(stats_of(other).members == 2);
        accel_context_close(other);
    }
    accel_context_close(context);
}
END_TEST

START_TEST(a_first_receive_needs_no_daemon)
{
    accel_channel *sender = channel_named("c", ACCEL_SEND);
    give_number(sender, 1);
    accel_context *newcomer = accel_context_open(TEST_DOMAIN, NULL);
    accel_channel *receiver = accel_channel_open(newcomer, "c", ACCEL_RECV, NULL);
    pid_t daemon = current_daemon();
    ck_assert_int_eq(kill(daemon, SIGSTOP), 0);
    ck_assert_int_eq(receive_number(receiver), 1);
    ck_assert_int_eq(kill(daemon, SIGCONT), 0);
    accel_channel_close(receiver);
    accel_context_close(newcomer);
    accel_channel_close(sender);
}
END_TEST

static int daemons_socket(void)
{
    for (int fd = 0;; fd++) {
        struct sockaddr_un peer = {0};
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer - 1}) == 0 &&
            strstr(peer.sun_path, "/" TEST_DOMAIN ".sock"))
            return fd;
        ck_assert_int_lt(fd, 1024);
    }
}

static void require_no_hangup(void *unused)
{
    (void)unused;
    for (int fd = STDERR_FILENO + 1; fd < 1024; fd++) {
        struct pollfd each = {.fd = fd, .events = POLLRDHUP};
        require(poll(&each, 1, 0) >= 0 && !(each.revents & POLLRDHUP));
    }
}

/* After a death, a call may replace the socket before the library's own thread has run again. Here
 * a dead socket takes the number at once, and the one that the thread sleeps on hangs up later. */
START_TEST(a_socket_that_is_replaced_unseen_is_still_watched)
{
    int before = descriptors_of(getpid());
    int ends[2], number = daemons_socket(), first = dup(number);
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    close(ends[1]);
    sleep_ms(50); /* for it to fall asleep */
    ck_assert_int_ge(dup2(ends[0], number), 0);
    close(ends[0]);
    pid_t daemon = current_daemon();

    child_join(child_start(require_no_hangup, NULL));
    shutdown(first, SHUT_RDWR);
    close(first);
    sleep_ms(50); /* for it to look, and fall asleep again */
    assert_eventually(descriptors_of(getpid()) == before);
    process_kill(daemon);
    assert_eventually(run_program("accelctl", "stat", TEST_DOMAIN, NULL) == 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("takeover");
    TCase *tests = test_case(suite, "with a survivor");
    tcase_add_test(tests, a_survivor_brings_back_what_it_never_touched);
    tcase_add_test(tests, traffic_goes_on_through_many_deaths);
    tcase_add_test(tests, a_member_that_dies_with_the_daemon_is_reaped_by_the_next);
    tcase_add_test(tests, a_suspended_member_keeps_what_it_holds);
    tcase_add_test(tests, a_first_receive_needs_no_daemon);
    tcase_add_test(tests, a_socket_that_is_replaced_unseen_is_still_watched);
    tests = test_case_bare(suite, "from outside");
    tcase_add_test(tests, an_anonymous_domain_can_be_joined_between_daemons);
    tcase_add_loop_test(tests, a_newcomer_waits_for_the_survivors_or_their_end, 0, 2);
    tcase_add_loop_test(tests, without_autostart_members_wait_for_a_daemon_to_be_started, 0, 2);
    tcase_add_test(tests, the_files_of_a_domain_that_was_killed_whole_are_cleared_away);
    return suite;
}
