/* Timelines: what is in them, their arrows, and merging those of dead processes. */
#include <glob.h>
#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/files.h"

static json_t *trace, *events;

static accel_profile *start(const char *folder, size_t kept)
{
    accel_profile_options options = {sizeof options, folder, kept};
    accel_profile *profile = accel_profile_start(&options);
    require(profile);
    return profile;
}

static void load(void)
{
    json_error_t error;
    json_decref(trace);
    trace = json_load_file("trace.json", JSON_REJECT_DUPLICATES, &error);
    ck_assert_msg(trace, "line %d: %s", error.line, error.text);
    events = json_object_get(trace, "traceEvents");
    ck_assert(json_is_array(events));
}

static void stop_and_merge(accel_profile *profile)
{
    assert_ok(accel_profile_stop(profile));
    accel_profile_free(profile);
    assert_ok(accel_profile_merge_timelines("out", "trace.json"));
    load();
}

static const char *text(const json_t *event, const char *key)
{
    const char *value = json_string_value(json_object_get(event, key));
    ck_assert_msg(value, "an event has no %s", key);
    return value;
}

static int64_t integer(const json_t *event, const char *key)
{
    return json_integer_value(json_object_get(event, key));
}

static int64_t nanoseconds(const json_t *event, const char *key)
{
    return llround(1000 * json_number_value(json_object_get(event, key)));
}

static bool is(const json_t *event, const char *phase, const char *name)
{
    return strcmp(text(event, "ph"), phase) == 0 && strcmp(text(event, "name"), name) == 0;
}

static int count(const char *phase, const char *name)
{
    int found = 0;
    for (size_t i = 0; i < json_array_size(events); i++)
        found += is(json_array_get(events, i), phase, name);
    return found;
}

/* The slice of that name to which a viewer binds an arrow's end, or NULL. */
static const json_t *slice_around(const json_t *end, const char *name)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *slice = json_array_get(events, i);
        int64_t into = nanoseconds(end, "ts") - nanoseconds(slice, "ts");
        if (into >= 0 && into < nanoseconds(slice, "dur") && is(slice, "X", name) &&
            integer(slice, "tid") == integer(end, "tid") &&
            integer(slice, "pid") == integer(end, "pid"))
            return slice;
    }
    return NULL;
}

struct arrow {
    const json_t *from, *to;
};

/* The arrows between slices of those names, in the order of each process's receives. */
static size_t find_arrows(const char *from, const char *to, struct arrow *arrows, size_t room)
{
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *tail = json_array_get(events, i), *head = json_array_get(events, i + 1);
        if (!is(tail, "s", "message"))
            continue;
        ck_assert(is(head, "f", "message") && strcmp(text(head, "bp"), "e") == 0);
        ck_assert_int_eq(integer(head, "id"), integer(tail, "id"));
        ck_assert_int_le(nanoseconds(tail, "ts"), nanoseconds(head, "ts"));
        struct arrow arrow = {slice_around(tail, from), slice_around(head, to)};
        if (arrow.from && arrow.to) {
            /* Perfetto would turn it round if the head's slice began first. */
            ck_assert_int_lt(nanoseconds(arrow.from, "ts"),
                             nanoseconds(slice_around(head, "arrival"), "ts"));
            ck_assert_uint_lt(found, room);
            arrows[found++] = arrow;
        }
    }
    return found;
}

static accel_channel *open_channel(const char *name, unsigned roles, uint32_t capacity)
{
    accel_channel_options options = {
        .size = sizeof options, .capacity = capacity, .flags = ACCEL_CHANNEL_KEEP_OPEN};
    return accel_channel_open(context, name, roles, &options);
}

enum { SENDERS = 2, EACH = 20, ALL = SENDERS * EACH };

/* One tensor, again and again, so that only their places in the ring tell the messages apart. */
static void send_and_die(void *unused)
{
    (void)unused;
    accel_channel *channel = open_channel("c", ACCEL_SEND, 3);
    accel_tensor *pid = number(cpu, getpid());
    for (int i = 0; i < EACH; i++)
        require(accel_channel_send(channel, pid, ACCEL_FOREVER) == ACCEL_OK);
    raise(SIGKILL);
}

