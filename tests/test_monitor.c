/* accelctl top and metrics. */
#include <accel/numa.h>
#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/confine.h"
#include "tests/support/members.h"

const bool suite_runs_on_gpu = true;

/* Quotes, a backslash, a C1 control, a bad byte, a direction override, and a wide character. */
#define AWKWARD "a\"b\\c\xc2\x9b\xff\xe2\x80\xae\xe6\x97\xa5"

/* One table of a new sample, valid until the next. */
static json_t *sampled(const char *table)
{
    static json_t *sample;
    json_decref(sample);
    int status = run_program("accelctl", "top", TEST_DOMAIN, "--json", "--interval=0.01", NULL);
    sample = json_loads(program_output, 0, NULL);
    ck_assert_msg(status == 0 && sample, "%s", program_output);
    return table ? json_object_get(sample, table) : sample;
}

static json_int_t integer_in(const json_t *row, const char *key)
{
    ck_assert_msg(json_is_integer(json_object_get(row, key)), "%s: %s", key, program_output);
    return json_integer_value(json_object_get(row, key));
}

/* The row with that text or number under the key, or NULL. Takes over the value. */
static json_t *row_with(const json_t *rows, const char *key, json_t *value)
{
    json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_equal(json_object_get(json_array_get(rows, i), key), value))
            found = json_array_get(rows, i);
    json_decref(value);
    return found;
}

static json_t *row_of_process(const char *table, pid_t pid)
{
    return row_with(sampled(table), "pid", json_integer(pid));
}

static accel_tensor *mebibytes(int64_t count)
{
    return accel_tensor_new(cpu, ACCEL_UINT8, SHAPE(count * MIB));
}

static void close_and_remove(accel_variable *variable, const char *name)
{
    assert_prints(0, "", "rm", TEST_DOMAIN, name);
    accel_variable_close(variable);
}

static void hold_two_mebibytes(void *argument)
{
    require(mebibytes(2));
    *(_Atomic bool *)argument = true;
    sleep_until_killed();
}

START_TEST(memory_is_counted_by_device_and_by_member)
{
    accel_tensor *inherited = mebibytes(4);
    accel_tensor *again = accel_tensor_view(inherited, SHAPE(5), NULL, 3);
    _Atomic bool *is_ready = shared_bytes(sizeof *is_ready);
    pid_t child = child_start(hold_two_mebibytes, (void *)is_ready);
    assert_eventually(*is_ready);

    json_t *own = row_of_process("members", getpid());
    ck_assert_int_eq(integer_in(own, "tensors"), 1);
    ck_assert_int_eq(integer_in(own, "bytes"), 4 * MIB);
    ck_assert_str_eq(json_string_value(json_object_get(own, "member")),
                     accel_context_address_space(context));
    ck_assert_int_eq(integer_in(row_of_process("members", child), "bytes"), 6 * MIB);
    json_t *device = row_with(sampled("devices"), "device", json_string(accel_device_name(cpu)));
    ck_assert_int_eq(integer_in(device, "tensors"), 2);
    ck_assert_int_eq(integer_in(device, "bytes_used"), 6 * MIB);
    ck_assert_int_ge(integer_in(device, "bytes_reserved"), 6 * MIB);
    ck_assert_int_eq(integer_in(sampled(NULL), "member_count"), 2);

    child_kill(child);
    assert_eventually(!row_of_process("members", child));
    accel_tensor_release(inherited);
    accel_tensor_release(again);
}
END_TEST

START_TEST(a_gpu_goes_by_its_uuid)
{
    const accel_device *gpu = test_device();
    accel_tensor *tensor = accel_tensor_new(gpu, ACCEL_UINT8, SHAPE(MIB));
    json_t *device = row_with(sampled("devices"), "device", json_string(accel_device_uuid(gpu)));
    ck_assert_int_eq(integer_in(device, "bytes_used"), MIB);
    json_t *own = row_of_process("members", getpid());
    ck_assert_int_eq(integer_in(own, "gpu_bytes"), MIB);
    ck_assert_int_eq(integer_in(own, "bytes"), 0);
    accel_tensor_release(tensor);
}
END_TEST

