/* Broadcast channels: who gets what, and subscribers, senders and daemons that come and go. */
#include <accel/hook.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/members.h"

const bool suite_runs_on_gpu = true;

enum { BOTH = ACCEL_SEND | ACCEL_RECV };

#define feed(roles, ...) channel_with("feed", roles, .flags = ACCEL_CHANNEL_BROADCAST, __VA_ARGS__)
#define feed_with(roles, more_flags)                                                               \
    channel_with("feed", roles, .flags = ACCEL_CHANNEL_BROADCAST | (more_flags))

static accel_status try_send(accel_channel *channel, int64_t value, int64_t timeout_ns)
{
    accel_tensor *tensor = number(test_device(), value);
    accel_status status = accel_channel_give(channel, tensor, timeout_ns);
    if (status != ACCEL_OK)
        accel_tensor_release(tensor);
    return status;
}

static bool is_empty(accel_channel *channel)
{
    return !accel_channel_recv(channel, 0) && accel_last_status() == ACCEL_TIMED_OUT;
}

enum { MODEL_SUBSCRIBERS = 5 };

/* Each subscriber has the values from its `oldest` up to `next`. */
struct model {
    uint64_t seed;
    uint32_t capacity;
    accel_overflow overflow;
    accel_channel *sender;
    int64_t next;
    uint64_t dropped;
    struct modelled {
        accel_channel *channel; /* or NULL */
        bool drops;
        int64_t oldest;
        uint64_t dropped;
    } subscribers[MODEL_SUBSCRIBERS];
};

#define FOR_EACH_MODELLED(each, model)                                                             \
    for (struct modelled * (each) = (model)->subscribers;                                          \
         (each) < (model)->subscribers + MODEL_SUBSCRIBERS; (each)++)

static void model_come_or_go(struct model *model, struct modelled *subscriber)
{
    if (subscriber->channel) {
        accel_channel_close(subscriber->channel);
        subscriber->channel = NULL;
        return;
    }
    accel_overflow own = (accel_overflow)random_below(&model->seed, 3);
    *subscriber = (struct modelled){feed(ACCEL_RECV, .overflow = own),
                                    (own ? own : model->overflow) == ACCEL_OVERFLOW_DROP_OLDEST,
                                    model->next, 0};
}

static bool model_is_full(const struct model *model, const struct modelled *subscriber)
{
    return subscriber->channel && model->next - subscriber->oldest == model->capacity;
}

static void model_send(struct model *model)
{
    bool is_held_back = false;
    FOR_EACH_MODELLED (each, model)
        is_held_back |= model_is_full(model, each) && !each->drops;
    require(try_send(model->sender, model->next, 0) == (is_held_back ? ACCEL_TIMED_OUT : ACCEL_OK));
    if (is_held_back)
        return;
    FOR_EACH_MODELLED (each, model) {
        if (model_is_full(model, each)) {
            each->oldest++;
            each->dropped++;
            model->dropped++;
        }
    }
    model->next++;
}

/* Returns the slowest subscriber's length. */
static size_t model_check(struct model *model)
{
    size_t count = 0;
    size_t longest = 0;
    FOR_EACH_MODELLED (each, model) {
        if (!each->channel)
            continue;
        size_t length = (size_t)(model->next - each->oldest);
        require(accel_channel_length(each->channel) == length);
        require(accel_channel_capacity(each->channel) == model->capacity);
        require(accel_channel_dropped(each->channel) == each->dropped);
        longest = length > longest ? length : longest;
        count++;
    }
    require(accel_channel_subscribers(model->sender) == count);
    require(accel_channel_length(model->sender) == longest);
    require(accel_channel_dropped(model->sender) == model->dropped);
    return longest;
}