START_TEST(each_receive_has_an_arrow_from_its_sender_though_that_was_killed)
{
    accel_profile *profile = start("out", 0);
    accel_channel *channel = open_channel("c", ACCEL_RECV, 3);
    pid_t children[SENDERS];
    for (int i = 0; i < SENDERS; i++)
        children[i] = child_start(send_and_die, NULL);
    int64_t senders[ALL];
    for (int i = 0; i < ALL; i++)
        senders[i] = number_in(accel_channel_recv(channel, 20 * SECONDS));
    for (int i = 0; i < SENDERS; i++)
        ck_assert_int_eq(waitpid(children[i], NULL, 0), children[i]);
    accel_channel_close(channel);
    stop_and_merge(profile);

    struct arrow arrows[ALL];
    ck_assert_uint_eq(find_arrows("send c", "recv c", arrows, ALL), ALL);
    for (int i = 0; i < ALL; i++) {
        ck_assert_int_eq(integer(arrows[i].from, "pid"), senders[i]);
        ck_assert_int_eq(integer(arrows[i].to, "pid"), getpid());
        for (int earlier = 0; earlier < i; earlier++)
            ck_assert_ptr_ne(arrows[earlier].from, arrows[i].from);
    }
    ck_assert_int_eq(count("M", "process_name"), SENDERS + 1);
    assert_prints(0, "", "timeline", "out", "again.json");
    assert_same_bits(read_file("again.json"), read_file("trace.json"));
}
END_TEST

START_TEST(a_message_from_before_the_profile_has_no_arrow)
{
    const char *name = "\"\\\xff\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9"
                       "\u00e9\u00e9\u00e9"
                       "\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9"
                       "\u00e9\u00e9\u00e9\u00e9";
    accel_channel *channel = open_channel(name, ACCEL_SEND | ACCEL_RECV, 0);
    accel_tensor *x = number(cpu, 1);
    assert_ok(accel_channel_send(channel, x, 0));
    accel_profile *profile = start(NULL, 0);
    assert_ok(accel_channel_send(channel, x, 0));
    accel_channel_recv(channel, 0);
    accel_tensor_mutable_data(accel_channel_recv(channel, 0));
    assert_ok(accel_profile_save_timeline(profile, "trace.json"));
    accel_profile_free(profile);
    accel_channel_close(channel);
    load();

    char send[128], recv[128];
    snprintf(send, sizeof send, "send \"\\\uFFFD%.52s...", name + 3);
    snprintf(recv, sizeof recv, "recv%s", send + strlen("send"));
    struct arrow arrow;
    ck_assert_int_eq(count("X", recv), 2);
    ck_assert_uint_eq(find_arrows(send, recv, &arrow, 1), 1);
    ck_assert_int_eq(count("i", "hidden copy"), 1);
    ck_assert_int_ge(count("C", "live"), 1);
}
END_TEST

START_TEST(a_broadcast_has_an_arrow_to_each_subscriber)
{
    accel_profile *profile = start("out", 0);
    accel_channel_options options = {.size = sizeof options, .flags = ACCEL_CHANNEL_BROADCAST};
    accel_channel *ends[2];
    for (int i = 0; i < 2; i++) {
        ends[i] = accel_channel_open(context, "b", ACCEL_SEND | ACCEL_RECV, &options);
        assert_ok(accel_channel_send(ends[0], number(cpu, i), 0));
    }
    ck_assert_int_eq(number_in(accel_channel_recv(ends[1], 0)), 1);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(number_in(accel_channel_recv(ends[0], 0)), i);
    for (int i = 0; i < 2; i++)
        accel_channel_close(ends[i]);
    stop_and_merge(profile);
    struct arrow arrows[3];
    ck_assert_uint_eq(find_arrows("send b", "recv b", arrows, 3), 3);
    ck_assert_ptr_eq(arrows[0].from, arrows[2].from);
    ck_assert_int_lt(nanoseconds(arrows[1].from, "ts"), nanoseconds(arrows[0].from, "ts"));
}
END_TEST