START_TEST(a_channel_counts_its_traffic_over_many_laps)
{
    accel_channel *channel = channel_with("c", ACCEL_SEND | ACCEL_RECV, .capacity = 5);
    uint64_t seed = 9;
    int64_t sent = 0;
    int64_t received = 0;
    for (int round = 0; round < 6; round++) {
        for (uint64_t i = random_below(&seed, 40); i > 0; i--) {
            if (sent == received || (sent - received < 5 && random_below(&seed, 3)))
                give_number(channel, sent++);
            else
                ck_assert_int_eq(receive_number(channel), received++);
        }
        json_t *row = json_array_get(sampled("channels"), 0);
        ck_assert_int_eq(integer_in(row, "sent"), sent);
        ck_assert_int_eq(integer_in(row, "received"), received);
        ck_assert_int_eq(integer_in(row, "length"), sent - received);
        ck_assert_int_eq(integer_in(row, "bytes"), 64 * (sent - received));
    }
    assert_prints(0, "", "rm", TEST_DOMAIN, "c");
    accel_channel_close(channel);
}
END_TEST

START_TEST(a_service_holds_arguments_and_results_until_they_are_taken)
{
    accel_server *server = accel_server_open(context, "s", NULL);
    accel_client *client = accel_client_open(context, "s", NULL);
    accel_call_id id = accel_client_submit(client, mebibytes(1), 0, ACCEL_CALL_GIVE, 0);
    ck_assert_int_eq(integer_in(json_array_get(sampled("services"), 0), "bytes"), MIB);
    accel_request request;
    assert_ok(accel_server_recv(server, &request, 0));
    ck_assert_int_eq(integer_in(json_array_get(sampled("services"), 0), "bytes"), 0);
    assert_ok(accel_server_give(server, id, mebibytes(2)));
    ck_assert_int_eq(integer_in(json_array_get(sampled("services"), 0), "bytes"), 2 * MIB);
    accel_tensor_release(request.argument);
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

START_TEST(a_group_holds_what_a_rank_has_offered)
{
    accel_group *group = accel_group_open(context, "g", 0, 2);
    accel_tensor *offer = mebibytes(1);
    assert_null(accel_group_all_gather(group, offer, 0), ACCEL_TIMED_OUT, "");
    accel_tensor_release(offer);
    json_t *row = row_with(sampled("groups"), "group", json_string("g"));
    ck_assert_int_eq(integer_in(row, "ranks"), 1);
    ck_assert_int_eq(integer_in(row, "bytes"), MIB);
    assert_prints(0, "\naccel_group_host_bytes{domain=\"test\",group=\"g\"} 1048576\n", "metrics");
    accel_group_close(group);
}
END_TEST

static void churn(void *argument)
{
    (void)argument;
    accel_channel *channel = channel_named("c", ACCEL_SEND | ACCEL_RECV);
    accel_variable *variable = accel_variable_open(context, "v");
    for (uint64_t seed = 1;;) {
        accel_tensor *item = patterned(1, 1 + (int64_t)random_below(&seed, 5000));
        accel_tensor *list = accel_variant_list(context, 1, &item);
        require(accel_variable_assign(variable, list) == ACCEL_OK);
        require(accel_channel_give(channel, list, PATIENCE) == ACCEL_OK);
        accel_tensor_release(accel_channel_recv(channel, PATIENCE));
        accel_tensor_release(item);
    }
}

static bool has_rate(const char *table, const char *key)
{
    return json_number_value(json_object_get(json_array_get(sampled(table), 0), key)) > 0;
}

START_TEST(rates_are_seen_under_load_and_are_zero_without)
{
    pid_t child = child_start(churn, NULL);
    assert_eventually(has_rate("channels", "sent_per_second"));
    assert_eventually(has_rate("channels", "received_per_second"));
    assert_eventually(has_rate("variables", "writes_per_second"));
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    child_kill(child);
    ck_assert(!has_rate("channels", "sent_per_second"));
    ck_assert(!has_rate("variables", "writes_per_second"));
    assert_prints(0, "", "rm", TEST_DOMAIN, "c", "v");
    accel_channel_close(channel);
}
END_TEST

START_TEST(an_old_version_is_shown_until_it_is_released)
{
    accel_variable *variable = accel_variable_open(context, "weights");
    hand_over(variable, mebibytes(1));
    hand_over(variable, mebibytes(1));
    accel_tensor *second = accel_variable_read(variable, NULL);
    ck_assert_uint_eq(json_array_size(sampled("old_versions")), 0);
    hand_over(variable, mebibytes(1));
    accel_tensor *third = accel_variable_read(variable, NULL);
    hand_over(variable, mebibytes(2));
    assert_prints(0, "", "check", TEST_DOMAIN); /* a recount keeps the notes */

    json_t *old = row_of_process("old_versions", getpid());
    ck_assert_str_eq(json_string_value(json_object_get(old, "variable")), "weights");
    ck_assert_int_eq(integer_in(old, "oldest_version"), 2);
    ck_assert_int_eq(integer_in(old, "current_version"), 4);
    ck_assert_int_eq(integer_in(old, "bytes"), 2 * MIB);
    ck_assert_int_eq(integer_in(json_array_get(sampled("variables"), 0), "bytes"), 2 * MIB);

    accel_tensor_release(second);
    accel_tensor *reused = mebibytes(1);
    old = row_of_process("old_versions", getpid());
    ck_assert_int_eq(integer_in(old, "oldest_version"), 3);
    ck_assert_int_eq(integer_in(old, "bytes"), MIB);
    accel_tensor_release(third);
    ck_assert_uint_eq(json_array_size(sampled("old_versions")), 0);
    accel_tensor_release(reused);
    close_and_remove(variable, "weights");
}
END_TEST

/* The old variant is gone (0), or still whole in a channel (1). */
START_TEST(items_count_as_old_only_if_they_have_changed)
{
    accel_variable *variable = accel_variable_open(context, "model");
    accel_channel *parked = channel_named("parked", ACCEL_SEND | ACCEL_RECV);
    accel_tensor *items[] = {mebibytes(1), mebibytes(2)};
    accel_tensor *changed = items[0];
    accel_tensor *first = accel_variant_list(context, 2, items);
    if (_i)
        assert_ok(accel_channel_send(parked, first, 0));
    hand_over(variable, first);
    items[0] = mebibytes(4);
    hand_over(variable, accel_variant_list(context, 2, items));

    json_t *old = row_of_process("old_versions", getpid());
    ck_assert_int_eq(integer_in(old, "oldest_version"), 1);
    ck_assert_int_eq(integer_in(old, "bytes"), MIB);
    accel_tensor_release(changed);
    ck_assert_uint_eq(json_array_size(sampled("old_versions")), 0);
    accel_tensor_release(items[0]);
    accel_tensor_release(items[1]);
    assert_prints(0, "", "rm", TEST_DOMAIN, "parked");
    accel_channel_close(parked);
    close_and_remove(variable, "model");
}
END_TEST

/* The first version is still whole in a channel (0), or is the last to go (1). */
START_TEST(an_item_counts_as_the_last_version_that_had_it)
{
    accel_variable *variable = accel_variable_open(context, "model");
    accel_channel *parked = channel_named("parked", ACCEL_SEND | ACCEL_RECV);
    accel_tensor *item = mebibytes(1);
    accel_tensor *first = accel_variant_list(context, 1, &item);
    assert_ok(accel_channel_send(parked, first, 0));
    hand_over(variable, first);
    for (int version = 2; version <= 5; version++)
        hand_over(variable, accel_variant_list(context, 1, &item));
    hand_over(variable, accel_variant_list(context, 0, NULL));
    if (_i)
        assert_prints(0, "", "rm", TEST_DOMAIN, "parked");

    ck_assert_int_eq(integer_in(row_of_process("old_versions", getpid()), "oldest_version"), 5);
    accel_tensor_release(item);
    assert_prints(0, "", "rm", TEST_DOMAIN, "parked");
    accel_channel_close(parked);
    close_and_remove(variable, "model");
}
END_TEST

START_TEST(a_write_through_a_replicas_handle_leaves_an_old_version_too)
{
    accel_variable *replica = accel_variable_open_replica(cpu, "weights");
    accel_tensor *first = mebibytes(1);
    assert_ok(accel_variable_assign(replica, first));
    hand_over(replica, mebibytes(1));
    ck_assert_int_eq(integer_in(row_of_process("old_versions", getpid()), "oldest_version"), 1);
    accel_tensor_release(first);
    close_and_remove(replica, "weights");
}
END_TEST

static void assert_old(json_int_t version, json_int_t mebibytes)
{
    json_t *old = row_of_process("old_versions", getpid());
    ck_assert_int_eq(integer_in(old, "oldest_version"), version);
    ck_assert_int_eq((integer_in(old, "bytes") + integer_in(old, "gpu_bytes")) / MIB, mebibytes);
}

static void assert_replica(json_int_t version, json_int_t current, json_int_t mebibytes)
{
    json_t *row = row_with(sampled("replicas"), "variable", json_string("weights"));
    ck_assert_int_eq(integer_in(row, "version"), version);
    ck_assert_int_eq(integer_in(row, "current_version"), current);
    ck_assert_int_eq(integer_in(row, on_gpu ? "gpu_bytes" : "bytes") > 0, mebibytes > 0);
    ck_assert_int_eq((integer_in(row, "bytes") + integer_in(row, "gpu_bytes")) / MIB, mebibytes);
}

START_TEST(an_idle_replica_and_an_old_copy_from_one_are_shown)
{
    /* The value is elsewhere than the replica, even on a host with one node. */
    accel_context *spread = open_with(.placement = ACCEL_PLACEMENT_INTERLEAVED);
    accel_variable *replica = accel_variable_open_replica(test_device(), "weights");
    assert_replica(0, 0, 0);
    accel_tensor *copies[3];
    for (int i = 0; i < 3; i++) {
        hand_over(replica, accel_tensor_new(accel_device_host(spread), ACCEL_UINT8, SHAPE(MIB)));
        if (i == 1) {
            assert_replica(1, 2, 2);
            assert_old(1, 2);
        }
        copies[i] = accel_variable_read(replica, NULL);
        finish_streams();
        if (i == 0) {
            ck_assert_uint_eq(json_array_size(sampled("old_versions")), 0);
            accel_tensor_release(copies[0]);
        }
    }
    assert_replica(3, 3, 1);
    assert_old(2, 1);
    assert_prints(0, on_gpu ? " GPU-" : " CPU:", "top", TEST_DOMAIN, "--interval=0.01");
    ck_assert_ptr_nonnull(strstr(program_output, "\nREPLICAS OF "));
    assert_prints(
        0, "\naccel_replica_version{domain=\"test\",variable=\"weights\",device=", "metrics");
    accel_tensor_release(copies[1]);

    accel_variable *variable = accel_variable_open(context, "weights");
    accel_variable_close(replica);
    ck_assert_uint_eq(json_array_size(sampled("old_versions")), 0);
    hand_over(variable, mebibytes(1));
    assert_old(3, 1);
    accel_tensor_release(copies[2]);
    close_and_remove(variable, "weights");
    accel_context_close(spread);
}
END_TEST

START_TEST(a_later_variable_is_not_blamed_for_an_earlier_one)
{
    accel_variable *variable = accel_variable_open(context, "first");
    hand_over(variable, mebibytes(1));
    accel_tensor *kept = accel_variable_read(variable, NULL);
    hand_over(variable, mebibytes(1));
    close_and_remove(variable, "first");
    variable = accel_variable_open(context, "second");
    for (int i = 0; i < 3; i++)
        assign_number(variable, i);
    ck_assert_uint_eq(json_array_size(sampled("old_versions")), 0);
    accel_tensor_release(kept);
    close_and_remove(variable, "second");
}
END_TEST

/* NOLINTBEGIN(misc-misleading-bidirectional): the override is what is tested, and is in escapes */
START_TEST(names_stay_text_in_every_form)
{
    accel_variable *variable = accel_variable_open(context, AWKWARD);
    assert_prints(0, "\na\"b\\c\\xc2\\x9b\\xff\\xe2\\x80\\xae\xe6\x97\xa5 ", "top", TEST_DOMAIN,
                  "--interval=0.01");
    ck_assert_str_eq(
        json_string_value(json_object_get(json_array_get(sampled("variables"), 0), "variable")),
        "a\"b\\c\xc2\x9b\xef\xbf\xbd\xe2\x80\xae\xe6\x97\xa5");
    ck_assert_ptr_null(strstr(program_output, "\xc2\x9b"));
    assert_prints(0,
                  "\naccel_variable_version{domain=\"test\",variable=\"a\\\"b\\\\c\xc2\x9b"
                  "\xef\xbf\xbd"
                  "ff\xe2\x80\xae\xe6\x97\xa5\"} 0\n",
                  "metrics", TEST_DOMAIN);
    accel_variable_close(variable);
}
END_TEST

START_TEST(promtool_accepts_the_metrics_of_all_domains)
{
    /* NOLINTBEGIN(cert-env33-c): the commands are fixed */
    if (system("command -v promtool >/dev/null") != 0)
        skip_test("promtool is not installed");
    static const char *const names[] = {AWKWARD, "\xfe", "\xff", "\357\277\275ff", "x\\"};
    accel_context *other = accel_context_open("other", NULL);
    accel_channel *channel = channel_named("}{=,", ACCEL_SEND);
    accel_variable *variables[sizeof names / sizeof *names];
    accel_tensor *old = number(cpu, 1);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        variables[i] = accel_variable_open(context, names[i]);
        assert_ok(accel_variable_assign(variables[i], old));
        assign_number(variables[i], 2);
    }
    assert_prints(0, "\naccel_members{domain=\"other\"} 1\naccel_members{domain=\"test\"} 1\n",
                  "metrics");
    ck_assert_ptr_nonnull(strstr(program_output, "\naccel_old_version{"));
    /* promtool does not look for repeated series. */
    static const char *const checks[] = {"promtool check metrics",
                                         "! sed 's/ [0-9]*$//' | sort | uniq -d | grep -a ."};
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        FILE *check = popen(checks[i], "w");
        fputs(program_output, check);
        ck_assert_int_eq(pclose(check), 0);
    }
    /* NOLINTEND(cert-env33-c) */
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        close_and_remove(variables[i], names[i]);
    accel_tensor_release(old);
    accel_channel_close(channel);
    accel_context_close(other);
}
END_TEST

