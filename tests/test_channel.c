/* Channels: order, ownership, peers coming and going, options and waking. */
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/support/members.h"

const bool suite_runs_on_gpu = true;

enum { BOTH = ACCEL_SEND | ACCEL_RECV };

START_TEST(random_traffic_matches_a_plain_queue)
{
    static const uint32_t capacities[] = {1, 2, 3, 64, 100};
    uint32_t capacity = capacities[_i / 2];
    bool drops = _i % 2;
    accel_channel *channel =
        channel_with("c", BOTH, .capacity = capacity,
                     .overflow = drops ? ACCEL_OVERFLOW_DROP_OLDEST : ACCEL_OVERFLOW_BLOCK);
    uint64_t seed = 4;
    int64_t oldest = 0;
    int64_t next = 0;
    uint64_t dropped = 0;
    for (int step = 0; step < SCALED(5000, 1000); step++) {
        bool is_full = next - oldest == capacity;
        if (random_below(&seed, 10) < (step / 500 % 2 ? 3 : 7)) {
            accel_tensor *tensor = number(test_device(), next);
            require(accel_channel_send(channel, tensor, 0) ==
                    (is_full && !drops ? ACCEL_TIMED_OUT : ACCEL_OK));
            accel_tensor_release(tensor);
            next += !is_full || drops;
            oldest += is_full && drops;
            dropped += is_full && drops;
        } else if (oldest < next) {
            require(receive_number(channel) == oldest++);
        } else {
            require(!accel_channel_recv(channel, 0) && accel_last_status() == ACCEL_TIMED_OUT);
        }
        require(accel_channel_length(channel) == (size_t)(next - oldest));
    }
    ck_assert_uint_eq(accel_channel_capacity(channel), capacity);
    ck_assert_uint_eq(accel_channel_dropped(channel), dropped);
    ck_assert_uint_eq(settled_stats().tensors, next - oldest);
    while (oldest < next)
        ck_assert_int_eq(receive_number(channel), oldest++);
    accel_channel_close(channel);
}
END_TEST

/* A plain tensor, or the only handle on a view of one. */
static accel_tensor *parcel(bool is_view)
{
    accel_tensor *tensor = patterned(7, 16);
    if (!is_view)
        return tensor;
    accel_tensor *view = accel_tensor_view(tensor, SHAPE(2, 4), NULL, 0);
    accel_tensor_release(tensor);
    return view;
}

START_TEST(a_given_tensor_has_one_holder_and_a_sent_one_two)
{
    accel_channel *channel = channel_named("c", BOTH);
    accel_tensor *tensor = parcel(_i);
    const void *storage = accel_tensor_data(tensor);
    assert_ok(accel_channel_give(channel, tensor, 0));
    tensor = accel_channel_recv(channel, 0);
    ck_assert_ptr_eq(accel_tensor_mutable_data(tensor), storage);

    assert_ok(accel_channel_send(channel, tensor, 0));
    set_elements(tensor, &(int64_t){0}, sizeof(int64_t));
    accel_tensor *received = accel_channel_recv(channel, 0);
    ck_assert_ptr_eq(accel_tensor_data(received), storage);
    ck_assert(has_pattern(received));

    assert_ok(accel_channel_give(channel, accel_tensor_share(received), 0));
    accel_tensor_release(accel_channel_recv(channel, 0));
    ck_assert(has_pattern(received));
    accel_tensor_release(received);
    accel_tensor_release(tensor);
    accel_channel_close(channel);
}
END_TEST

START_TEST(a_failed_give_leaves_the_tensor_with_the_caller)
{
    accel_channel *channel = channel_with("c", BOTH, .capacity = 1);
    give_number(channel, 1);
    accel_tensor *tensor = parcel(_i);
    const void *storage = accel_tensor_data(tensor);
    uint64_t used = device_bytes_used();
    assert_fails(accel_channel_give(channel, tensor, MILLISECONDS), ACCEL_TIMED_OUT, "still full");
    assert_fails(accel_channel_send(channel, tensor, 0), ACCEL_TIMED_OUT, "\"c\"");
    ck_assert_uint_eq(device_bytes_used(), used);
    ck_assert_ptr_eq(accel_tensor_mutable_data(tensor), storage);
    ck_assert(has_pattern(tensor));
    accel_tensor_release(tensor);
    ck_assert_int_eq(receive_number(channel), 1);
    accel_channel_close(channel);
}
END_TEST