static void serve_once(void *unused)
{
    (void)unused;
    accel_server *server = accel_server_open(context, "s", NULL);
    accel_request request;
    require(accel_server_recv(server, &request, 20 * SECONDS) == ACCEL_OK);
    require(accel_server_give(server, request.id, request.argument) == ACCEL_OK);
}

START_TEST(a_call_has_an_arrow_each_way)
{
    accel_profile *profile = start("out", 0);
    pid_t child = child_start(serve_once, NULL);
    accel_client *client = accel_client_open(context, "s", NULL);
    accel_tensor *result;
    assert_ok(accel_client_call(client, number(cpu, 1), &result, 20 * SECONDS));
    accel_client_close(client);
    child_join(child);
    stop_and_merge(profile);
    struct arrow arrow;
    ck_assert_uint_eq(find_arrows("call s", "recv s", &arrow, 1), 1);
    ck_assert_uint_eq(find_arrows("reply s", "call s", &arrow, 1), 1);
    ck_assert_int_eq(integer(arrow.from, "pid"), child);
}
END_TEST

static void come_last(void *told)
{
    accel_group *group = accel_group_open(context, "g", 1, 2);
    require(accel_channel_recv(told, 20 * SECONDS));
    require(accel_group_barrier(group, 20 * SECONDS) == ACCEL_OK);
}

START_TEST(a_collective_has_an_arrow_from_the_rank_that_came_last)
{
    accel_profile *profile = start("out", 0);
    accel_channel *told = open_channel("c", ACCEL_SEND | ACCEL_RECV, 0);
    pid_t child = child_start(come_last, told);
    accel_group *group = accel_group_open(context, "g", 0, 2);
    ck_assert_int_eq(accel_group_barrier(group, MILLISECONDS), ACCEL_TIMED_OUT);
    accel_scope_clear_error(ACCEL_TIMED_OUT);
    assert_ok(accel_channel_give(told, number(cpu, 1), 0));
    assert_ok(accel_group_wait(group, NULL, 20 * SECONDS));
    child_join(child);
    accel_group_close(group);
    accel_channel_close(told);
    stop_and_merge(profile);
    struct arrow arrow;
    ck_assert_uint_eq(find_arrows("barrier g", "group_wait g", &arrow, 1), 1);
    ck_assert_int_eq(integer(arrow.from, "pid"), child);
}
END_TEST

START_TEST(only_the_latest_events_are_kept)
{
    accel_tensor *x = number(cpu, 1);
    accel_profile *profile = start("out", 8);
    for (int i = 0; i < 100; i++)
        accel_tensor_release(i < 92 ? accel_neg(x) : accel_abs(x));
    stop_and_merge(profile);
    ck_assert_int_eq(count("X", "neg"), 0);
    ck_assert_int_eq(count("X", "abs") + count("C", "live"), 8);
}
END_TEST

static void work_for_ever(void *ready)
{
    accel_tensor *x = number(cpu, 1);
    for (int i = 0;; i++) {
        accel_tensor_release(accel_neg(x));
        if (i == 64)
            accel_channel_send(ready, x, ACCEL_FOREVER);
    }
}

static void assert_only_whole_events(int at_least)
{
    ck_assert_int_ge(count("X", "neg"), at_least);
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        ck_assert_msg(is(event, "X", "neg") || is(event, "X", "send c") || is(event, "C", "live") ||
                          is(event, "M", "process_name"),
                      "%s", json_dumps(event, 0));
    }
}