/* NOLINTEND(misc-misleading-bidirectional) */

START_TEST(bad_arguments_are_named)
{
    assert_prints(2, "--interval takes", "top", TEST_DOMAIN, "--interval=0");
    assert_prints(2, "--interval takes", "top", TEST_DOMAIN, "--interval=nan");
    assert_prints(2, "--count takes", "top", TEST_DOMAIN, "--count=1x");
    assert_prints(2, "only top takes --count", "ls", "--count=1");
    assert_prints(1, "absent", "top", "absent");
    assert_prints(1, "absent", "metrics", "absent");
    assert_prints(1, "no JSON form", "metrics", "--json");
}
END_TEST

/* Reads the terminal into program_output until those words have come. */
static void await_on_screen(int terminal, const char *words)
{
    size_t length = 0;
    program_output[0] = '\0';
    while (!strstr(program_output, words)) {
        struct pollfd source = {terminal, POLLIN, 0};
        ck_assert_msg(poll(&source, 1, 60000) == 1, "no \"%s\" in: %s", words, program_output);
        length = length > sizeof program_output / 2 ? 0 : length;
        ssize_t got = read(terminal, program_output + length, 4096);
        ck_assert_msg(got > 0, "no \"%s\" in: %s", words, program_output);
        program_output[length += (size_t)got] = '\0';
    }
}

