/* Calls whose client, server or domain ends, or forks. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/calls.h"

static void take_one_and_die(void *kills_daemon)
{
    accel_server *server = server_with(NULL);
    take(server);
    if (kills_daemon)
        kill((pid_t)stats_of(context).daemon_pid, SIGKILL);
    _exit(0);
}

START_TEST(a_dead_server_fails_its_own_call_and_no_other)
{
    accel_server *survivor = server_with(NULL);
    accel_client *client = client_with(NULL);
    int fd = accel_client_fd(client, ACCEL_RECV);
    submit_number(client, 1);
    accel_request request = take(survivor);
    submit_number(client, 2);
    submit_number(client, 3);
    child_join(child_start(take_one_and_die, _i ? client : NULL));
    ck_assert(is_readable(fd, 60000));
    accel_completion completion = collect(client);
    ck_assert(completion.tag == 2 && completion.status == ACCEL_PEER_DIED);
    ck_assert_ptr_nonnull(
        strstr(completion.message, "ended without closing it before it answered"));
    negate(survivor, request);
    negate(survivor, take(survivor));
    ck_assert_int_eq(take_number(collect(client).result) + take_number(collect(client).result), -4);

    pid_t child = child_start(take_one_and_die, _i ? client : NULL);
    assert_fails(call_number(client, 4, PATIENCE), ACCEL_PEER_DIED, "before it answered");
    child_join(child);
    accel_server_close(survivor);
    accel_client_close(client);
}
END_TEST

START_TEST(calls_wait_for_the_first_server_and_fail_after_the_last)
{
    accel_client *client = client_with(NULL);
    accel_client *patient = client_with(OPTIONS(.flags = ACCEL_SERVICE_KEEP_OPEN));
    accel_client *strict = client_with(OPTIONS(.flags = ACCEL_SERVICE_MUST_EXIST));
    assert_fails(call_number(strict, 0, PATIENCE), ACCEL_NOT_FOUND, "nobody serves \"f\"");
    submit_number(client, 1);
    submit_number(client, 2);
    submit_number(patient, 3);
    accel_status how = _i ? ACCEL_PEER_DIED : ACCEL_CLOSED;
    if (_i) {
        child_join(child_start(take_one_and_die, NULL));
    } else {
        accel_server *server = server_with(NULL);
        take_number(take(server).argument);
        accel_server_close(server);
    }
    ck_assert_int_eq(collect(client).status, how);
    ck_assert_int_eq(collect(client).status, how);
    assert_fails(call_number(client, 4, PATIENCE), how, "the last server of \"f\" has");
    assert_fails(accel_client_collect(patient, &(accel_completion){0}, 0), ACCEL_TIMED_OUT, "");

    pid_t child = child_start(serve_for_ever, NULL);
    ck_assert_int_eq(take_number(collect(patient).result), -3);
    assert_ok(call_number(client, 5, PATIENCE));
    assert_ok(call_number(strict, 6, PATIENCE));
    child_kill(child);
    accel_client_close(strict);
    accel_client_close(patient);
    accel_client_close(client);
}
END_TEST

START_TEST(a_dead_caller_leaves_nothing_behind)
{
    accel_server *server = server_with(OPTIONS(.capacity = 3));
    pid_t child = child_start(submit_slowly, NULL);
    negate(server, take(server));
    accel_request request = take(server);
    assert_eventually(run_program("accelctl", "ls", TEST_DOMAIN, NULL) == 0 &&
                      strstr(program_output, "3 of 3 calls; clients: 1, servers: 1"));
    assert_prints(0, "\"kind\": \"service\"", "ls", TEST_DOMAIN, "--json");
    child_kill(child);
    assert_eventually(stats_of(context).members == 1);
    ck_assert(!accel_server_is_awaited(server, request.id));
    negate(server, request);
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    accel_client *client = client_with(NULL);
    for (int i = 0; i < 3; i++)
        ck_assert(accel_client_submit(client, NULL, 0, 0, 0));
    accel_client_close(client);
    accel_server_close(server);
}
END_TEST

static void wait_until_stopped(void *unused)
{
    (void)unused;
    accel_client *client = client_with(NULL);
    accel_server *server = accel_server_open(context, "g", NULL);
    int fd = accel_client_fd(client, ACCEL_RECV);
    require(call_number(client, 1, PATIENCE) == ACCEL_UNAVAILABLE && is_readable(fd, 60000));
    require(accel_client_collect(client, &(accel_completion){0}, PATIENCE) == ACCEL_UNAVAILABLE);
    require(accel_server_recv(server, &(accel_request){0}, PATIENCE) == ACCEL_UNAVAILABLE);
}

START_TEST(stopping_the_domain_ends_every_wait)
{
    join_domain();
    accel_server *server = server_with(NULL);
    pid_t child = child_start(wait_until_stopped, NULL);
    take_number(take(server).argument);
    assert_prints(0, "", "stop", TEST_DOMAIN);
    child_join(child);
    accel_server_close(server);
    accel_context_close(context);
}
END_TEST

static struct {
    accel_server *server;
    accel_client *client;
    accel_call_id id;
} inherited;

static void use_inherited(void *unused)
{
    (void)unused;
    require(accel_server_reply(inherited.server, inherited.id, NULL) == ACCEL_NOT_FOUND);
    require(accel_client_cancel(inherited.client, inherited.id) == ACCEL_NOT_FOUND);
    submit_number(inherited.client, 2);
    negate(inherited.server, take(inherited.server));
    require(take_number(collect(inherited.client).result) == -2);
    accel_server_close(inherited.server);
    accel_client_close(inherited.client);
}

static void idle(void *unused)
{
    (void)unused;
    require(accel_server_reply(inherited.server, inherited.id, NULL) == ACCEL_NOT_FOUND);
    raise(SIGSTOP);
}

START_TEST(a_fork_joins_anew_and_leaves_its_parents_calls_alone)
{
    inherited.server = server_with(NULL);
    inherited.client = client_with(NULL);
    inherited.id = submit_number(inherited.client, 1);
    accel_request request = take(inherited.server);
    child_join(child_start(use_inherited, NULL));
    negate(inherited.server, request);
    ck_assert_int_eq(take_number(collect(inherited.client).result), -1);

    pid_t child = child_start(idle, NULL); /* which does not count as a server */
    ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
    accel_server_close(inherited.server);
    assert_fails(call_number(inherited.client, 3, PATIENCE), ACCEL_CLOSED, "the last server");
    child_kill(child);
    accel_client_close(inherited.client);
}
END_TEST