START_TEST(a_receiver_drains_the_backlog_and_then_learns_of_the_close)
{
    accel_channel *receiver = channel_named("c", ACCEL_RECV);
    accel_channel *patient = channel_with("c", ACCEL_RECV, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    assert_null(accel_channel_recv(receiver, MILLISECONDS), ACCEL_TIMED_OUT, "still empty");
    accel_channel *first = channel_named("c", ACCEL_SEND);
    accel_channel *second = channel_named("c", ACCEL_SEND);
    accel_channel_close(first);
    assert_null(accel_channel_recv(receiver, 0), ACCEL_TIMED_OUT, "still empty");
    give_number(second, 1);
    accel_channel_close(second);
    ck_assert_int_eq(receive_number(receiver), 1);
    assert_null(accel_channel_recv(receiver, ACCEL_FOREVER), ACCEL_CLOSED,
                "last sender has closed");
    assert_null(accel_channel_recv(patient, 0), ACCEL_TIMED_OUT, "still empty");

    first = channel_named("c", ACCEL_SEND);
    assert_null(accel_channel_recv(receiver, 0), ACCEL_TIMED_OUT, "still empty");
    accel_channel_close(first);
    accel_channel_close(patient);
    accel_channel_close(receiver);
    ck_assert_uint_eq(stats_of(context).channels, 0);
}
END_TEST

START_TEST(a_backlog_counts_as_a_sender_but_an_earlier_receiver_is_forgotten)
{
    accel_tensor *tensor = number(test_device(), 1);
    accel_channel *sender = channel_with("c", ACCEL_SEND, .capacity = 1);
    accel_channel_close(channel_named("c", ACCEL_RECV));
    assert_ok(accel_channel_send(sender, tensor, 0));
    assert_fails(accel_channel_send(sender, tensor, ACCEL_FOREVER), ACCEL_CLOSED, "last receiver");
    accel_channel_close(sender);

    sender = channel_named("c", ACCEL_SEND);
    assert_fails(accel_channel_send(sender, tensor, 0), ACCEL_TIMED_OUT, "still full");
    accel_channel_close(sender);
    accel_channel *receiver = channel_named("c", ACCEL_RECV);
    ck_assert_int_eq(receive_number(receiver), 1);
    assert_null(accel_channel_recv(receiver, ACCEL_FOREVER), ACCEL_CLOSED, "closed");
    accel_channel_close(receiver);
    accel_tensor_release(tensor);
}
END_TEST

static void open_and_die(void *role)
{
    channel_named("c", *(unsigned *)role);
    sleep_ms(30); /* so that the peer is usually asleep */
    raise(SIGKILL);
}

START_TEST(a_waiter_learns_that_its_peer_died)
{
    unsigned role = _i ? ACCEL_SEND : ACCEL_RECV;
    unsigned peer_role = BOTH - role;
    accel_channel *channel = channel_with("c", role, .capacity = 1);
    pid_t peer = child_start(open_and_die, &peer_role);
    if (role == ACCEL_SEND) {
        give_number(channel, 1);
        accel_tensor *tensor = number(test_device(), 2);
        assert_fails(accel_channel_give(channel, tensor, PATIENCE), ACCEL_PEER_DIED, "receiver");
        accel_tensor_release(tensor);
        ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "c", NULL), 0);
    } else {
        assert_null(accel_channel_recv(channel, PATIENCE), ACCEL_PEER_DIED, "without closing");
    }
    child_kill(peer);
    accel_channel_close(channel);
}
END_TEST

START_TEST(reset_discards_an_earlier_run)
{
    accel_channel *sender = channel_with("c", ACCEL_SEND, .capacity = 4);
    give_number(sender, 1);
    accel_channel_close(sender);
    accel_channel *receiver =
        channel_with("c", ACCEL_RECV, .capacity = 8, .flags = ACCEL_CHANNEL_RESET);
    ck_assert_uint_eq(accel_channel_capacity(receiver), 8);
    assert_null(accel_channel_recv(receiver, 0), ACCEL_TIMED_OUT, "empty");

    sender = channel_named("c", ACCEL_SEND);
    give_number(sender, 2);
    accel_channel_close(sender);
    accel_channel_close(channel_with("c", ACCEL_RECV, .flags = ACCEL_CHANNEL_RESET));
    assert_null(accel_channel_recv(receiver, 0), ACCEL_TIMED_OUT, "empty");
    accel_channel_close(receiver);
}
END_TEST

static accel_channel *interrupted;

static void interrupt_on_signal(int number)
{
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): that it is safe is the point */
    accel_channel_interrupt(interrupted);
}