START_TEST(random_traffic_matches_a_queue_for_each_subscriber)
{
    static const uint32_t capacities[] = {1, 3, 40};
    struct model model = {.seed = 8 + (uint64_t)_i,
                          .capacity = capacities[_i / 2],
                          .overflow = _i % 2 ? ACCEL_OVERFLOW_DROP_OLDEST : ACCEL_OVERFLOW_DEFAULT};
    model.sender = feed(ACCEL_SEND, .capacity = model.capacity, .overflow = model.overflow);
    for (int step = 0; step < SCALED(12000, 1000); step++) {
        struct modelled *one = &model.subscribers[random_below(&model.seed, MODEL_SUBSCRIBERS)];
        uint64_t draw = random_below(&model.seed, 200);
        if (draw == 0 || step < MODEL_SUBSCRIBERS)
            model_come_or_go(&model, one);
        else if (draw < (step / 1000 % 2 ? 25 : 80))
            model_send(&model);
        else if (one->channel && one->oldest < model.next)
            require(receive_number(one->channel) == one->oldest++);
        else if (one->channel)
            require(is_empty(one->channel));
        model_check(&model);
    }
    ck_assert_uint_eq(settled_stats().tensors, model_check(&model));
    assert_prints(0, "", "check", TEST_DOMAIN);
    FOR_EACH_MODELLED (each, &model)
        accel_channel_close(each->channel);
    accel_channel_close(model.sender);
    ck_assert_uint_eq(stats_of(context).channels, 0);
}
END_TEST

START_TEST(subscribers_share_one_storage_and_a_lone_one_can_own_it)
{
    accel_channel *first = feed(BOTH, );
    accel_channel *second = feed(ACCEL_RECV, );
    accel_tensor *tensor = patterned(7, 16);
    accel_tensor *view = accel_tensor_view(tensor, SHAPE(2, 4), NULL, 0);
    const void *storage = accel_tensor_data(tensor);
    accel_tensor_release(tensor);
    assert_ok(accel_channel_give(first, view, 0));
    accel_tensor *mine = accel_channel_recv(first, 0);
    accel_tensor *other = accel_channel_recv(second, 0);
    ck_assert(accel_tensor_data(mine) == storage && accel_tensor_data(other) == storage);
    ck_assert_int_eq(accel_tensor_ndim(other), 2);
    ck_assert_ptr_ne(accel_tensor_mutable_data(mine), storage);
    accel_tensor_release(mine);

    accel_channel_close(second);
    assert_ok(accel_channel_give(first, other, 0));
    other = accel_channel_recv(first, 0);
    ck_assert_ptr_eq(accel_tensor_mutable_data(other), storage);
    accel_tensor_release(other);
    accel_channel_close(first);
}
END_TEST

START_TEST(bad_options_and_roles_are_refused)
{
    accel_channel_options options = {sizeof options, ACCEL_CHANNEL_BROADCAST, .capacity = 3};
    accel_channel *plain = channel_named("plain", BOTH);
    accel_channel *sender = feed(ACCEL_SEND, .capacity = 2);
    accel_channel *subscriber = feed(ACCEL_RECV, );
    assert_null(accel_channel_open(context, "plain", BOTH, &options), ACCEL_FAILED_PRECONDITION,
                "taken by a channel");
    assert_null(accel_channel_open(context, "feed", BOTH, NULL), ACCEL_FAILED_PRECONDITION,
                "taken by a broadcast channel");
    assert_null(accel_channel_open(context, "feed", BOTH, &options), ACCEL_FAILED_PRECONDITION,
                "capacity 2, not 3");
    assert_null(accel_channel_recv(sender, 0), ACCEL_FAILED_PRECONDITION, "without ACCEL_RECV");
    assert_fails(try_send(subscriber, 1, 0), ACCEL_FAILED_PRECONDITION, "without ACCEL_SEND");
    assert_fails(try_send(sender, 1, -2), ACCEL_INVALID_ARGUMENT, "timeout");
    assert_fails(accel_channel_wait_subscribers(plain, 1, 0), ACCEL_FAILED_PRECONDITION,
                 "no broadcast channel");
    assert_fails(accel_channel_wait_subscribers(sender, ACCEL_CHANNEL_MAX_SUBSCRIBERS + 1, 0),
                 ACCEL_INVALID_ARGUMENT, "limit is 1024");
    assert_fails(accel_channel_wait_subscribers(sender, 2, MILLISECONDS), ACCEL_TIMED_OUT,
                 "1 of 2 subscribers");
    accel_channel_interrupt(sender);
    assert_fails(accel_channel_wait_subscribers(sender, 2, PATIENCE), ACCEL_INTERRUPTED, "feed");
    accel_channel_close(plain);
    accel_channel_close(sender);
    accel_channel_close(subscriber);
}
END_TEST