static void call_for_ever(void *count)
{
    accel_client *client = client_with(OPTIONS(.flags = ACCEL_SERVICE_KEEP_OPEN));
    for (int64_t i = 0;; i++) {
        submit_number(client, i);
        accel_completion completion = collect(client);
        require(completion.tag == (uint64_t)i);
        require(completion.status == ACCEL_PEER_DIED || take_number(completion.result) == -i);
        accel_status status = call_number(client, i, PATIENCE);
        require(status == ACCEL_OK || status == ACCEL_PEER_DIED);
        atomic_fetch_add((_Atomic uint64_t *)count, 1);
    }
}

START_TEST(random_kills_stall_no_survivor_and_leak_nothing)
{
    _Atomic uint64_t *counts = shared_bytes(2 * sizeof *counts);
    accel_client *keeper = client_with(OPTIONS(.capacity = 4));
    pid_t survivor = child_start(call_for_ever, &counts[0]);
    pid_t victims[] = {child_start(call_for_ever, &counts[1]), child_start(serve_for_ever, NULL),
                       child_start(serve_for_ever, NULL)};
    uint64_t seed = 5;
    for (int round = 0; round < 24; round++) {
        uint64_t before = atomic_load(&counts[0]);
        assert_eventually(atomic_load(&counts[0]) > before + 1);
        uint64_t which = random_below(&seed, 3);
        if (round % 8 == 7)
            kill((pid_t)stats_of(context).daemon_pid, SIGKILL);
        child_kill(victims[which]);
        victims[which] = child_start(which == 0 ? call_for_ever : serve_for_ever, &counts[1]);
    }
    child_kill(survivor);
    for (int i = 0; i < 3; i++)
        child_kill(victims[i]);
    assert_eventually(stats_of(context).members == 1 && stats_of(context).tensors == 0);
    assert_prints(0, "0 of 4 calls", "ls", TEST_DOMAIN);
    accel_client_close(keeper);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("call deaths");
    TCase *tests = test_case(suite, "members");
    tcase_add_loop_test(tests, a_dead_server_fails_its_own_call_and_no_other, 0, 2);
    tcase_add_loop_test(tests, calls_wait_for_the_first_server_and_fail_after_the_last, 0, 2);
    tcase_add_test(tests, a_dead_caller_leaves_nothing_behind);
    tcase_add_test(tests, a_fork_joins_anew_and_leaves_its_parents_calls_alone);
    tcase_add_test(tests, random_kills_stall_no_survivor_and_leak_nothing);
    tcase_add_test(test_case_bare(suite, "stop"), stopping_the_domain_ends_every_wait);
    return suite;
}