START_TEST(processes_are_merged_while_they_run_and_after_any_kill)
{
    accel_channel *ready = open_channel("c", ACCEL_SEND | ACCEL_RECV, 0);
    for (int i = 0; i < 8; i++) {
        accel_profile *profile = start("out", 32);
        pid_t child = child_start(work_for_ever, ready);
        accel_profile_free(profile);
        ck_assert_ptr_nonnull(accel_channel_recv(ready, 20 * SECONDS));
        assert_ok(accel_profile_merge_timelines("out", "trace.json"));
        load();
        assert_only_whole_events(8 * i);
        child_kill(child);
    }
    accel_channel_close(ready);
}
END_TEST

START_TEST(damaged_files_give_valid_json_or_an_error)
{
    accel_profile *profile = start("out", 0);
    accel_channel *channel = open_channel("c", ACCEL_SEND | ACCEL_RECV, 0);
    for (int i = 0; i < 4; i++) {
        accel_channel_give(channel, number(cpu, i), 0);
        accel_channel_recv(channel, 0);
    }
    accel_channel_close(channel);
    stop_and_merge(profile);
    glob_t found;
    ck_assert_int_eq(glob("out/*.events", 0, NULL, &found), 0);
    accel_tensor *file = read_file(found.gl_pathv[0]);
    globfree(&found);
    unsigned char *bytes = accel_tensor_mutable_data(file);
    const size_t size = (size_t)accel_tensor_elements(file), magic = 16;

    write_file("out/empty.events", "", 0);
    write_file("out/twin.events", bytes, size);
    assert_ok(accel_profile_merge_timelines("out", "trace.json"));
    load();
    ck_assert_int_eq(count("M", "process_name"), 2);
    ck_assert_int_ne(integer(json_array_get(events, 0), "pid"),
                     integer(json_array_get(events, json_array_size(events) - 1), "pid"));
    for (uint64_t round = 0, seed = 1; round < 20; round++) {
        for (int i = 0; i < 20; i++)
            bytes[magic + random_below(&seed, size - magic)] = (unsigned char)random_next(&seed);
        write_file("out/twin.events", bytes, magic + random_below(&seed, size - magic));
        assert_ok(accel_profile_merge_timelines("out", "trace.json"));
        load();
    }
    write_file("out/twin.events", "something else", 14);
    assert_prints(1, "twin.events\": it is no file of events", "timeline", "out", "trace.json");
    assert_prints(1, "has no .events files", "timeline", ".", "trace.json");
    assert_prints(1, "cannot list it", "timeline", "none", "trace.json");
    load();
}
END_TEST

static void profile_with_small_files(void *unused)
{
    (void)unused;
    struct rlimit usual;
    require(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max}) == 0);
    accel_profile *in_files = start("out", 0), *in_memory = start(NULL, 0);
    for (int i = 0; i < 100; i++)
        require(accel_neg(number(cpu, i)));
    require(accel_profile_stop(in_files) == ACCEL_RESOURCE_EXHAUSTED);
    require(accel_profile_save_timeline(in_memory, "trace.json") == ACCEL_RESOURCE_EXHAUSTED);
    require(access("trace.json", F_OK) != 0);
    require(setrlimit(RLIMIT_FSIZE, &usual) == 0);
}

START_TEST(a_limit_on_files_is_an_error_and_no_signal)
{
    child_join(child_start(profile_with_small_files, NULL));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("timeline");
    TCase *all = test_case_in_folder(suite, "timeline");
    tcase_add_test(all, each_receive_has_an_arrow_from_its_sender_though_that_was_killed);
    tcase_add_test(all, a_message_from_before_the_profile_has_no_arrow);
    tcase_add_test(all, a_broadcast_has_an_arrow_to_each_subscriber);
    tcase_add_test(all, a_call_has_an_arrow_each_way);
    tcase_add_test(all, a_collective_has_an_arrow_from_the_rank_that_came_last);
    tcase_add_test(all, only_the_latest_events_are_kept);
    tcase_add_test(all, processes_are_merged_while_they_run_and_after_any_kill);
    tcase_add_test(all, damaged_files_give_valid_json_or_an_error);
    tcase_add_test(all, a_limit_on_files_is_an_error_and_no_signal);
    return suite;
}