START_TEST(a_send_that_fails_reaches_nobody)
{
    accel_channel *sender = feed(ACCEL_SEND, .capacity = 1);
    accel_channel *quick = feed(ACCEL_RECV, );
    accel_channel *slow = feed(ACCEL_RECV, );
    accel_channel *latest = feed(ACCEL_RECV, .overflow = ACCEL_OVERFLOW_DROP_OLDEST);
    give_number(sender, 1);
    ck_assert_int_eq(receive_number(quick), 1);
    assert_fails(try_send(sender, 2, MILLISECONDS), ACCEL_TIMED_OUT, "still full");
    accel_channel_interrupt(sender);
    assert_fails(try_send(sender, 2, PATIENCE), ACCEL_INTERRUPTED, "interrupted");
    ck_assert(is_empty(quick) && accel_channel_dropped(latest) == 0);
    ck_assert_int_eq(receive_number(slow), 1);
    give_number(sender, 2);
    for (accel_channel **each = (accel_channel *[]){quick, slow, latest, NULL}; *each; each++) {
        ck_assert(receive_number(*each) == 2 && is_empty(*each));
        accel_channel_close(*each);
    }
    assert_ok(try_send(sender, 3, 0));
    ck_assert_uint_eq(settled_stats().tensors, 0);
    accel_channel_close(sender);
}
END_TEST

START_TEST(a_sender_that_blocks_leaves_the_descriptor_of_one_that_drops_readable)
{
    accel_channel *blocking = feed(BOTH, .capacity = 1, .overflow = ACCEL_OVERFLOW_BLOCK);
    accel_channel *dropping = feed(ACCEL_SEND, .overflow = ACCEL_OVERFLOW_DROP_OLDEST);
    accel_channel *follower = feed(ACCEL_RECV, );
    give_number(blocking, 1);
    int fd = accel_channel_fd(dropping, ACCEL_SEND);
    ck_assert(!is_readable(fd, 0) && !is_readable(accel_channel_fd(blocking, ACCEL_SEND), 0));
    ck_assert_int_eq(receive_number(blocking), 1);
    assert_fails(try_send(blocking, 2, 0), ACCEL_TIMED_OUT, "still full");
    ck_assert(is_readable(fd, 0) && try_send(dropping, 3, 0) == ACCEL_OK);
    ck_assert_int_eq(receive_number(follower), 3);
    accel_channel_close(blocking);
    accel_channel_close(dropping);
    accel_channel_close(follower);
}
END_TEST

START_TEST(a_senders_reset_and_rm_empty_every_queue)
{
    accel_channel *first = feed(BOTH, );
    give_number(first, 1);
    accel_channel *second = feed_with(ACCEL_RECV, ACCEL_CHANNEL_RESET);
    give_number(first, 2);
    ck_assert(accel_channel_length(first) == 2 && accel_channel_length(second) == 1);
    assert_prints(0,
                  "broadcast 2 of 64 queued for the slowest, 0 dropped; senders: 1, subscribers: 2",
                  "ls", TEST_DOMAIN);
    accel_channel_close(feed_with(ACCEL_SEND, ACCEL_CHANNEL_RESET));
    ck_assert(is_empty(first) && is_empty(second));
    give_number(first, 3);
    assert_prints(0, "", "rm", TEST_DOMAIN, "feed");
    ck_assert(is_empty(first) && is_empty(second));
    accel_channel_close(first);
    accel_channel_close(second);
}
END_TEST

static void send_one_and_sleep(void *unused)
{
    (void)unused;
    give_number(feed(ACCEL_SEND, ), 1);
    sleep_until_killed();
}

START_TEST(subscribers_learn_how_the_last_sender_went)
{
    accel_channel *subscriber = feed(ACCEL_RECV, );
    accel_channel *patient = feed_with(ACCEL_RECV, ACCEL_CHANNEL_KEEP_OPEN);
    int fd = accel_channel_fd(subscriber, ACCEL_RECV);
    pid_t child = child_start(send_one_and_sleep, NULL);
    ck_assert(receive_number(subscriber) == 1 && is_empty(subscriber));
    child_kill(child);
    ck_assert(is_readable(fd, PATIENCE / MILLISECONDS));
    assert_null(accel_channel_recv(subscriber, PATIENCE), ACCEL_PEER_DIED, "last sender");
    ck_assert(receive_number(patient) == 1 && is_empty(patient));

    accel_channel *sender = feed(ACCEL_SEND, );
    give_number(sender, 2);
    accel_channel_close(sender);
    ck_assert_int_eq(receive_number(subscriber), 2);
    assert_null(accel_channel_recv(subscriber, PATIENCE), ACCEL_CLOSED, "closed it");
    accel_channel_close(subscriber);
    accel_channel_close(patient);
}
END_TEST