static void become_top(void *terminal)
{
    require(setsid() > 0 && ioctl(*(int *)terminal, TIOCSCTTY, 0) == 0);
    require(dup2(*(int *)terminal, STDIN_FILENO) >= 0 && dup2(STDIN_FILENO, STDOUT_FILENO) >= 0);
    setenv("TERM", "xterm", 1);
    execl(build_path("bin/accelctl"), "accelctl", "top", TEST_DOMAIN, "--interval=0.05", NULL);
    require(false);
}

/* It is ended by q (0), or by Ctrl-C (1). */
START_TEST(top_fits_its_terminal_and_gives_it_back)
{
    accel_variable *variables[30];
    for (int i = 0; i < 30; i++)
        variables[i] = accel_variable_open(context, (char[]){'v', (char)('A' + i), '\0'});
    int ours;
    int its;
    ck_assert_int_eq(openpty(&ours, &its, NULL, NULL, &(struct winsize){20, 80, 0, 0}), 0);
    pid_t top = child_start(become_top, &its);
    await_on_screen(ours, " more");
    ck_assert_int_eq(ioctl(ours, TIOCSWINSZ, &(struct winsize){3, 48, 0, 0}), 0);
    await_on_screen(ours, "no room for ");
    await_on_screen(ours, "TENSORS\033[m"); /* the last column that fits whole */
    ck_assert_int_eq(ioctl(ours, TIOCSWINSZ, &(struct winsize){60, 80, 0, 0}), 0);
    await_on_screen(ours, "\033[Kv^ ");
    ck_assert_int_eq(kill((pid_t)stats_of(context).daemon_pid, SIGKILL), 0);
    accel_channel *channel = channel_named("newcomer", ACCEL_SEND);
    await_on_screen(ours, "newcomer");

    int status;
    struct termios meanwhile;
    ck_assert_int_eq(write(ours, "\032", 1), 1); /* Ctrl-Z */
    await_on_screen(ours, "\033[?1049l");
    ck_assert(waitpid(top, &status, WUNTRACED) == top && WIFSTOPPED(status));
    ck_assert(tcgetattr(its, &meanwhile) == 0 && meanwhile.c_lflag & ECHO);
    ck_assert_int_eq(kill(top, SIGCONT), 0);
    await_on_screen(ours, "\033[?1049h");

    ck_assert_int_eq(write(ours, _i ? "\003" : "q", 1), 1);
    await_on_screen(ours, "\033[?1049l");
    child_join(top);
    struct termios after;
    ck_assert(tcgetattr(its, &after) == 0 && after.c_lflag & ECHO && after.c_lflag & ICANON);
    for (int i = 0; i < 30; i++)
        accel_variable_close(variables[i]);
    accel_channel_close(channel);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("monitor");
    tcase_add_test(test_case_gpu(suite, "GPU"), a_gpu_goes_by_its_uuid);
    tcase_add_test(test_case(suite, "replicas"),
                   an_idle_replica_and_an_old_copy_from_one_are_shown);
    TCase *tests = test_case_host(suite, "monitor");
    tcase_add_test(tests, memory_is_counted_by_device_and_by_member);
    tcase_add_test(tests, a_channel_counts_its_traffic_over_many_laps);
    tcase_add_test(tests, a_service_holds_arguments_and_results_until_they_are_taken);
    tcase_add_test(tests, a_group_holds_what_a_rank_has_offered);
    tcase_add_test(tests, rates_are_seen_under_load_and_are_zero_without);
    tcase_add_test(tests, an_old_version_is_shown_until_it_is_released);
    tcase_add_loop_test(tests, items_count_as_old_only_if_they_have_changed, 0, 2);
    tcase_add_loop_test(tests, an_item_counts_as_the_last_version_that_had_it, 0, 2);
    tcase_add_test(tests, a_write_through_a_replicas_handle_leaves_an_old_version_too);
    tcase_add_test(tests, a_later_variable_is_not_blamed_for_an_earlier_one);
    tcase_add_test(tests, names_stay_text_in_every_form);
    tcase_add_test(tests, promtool_accepts_the_metrics_of_all_domains);
    tcase_add_test(tests, bad_arguments_are_named);
    tcase_add_loop_test(tests, top_fits_its_terminal_and_gives_it_back, 0, 2);
    return suite;
}