START_TEST(an_interrupt_ends_one_wait)
{
    interrupted = channel_with("c", BOTH, .spin_ns = _i ? ACCEL_FOREVER : 0);
    signal(SIGALRM, interrupt_on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    assert_null(accel_channel_recv(interrupted, PATIENCE), ACCEL_INTERRUPTED, "interrupted");
    assert_null(accel_channel_recv(interrupted, MILLISECONDS), ACCEL_TIMED_OUT, "empty");

    accel_channel_interrupt(interrupted);
    give_number(interrupted, 1);
    ck_assert_int_eq(receive_number(interrupted), 1);
    assert_null(accel_channel_recv(interrupted, PATIENCE), ACCEL_INTERRUPTED, "interrupted");
    accel_channel_close(interrupted);
}
END_TEST

START_TEST(a_descriptor_is_readable_when_a_call_would_not_wait)
{
    accel_channel *receiver = channel_with("c", ACCEL_RECV, .capacity = 1);
    accel_channel *sender = channel_named("c", ACCEL_SEND);
    accel_tensor *tensor = number(test_device(), 1);
    int can_receive = accel_channel_fd(receiver, ACCEL_RECV);
    int can_send = accel_channel_fd(sender, ACCEL_SEND);
    ck_assert_int_eq(accel_channel_fd(receiver, ACCEL_RECV), can_receive);
    for (int round = 0; round < 3; round++) {
        ck_assert(!is_readable(can_receive, 0) && is_readable(can_send, 0));
        assert_ok(accel_channel_send(sender, tensor, 0));
        ck_assert_int_eq(accel_channel_send(sender, tensor, 0), ACCEL_TIMED_OUT);
        ck_assert(is_readable(can_receive, 0) && !is_readable(can_send, 0));
        ck_assert_int_eq(receive_number(receiver), 1);
        ck_assert_ptr_null(accel_channel_recv(receiver, 0));
    }
    accel_channel_close(sender);
    ck_assert(is_readable(can_receive, 0));
    ck_assert_int_eq(accel_channel_fd(receiver, ACCEL_SEND), -1);
    assert_error(ACCEL_FAILED_PRECONDITION, "without ACCEL_SEND");
    ck_assert_int_eq(accel_channel_fd(receiver, BOTH), -1);
    assert_error(ACCEL_INVALID_ARGUMENT, "role is 3");
    accel_channel_close(receiver);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(a_poller_that_keeps_open_takes_no_ring_from_others)
{
    accel_channel *ordinary = channel_named("c", ACCEL_RECV);
    accel_channel *patient = channel_with("c", ACCEL_RECV, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    int ordinary_fd = accel_channel_fd(ordinary, ACCEL_RECV);
    int patient_fd = accel_channel_fd(patient, ACCEL_RECV);
    accel_channel *sender = channel_named("c", ACCEL_SEND);
    give_number(sender, 1);
    ck_assert(is_readable(ordinary_fd, 0) && is_readable(patient_fd, 0));
    ck_assert_int_eq(receive_number(patient), 1);
    assert_null(accel_channel_recv(ordinary, 0), ACCEL_TIMED_OUT, "empty");
    accel_channel_close(sender);
    assert_null(accel_channel_recv(patient, 0), ACCEL_TIMED_OUT, "empty");
    ck_assert(is_readable(ordinary_fd, 0) && !is_readable(patient_fd, 0));
    accel_channel_close(patient);
    accel_channel_close(ordinary);
}
END_TEST

#define POLLED_MESSAGES SCALED(20000, 500)

static void send_in_bursts(void *unused)
{
    (void)unused;
    uint64_t seed = 5;
    accel_channel *sender = channel_named("c", ACCEL_SEND);
    for (int i = 0; i < POLLED_MESSAGES; i++) {
        give_number(sender, i);
        if (random_below(&seed, 8) == 0)
            usleep(1);
    }
    finish_streams();
}

/* Unlike a sleep, poll has no timeout to cover for a lost wake-up. */
START_TEST(a_poller_misses_nothing)
{
    accel_channel *receiver = channel_named("c", ACCEL_RECV);
    int fd = accel_channel_fd(receiver, ACCEL_RECV);
    pid_t sender = child_start(send_in_bursts, NULL);
    int64_t expected = 0;
    do {
        require(is_readable(fd, 60000));
        for (accel_tensor *tensor; (tensor = accel_channel_recv(receiver, 0));) {
            require(number_in(tensor) == expected++);
            accel_tensor_release(tensor);
        }
    } while (accel_last_status() == ACCEL_TIMED_OUT);
    assert_error(ACCEL_PEER_DIED, "sender");
    ck_assert_int_eq(expected, POLLED_MESSAGES);
    child_join(sender);
    accel_channel_close(receiver);
}
END_TEST

START_TEST(names_are_any_printable_text_up_to_255_bytes)
{
    char name[257] = {0};
    memset(name, 'n', 256);
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    assert_null(accel_channel_open(context, name, BOTH, NULL), bad,
                "256 bytes, and the limit is 255");
    assert_null(accel_channel_open(context, "", BOTH, NULL), bad, "empty");
    assert_null(accel_channel_open(context, "a\nb", BOTH, NULL), bad, "control character");
    assert_null(accel_channel_open(context, NULL, BOTH, NULL), bad, "name is NULL");
    ck_assert_uint_eq(stats_of(context).channels, 0);
    const char *const names[] = {name + 1, "../a b/%s", "größe"};
    for (size_t i = 0; i < 3; i++) {
        accel_channel *channel = channel_named(names[i], BOTH);
        ck_assert_int_ge(accel_channel_fd(channel, ACCEL_RECV), 0);
        accel_channel_close(channel);
    }
}
END_TEST

#define assert_refused(status, words, ...)                                                         \
    assert_null(accel_channel_open(context, "c", BOTH, &(accel_channel_options){__VA_ARGS__}),     \
                status, words)

START_TEST(bad_options_and_calls_are_refused_by_name)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    const size_t size = sizeof(accel_channel_options);
    assert_refused(bad, "size field is 0", .capacity = 4);
    assert_refused(bad, "unknown flags", .size = size, .flags = 64);
    assert_refused(bad, "limit is 1048576", .size = size, .capacity = (1 << 20) + 1);
    assert_refused(bad, "unknown overflow", .size = size, .overflow = (accel_overflow)9);
    assert_refused(bad, "spin_ns", .size = size, .spin_ns = -2);
    assert_null(accel_channel_open(context, "c", 0, NULL), bad, "roles is 0");
    assert_null(accel_channel_open(NULL, "c", BOTH, NULL), bad, "context is NULL");

    accel_channel *receiver = channel_named("c", ACCEL_RECV);
    assert_refused(ACCEL_FAILED_PRECONDITION, "capacity 64, not 8", .size = size, .capacity = 8);
    assert_refused(ACCEL_FAILED_PRECONDITION, "it blocks", .size = size,
                   .overflow = ACCEL_OVERFLOW_DROP_OLDEST);
    assert_null(accel_variable_open(context, "c"), ACCEL_FAILED_PRECONDITION, "taken by a channel");
    accel_tensor *tensor = number(test_device(), 1);
    assert_fails(accel_channel_give(receiver, tensor, 0), ACCEL_FAILED_PRECONDITION, "ACCEL_SEND");
    assert_fails(accel_channel_send(receiver, NULL, 0), bad, "tensor is NULL");
    assert_fails(accel_channel_give(NULL, tensor, 0), bad, "channel is NULL");
    assert_null(accel_channel_recv(receiver, -2), bad, "timeout is -2");
    assert_null(accel_channel_recv(NULL, 0), bad, "channel is NULL");
    accel_tensor_release(tensor);
    accel_channel_close(receiver);
    accel_channel_close(NULL);
}
END_TEST

START_TEST(options_of_other_releases_are_understood_as_far_as_they_go)
{
    struct {
        accel_channel_options known;
        uint64_t later;
    } newer = {{.size = sizeof newer, .capacity = 5}, 1};
    assert_null(accel_channel_open(context, "c", BOTH, &newer.known), ACCEL_INVALID_ARGUMENT,
                "unknown");
    newer.later = 0;
    accel_channel *channel = channel_opened("c", BOTH, &newer.known);
    ck_assert_uint_eq(accel_channel_capacity(channel), 5);
    accel_channel_close(channel);

    newer.known.size = offsetof(accel_channel_options, capacity);
    channel = channel_opened("c", BOTH, &newer.known);
    ck_assert_uint_eq(accel_channel_capacity(channel), ACCEL_CHANNEL_DEFAULT_CAPACITY);
    accel_channel_close(channel);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("channel");
    TCase *tests = test_case(suite, "channel");
    tcase_add_loop_test(tests, random_traffic_matches_a_plain_queue, 0, 10);
    tcase_add_loop_test(tests, a_given_tensor_has_one_holder_and_a_sent_one_two, 0, 2);
    tcase_add_loop_test(tests, a_failed_give_leaves_the_tensor_with_the_caller, 0, 2);
    tcase_add_test(tests, a_receiver_drains_the_backlog_and_then_learns_of_the_close);
    tcase_add_test(tests, a_backlog_counts_as_a_sender_but_an_earlier_receiver_is_forgotten);
    tcase_add_loop_test(tests, a_waiter_learns_that_its_peer_died, 0, 2);
    tcase_add_test(tests, reset_discards_an_earlier_run);
    tcase_add_loop_test(tests, an_interrupt_ends_one_wait, 0, 2);
    tcase_add_test(tests, a_descriptor_is_readable_when_a_call_would_not_wait);
    tcase_add_test(tests, a_poller_that_keeps_open_takes_no_ring_from_others);
    tcase_add_test(tests, a_poller_misses_nothing);
    tcase_add_test(tests, names_are_any_printable_text_up_to_255_bytes);
    tcase_add_test(tests, bad_options_and_calls_are_refused_by_name);
    tcase_add_test(tests, options_of_other_releases_are_understood_as_far_as_they_go);
    return suite;
}