static void subscribe_and_sleep(void *unused)
{
    (void)unused;
    require(feed(ACCEL_RECV, ));
    sleep_until_killed();
}

static void *send_third(void *sender)
{
    require(try_send(sender, 3, PATIENCE) == ACCEL_OK);
    return NULL;
}

/* The sender waits in the library or on its descriptor, and the daemon may die first. */
START_TEST(a_dead_subscriber_frees_its_backlog_and_a_blocked_sender)
{
    bool polls = _i % 2;
    pthread_t thread;
    accel_channel *sender = feed(BOTH, .capacity = 2);
    pid_t child = child_start(subscribe_and_sleep, NULL);
    assert_ok(accel_channel_wait_subscribers(sender, 2, PATIENCE));
    for (int64_t value = 1; value <= 2; value++) {
        give_number(sender, value);
        ck_assert_int_eq(receive_number(sender), value);
    }
    ck_assert_uint_eq(stats_of(context).tensors, 2);
    int fd = polls ? accel_channel_fd(sender, ACCEL_SEND) : -1;
    if (!polls)
        ck_assert_int_eq(pthread_create(&thread, NULL, send_third, sender), 0);
    ck_assert(!is_readable(fd, 20) && is_empty(sender));
    if (_i / 2)
        ck_assert_int_eq(kill((pid_t)stats_of(context).daemon_pid, SIGKILL), 0);
    child_kill(child);
    if (polls) {
        do /* a new daemon rings before it has reaped anybody */
            ck_assert(is_readable(fd, PATIENCE / MILLISECONDS));
        while (try_send(sender, 3, 0) == ACCEL_TIMED_OUT);
    } else {
        ck_assert_int_eq(pthread_join(thread, NULL), 0);
    }
    ck_assert_int_eq(receive_number(sender), 3);
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    ck_assert_uint_eq(accel_channel_subscribers(sender), 1);
    accel_channel_close(sender);
}
END_TEST

START_TEST(a_new_daemon_keeps_queues_and_reuses_vacant_ones)
{
    accel_channel *first = feed(BOTH, .capacity = 2);
    accel_channel *gone = feed(ACCEL_RECV, );
    accel_channel *latest = feed(ACCEL_RECV, .overflow = ACCEL_OVERFLOW_DROP_OLDEST);
    give_number(first, 1);
    accel_channel_close(gone);
    ck_assert_int_eq(kill((pid_t)stats_of(context).daemon_pid, SIGKILL), 0);
    give_number(first, 2);
    accel_channel *late = feed(ACCEL_RECV, .capacity = 2);
    assert_prints(0, "", "check", TEST_DOMAIN);
    ck_assert_int_eq(receive_number(first), 1);
    give_number(first, 3);
    ck_assert_uint_eq(accel_channel_subscribers(first), 3);
    ck_assert(receive_number(first) == 2 && receive_number(latest) == 2);
    ck_assert_int_eq(receive_number(late), 3);
    accel_channel_close(first);
    accel_channel_close(latest);
    accel_channel_close(late);
    ck_assert_uint_eq(stats_of(context).channels, 0);
}
END_TEST

static void receive_own_copy(void *inherited)
{
    require(accel_channel_length(inherited) == 0);
    int fd = accel_channel_fd(inherited, ACCEL_RECV);
    require(is_readable(fd, PATIENCE / MILLISECONDS));
    require(receive_number(inherited) == 2 && is_empty(inherited));
    accel_channel_close(inherited);
}

static void close_inherited(void *inherited)
{
    accel_channel_close(inherited);
}

START_TEST(a_forks_child_subscribes_when_it_first_receives)
{
    accel_channel *channel = feed(BOTH, );
    ck_assert_int_ge(accel_channel_fd(channel, ACCEL_RECV), 0);
    give_number(channel, 1);
    child_join(child_start(close_inherited, channel));
    ck_assert_uint_eq(accel_channel_subscribers(channel), 1);
    pid_t child = child_start(receive_own_copy, channel);
    assert_ok(accel_channel_wait_subscribers(channel, 2, PATIENCE));
    give_number(channel, 2);
    ck_assert_int_eq(receive_number(channel), 1);
    ck_assert(receive_number(channel) == 2 && is_empty(channel));
    child_join(child);
    accel_channel_close(channel);
}
END_TEST

START_TEST(each_subscriber_up_to_the_limit_has_a_descriptor_of_its_own)
{
    enum { COUNT = ACCEL_CHANNEL_MAX_SUBSCRIBERS, POLLED = 80 };
    static accel_channel *subscribers[COUNT];
    accel_channel_options options = {sizeof options, .flags = ACCEL_CHANNEL_BROADCAST};
    accel_channel *sender = feed(ACCEL_SEND, .capacity = 1);
    for (size_t i = 0; i < COUNT; i++)
        subscribers[i] = feed(ACCEL_RECV, );
    assert_null(accel_channel_open(context, "feed", BOTH, &options), ACCEL_RESOURCE_EXHAUSTED,
                "limit of 1024 subscribers");
    accel_channel_close(subscribers[0]);
    subscribers[0] = feed(ACCEL_RECV, );
    for (size_t i = 0; i < POLLED; i++)
        require(!is_readable(accel_channel_fd(subscribers[i], ACCEL_RECV), 0));
    give_number(sender, 5);
    int room = accel_channel_fd(sender, ACCEL_SEND);
    for (size_t i = 0; i < COUNT; i++) {
        int fd = i < POLLED ? accel_channel_fd(subscribers[i], ACCEL_RECV) : -1;
        require(try_send(sender, 6, 0) == ACCEL_TIMED_OUT && !is_readable(room, 0));
        require(is_readable(fd, 0) == (i < POLLED));
        require(receive_number(subscribers[i]) == 5 && is_empty(subscribers[i]));
        require(!is_readable(fd, 0));
    }
    ck_assert(is_readable(room, 0));
    for (size_t i = 0; i < COUNT; i++)
        accel_channel_close(subscribers[i]);
    accel_channel_close(sender);
}
END_TEST

enum { SENDERS = 3, STEADY = 2, MESSAGES = 2000 };

static void send_series(void *which)
{
    accel_channel *sender = feed(ACCEL_SEND, );
    for (int64_t i = 0; i < MESSAGES; i++) /* a retry must not repeat a message */
        while (try_send(sender, i * SENDERS + (intptr_t)which, i % 2 * MILLISECONDS) != ACCEL_OK)
            require(accel_last_status() == ACCEL_TIMED_OUT && sched_yield() == 0);
}

/* Whatever of a sender's comes first, all its later ones follow. `next` is -1 until then. */
static bool receive_in_order(accel_channel *subscriber, int64_t next[SENDERS])
{
    accel_tensor *tensor = accel_channel_recv(subscriber, PATIENCE);
    if (!tensor) {
        require(accel_last_status() == ACCEL_CLOSED);
        return false;
    }
    int64_t value = number_in(tensor);
    accel_tensor_release(tensor);
    require(next[value % SENDERS] == -1 || next[value % SENDERS] == value / SENDERS);
    next[value % SENDERS] = value / SENDERS + 1;
    return true;
}

static void receive_all(void *unused)
{
    (void)unused;
    accel_channel *subscriber = feed(ACCEL_RECV, );
    int64_t next[SENDERS] = {0};
    for (int i = 0; i < SENDERS * MESSAGES; i++)
        require(receive_in_order(subscriber, next));
}

static void come_and_go(void *unused)
{
    (void)unused;
    for (;;) {
        accel_channel *subscriber = feed(ACCEL_RECV, );
        int64_t next[SENDERS] = {-1, -1, -1};
        for (int i = 0; i < 10; i++)
            require(receive_in_order(subscriber, next));
        accel_channel_close(subscriber);
    }
}

START_TEST(racing_senders_reach_everyone_once_while_others_come_and_go)
{
    pid_t children[SENDERS + STEADY];
    accel_channel *channel = feed(ACCEL_SEND, .capacity = _i ? 4 : 64);
    for (size_t i = 0; i < STEADY; i++)
        children[SENDERS + i] = child_start(receive_all, NULL);
    assert_ok(accel_channel_wait_subscribers(channel, STEADY, PATIENCE));
    pid_t visitor = child_start(come_and_go, NULL);
    for (intptr_t i = 0; i < SENDERS; i++)
        children[i] = child_start(send_series, (void *)i); /* NOLINT(performance-no-int-to-ptr) */
    for (size_t i = 0; i < SENDERS + STEADY; i++)
        child_join(children[i]);
    child_kill(visitor);
    assert_eventually(accel_channel_subscribers(channel) == 0 && stats_of(context).tensors == 0);
    accel_channel_close(channel);
}
END_TEST

struct arrows {
    uint64_t ends[2][2]; /* by whether it was received */
    size_t counts[2];
};

static void note_arrow(void *state, const accel_hook_event *event)
{
    struct arrows *arrows = state;
    bool was_received = event->kind == ACCEL_EVENT_RECEIVED;
    if (was_received || event->kind == ACCEL_EVENT_SENT)
        arrows->ends[was_received][arrows->counts[was_received]++ % 2] = event->message;
}

START_TEST(hooks_debug_info_and_metrics_know_each_subscriber)
{
    struct arrows arrows = {0};
    accel_channel *older = feed(BOTH, );
    give_number(older, 1);
    ck_assert_int_eq(receive_number(older), 1);
    accel_channel *newer = feed(ACCEL_RECV, );
    accel_hook *hook = accel_hook_add(note_arrow, &arrows);
    give_number(older, 2);
    ck_assert_int_eq(receive_number(newer), 2);
    ck_assert_int_eq(receive_number(older), 2);
    accel_hook_remove(hook);
    ck_assert(arrows.counts[0] == 2 && arrows.counts[1] == 2);
    ck_assert_mem_eq(arrows.ends[0], arrows.ends[1], sizeof arrows.ends[0]);
    ck_assert(arrows.ends[0][0] != arrows.ends[0][1]);

    give_number(older, 3);
    accel_tensor *tensor = accel_channel_recv(older, 0);
    accel_debug_info *info = accel_tensor_debug_info(tensor);
    accel_holder holder = {.size = sizeof holder};
    ck_assert_uint_eq(accel_debug_info_holder_count(info), 2);
    assert_ok(accel_debug_info_holder(info, 1, &holder));
    ck_assert(holder.kind == ACCEL_HOLDER_CHANNEL && strcmp(holder.name, "feed") == 0);
    accel_debug_info_free(info);
    accel_tensor_release(tensor);

    char line[256];
    assert_prints(0, "accel_channel_length{domain=\"test\",channel=\"feed\"} 1\n", "metrics");
    assert_prints(0, "accel_channel_host_bytes{domain=\"test\",channel=\"feed\"} 64\n", "metrics");
    assert_prints(0, "accel_channel_sent_total{domain=\"test\",channel=\"feed\"} 3\n", "metrics");
    snprintf(line, sizeof line,
             "accel_subscriber_length{domain=\"test\",channel=\"feed\",member=\"%s\",pid=\"%d\","
             "subscription=\"2\"} 1\n",
             accel_context_address_space(context), (int)getpid());
    assert_prints(0, line, "metrics");
    accel_channel_close(newer);
    assert_prints(0, "channel_received_total{domain=\"test\",channel=\"feed\"} 4\n", "metrics");
    ck_assert_ptr_null(strstr(program_output, "subscription=\"2\""));
    accel_channel_close(older);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("broadcast");
    TCase *tests = test_case(suite, "delivery");
    tcase_add_loop_test(tests, random_traffic_matches_a_queue_for_each_subscriber, 0, SCALED(6, 2));
    tcase_add_test(tests, subscribers_share_one_storage_and_a_lone_one_can_own_it);
    tcase_add_test(tests, a_send_that_fails_reaches_nobody);
    tests = test_case_host(suite, "peers");
    tcase_add_test(tests, bad_options_and_roles_are_refused);
    tcase_add_test(tests, a_sender_that_blocks_leaves_the_descriptor_of_one_that_drops_readable);
    tcase_add_test(tests, a_senders_reset_and_rm_empty_every_queue);
    tcase_add_test(tests, subscribers_learn_how_the_last_sender_went);
    tcase_add_loop_test(tests, a_dead_subscriber_frees_its_backlog_and_a_blocked_sender, 0, 4);
    tcase_add_test(tests, a_new_daemon_keeps_queues_and_reuses_vacant_ones);
    tcase_add_test(tests, a_forks_child_subscribes_when_it_first_receives);
    tcase_add_test(tests, each_subscriber_up_to_the_limit_has_a_descriptor_of_its_own);
    tcase_add_loop_test(tests, racing_senders_reach_everyone_once_while_others_come_and_go, 0, 2);
    tcase_add_test(tests, hooks_debug_info_and_metrics_know_each_subscriber);
    return suite;
}
