/* Opening and closing domains, and the life of their daemons. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/members.h"

static int runtime_files(void)
{
    return folder_entries(getenv("ACCEL_RUNTIME_DIR"));
}

START_TEST(the_last_close_leaves_no_process_file_or_descriptor)
{
    int descriptors = folder_entries("/proc/self/fd");
    int threads = folder_entries("/proc/self/task");
    join_domain();
    pid_t daemon = (pid_t)stats_of(context).daemon_pid;
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    ck_assert_int_ge(accel_channel_fd(channel, ACCEL_RECV), 0);
    accel_channel_close(channel);
    accel_context_close(context);
    assert_eventually(process_has_ended(daemon));
    ck_assert_int_eq(runtime_files(), 0);
    ck_assert_int_eq(folder_entries("/proc/self/fd"), descriptors);
    /* ThreadSanitizer starts a thread of its own. */
    assert_eventually(folder_entries("/proc/self/task") <= threads + IS_SANITIZED);
    ck_assert(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}
END_TEST

enum { RACERS = 32 };

struct race {
    atomic_bool go; /* the parent's store pairs with the racers' loads */
    atomic_int next;
    uint64_t daemons[RACERS];
    char address_spaces[RACERS][64];
    atomic_int joined; /* each increment publishes a racer's entries to the parent */
};

static void race_to_open(void *argument)
{
    struct race *race = argument;
    int self = race->next++;
    while (!race->go)
        usleep(100);
    join_domain();
    accel_domain_stats stats = {.size = sizeof stats};
    require(accel_context_stats(context, &stats) == ACCEL_OK);
    race->daemons[self] = stats.daemon_pid;
    snprintf(race->address_spaces[self], 64, "%s", accel_context_address_space(context));
    race->joined++;
    sleep_until_killed();
}

START_TEST(racing_openers_get_one_daemon)
{
    struct race *race = shared_bytes(sizeof *race);
    pid_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        racers[i] = child_start(race_to_open, race);
    race->go = true;
    assert_eventually(race->joined == RACERS);
    for (int i = 0; i < RACERS; i++) {
        ck_assert_uint_eq(race->daemons[i], race->daemons[0]);
        ck_assert_ptr_nonnull(strstr(race->address_spaces[i], "/job:localhost/replica:0/task:"));
        for (int j = 0; j < i; j++)
            ck_assert_str_ne(race->address_spaces[i], race->address_spaces[j]);
    }
    for (int i = 0; i < RACERS; i++)
        child_kill(racers[i]);
    assert_eventually(runtime_files() == 0 && process_has_ended((pid_t)race->daemons[0]));
}
END_TEST

static void come_and_go(void *unused)
{
    (void)unused;
    for (int i = 0; i < 25; i++) {
        join_domain();
        accel_tensor_release(patterned(1, 10));
        accel_context_close(context);
    }
}

START_TEST(opening_races_safely_with_a_daemon_that_is_ending)
{
    pid_t children[] = {child_start(come_and_go, NULL), child_start(come_and_go, NULL),
                        child_start(come_and_go, NULL)};
    for (size_t i = 0; i < 3; i++)
        child_join(children[i]);
    assert_eventually(runtime_files() == 0);
}
END_TEST

START_TEST(handles_outlive_their_context)
{
    join_domain();
    accel_tensor *tensor = patterned(3, 100);
    accel_channel *channel = channel_named("c", ACCEL_SEND | ACCEL_RECV);
    accel_variable *variable = accel_variable_open(context, NULL);
    accel_context_close(context);

    assert_ok(accel_channel_give(channel, tensor, 0));
    tensor = accel_channel_recv(channel, 0);
    accel_channel_close(channel);
    assert_ok(accel_variable_assign(variable, tensor));
    ck_assert_ptr_nonnull(accel_tensor_mutable_data(tensor));
    accel_variable_close(variable);
    ck_assert(has_pattern(tensor) && runtime_files() > 0);
    accel_tensor_share(NULL);
    accel_tensor_release(tensor);
    assert_error(ACCEL_INVALID_ARGUMENT, "accel_tensor_share");
    assert_eventually(runtime_files() == 0);
}
END_TEST

START_TEST(a_named_domain_stays_while_it_holds_something)
{
    join_domain();
    pid_t daemon = (pid_t)stats_of(context).daemon_pid;
    accel_variable *variable = accel_variable_open(context, "v");
    assign_number(variable, 7);
    accel_variable_close(variable);
    accel_context_close(context);

    join_domain();
    ck_assert_int_eq(stats_of(context).daemon_pid, daemon);
    variable = accel_variable_open(context, "v");
    ck_assert_int_eq(read_number(variable), 7);
    accel_variable_close(variable);
    accel_context_close(context);
    ck_assert_int_eq(run_program("accelctl", "rm", TEST_DOMAIN, "v", NULL), 0);
    assert_eventually(process_has_ended(daemon));
}
END_TEST

START_TEST(an_anonymous_domain_ends_with_its_last_member)
{
    char name[64];
    context = accel_context_open(NULL, NULL);
    cpu = accel_device_current(context);
    snprintf(name, sizeof name, "%s", accel_context_domain(context));
    accel_variable *variable = accel_variable_open(context, "v");
    assign_number(variable, 7);
    accel_variable_close(variable);
    accel_context *other = accel_context_open(NULL, NULL);
    accel_context *same = accel_context_open(name, NULL);
    ck_assert_uint_eq(stats_of(other).variables, 0);
    ck_assert_uint_eq(stats_of(same).variables, 1);
    accel_context_close(same);
    accel_context_close(other);
    accel_context_close(context);
    assert_eventually(runtime_files() == 0);
    assert_null(accel_context_open(name, NULL), ACCEL_NOT_FOUND, name);
}
END_TEST

START_TEST(tensors_cross_contexts_but_not_domains)
{
    join_domain();
    accel_context *sibling = accel_context_open(TEST_DOMAIN, NULL);
    accel_context *stranger = accel_context_open("other", NULL);
    accel_channel *channel = channel_named("c", ACCEL_SEND | ACCEL_RECV);
    accel_tensor *foreign = number(accel_device_current(stranger), 2);
    assert_fails(accel_channel_give(channel, foreign, 0), ACCEL_INVALID_ARGUMENT, "another domain");
    assert_null(accel_variant_list(context, 1, &foreign), ACCEL_INVALID_ARGUMENT, "\"other\"");
    assert_ok(accel_channel_give(channel, accel_tensor_copy(foreign, cpu), 0));
    assert_ok(accel_channel_give(channel, number(accel_device_current(sibling), 3), 0));
    accel_tensor_release(foreign);
    accel_context_close(stranger);
    accel_context_close(sibling);
    ck_assert_int_eq(receive_number(channel), 2);
    ck_assert_int_eq(receive_number(channel), 3);
    ck_assert_uint_eq(stats_of(context).members, 1);
    accel_channel_close(channel);
    accel_context_close(context);
}
END_TEST

START_TEST(a_daemon_run_by_hand_stays_until_it_is_told)
{
    const accel_context_options by_hand = {.size = sizeof by_hand,
                                           .flags = ACCEL_CONTEXT_NO_AUTOSTART};
    assert_null(accel_context_open(TEST_DOMAIN, &by_hand), ACCEL_UNAVAILABLE, "no daemon serves");
    pid_t daemon = start_daemon_by_hand();
    assert_eventually((context = accel_context_open(TEST_DOMAIN, &by_hand)));
    accel_context_close(context);
    join_domain();
    ck_assert_int_eq(stats_of(context).daemon_pid, daemon);
    accel_context_close(context);
    ck_assert_int_eq(run_program("acceld", TEST_DOMAIN, NULL), 1);
    ck_assert_ptr_nonnull(strstr(program_output, "has a daemon already"));
    ck_assert_int_eq(kill(daemon, SIGTERM), 0);
    child_join(daemon);
    ck_assert_int_eq(runtime_files(), 0);
}
END_TEST

static void stop_domain(void *unused)
{
    (void)unused;
    sleep_ms(20);
    require(run_program("accelctl", "stop", TEST_DOMAIN, NULL) == 0);
}

START_TEST(stopping_ends_waits_and_leaves_held_tensors_readable)
{
    join_domain();
    accel_tensor *tensor = patterned(1, 1000);
    accel_channel *channel = channel_named("c", ACCEL_RECV);
    accel_variable *variable = accel_variable_open(context, "v");
    pid_t stopper = child_start(stop_domain, NULL);
    assert_null(accel_channel_recv(channel, PATIENCE), ACCEL_UNAVAILABLE, "has been stopped");
    assert_fails(accel_variable_wait(variable, 0, PATIENCE), ACCEL_UNAVAILABLE, "has been stopped");
    child_join(stopper);
    assert_null(accel_tensor_new(cpu, ACCEL_UINT8, SHAPE(1 << 24)), ACCEL_UNAVAILABLE, "stopped");
    ck_assert(has_pattern(tensor));
    ck_assert_int_eq(runtime_files(), 0);

    accel_context *fresh = accel_context_open(TEST_DOMAIN, NULL);
    accel_tensor_release(tensor);
    accel_variable_close(variable);
    accel_channel_close(channel);
    accel_context_close(context);
    ck_assert(stats_of(fresh).members == 1 && stats_of(fresh).channels == 0);
    accel_context_close(fresh);
}
END_TEST

START_TEST(a_daemon_that_cannot_start_is_explained)
{
    setenv("ACCEL_DAEMON", "/nonexistent/acceld", 1);
    assert_null(accel_context_open(TEST_DOMAIN, NULL), ACCEL_UNAVAILABLE, "/nonexistent/acceld");
    unsetenv("ACCEL_DAEMON");
    setenv("ACCEL_RUNTIME_DIR", "/nonexistent/folder", 1);
    assert_null(accel_context_open(TEST_DOMAIN, NULL), ACCEL_UNAVAILABLE,
                "cannot create the runtime folder /nonexistent/folder");
}
END_TEST

START_TEST(a_long_relative_runtime_folder_and_the_longest_name_work)
{
    char folder[200] = {0};
    char name[64] = {0};
    memset(folder, 'f', sizeof folder - 1);
    memset(name, 'n', sizeof name - 1);
    const char *parent = getenv("ACCEL_RUNTIME_DIR");
    ck_assert(parent && chdir(parent) == 0);
    setenv("ACCEL_RUNTIME_DIR", folder, 1);
    signal(SIGCHLD, SIG_IGN);
    context = accel_context_open(name, NULL);
    ck_assert_msg(context, "%s", accel_last_error());
    ck_assert_int_eq(folder_entries(folder), 2);
    accel_context_close(context);
}
END_TEST

START_TEST(bad_names_and_options_start_nothing)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    char name[65] = {0};
    memset(name, 'n', 64);
    assert_null(accel_context_open(name, NULL), bad, "64 bytes, and the limit is 63");
    assert_null(accel_context_open("", NULL), bad, "accel_context_open: the domain name is empty");
    static const char *const invalid[] = {"a/b", "..", "-x", "a b", "a\n", "é", "@", "a+0"};
    for (size_t i = 0; i < sizeof invalid / sizeof *invalid; i++)
        assert_null(accel_context_open(invalid[i], NULL), bad, "is invalid");

    accel_context_options options = {0};
    assert_null(accel_context_open(TEST_DOMAIN, &options), bad, "size field");
    options = (accel_context_options){.size = sizeof options, .flags = 2};
    assert_null(accel_context_open(TEST_DOMAIN, &options), bad, "unknown flags");
    options = (accel_context_options){.size = sizeof options, .placement = (accel_placement)7};
    assert_null(accel_context_open(TEST_DOMAIN, &options), bad, "unknown placement");
    options = (accel_context_options){.size = sizeof options, .pinning = (accel_pinning)-1};
    assert_null(accel_context_open(TEST_DOMAIN, &options), bad, "unknown pinning");
    assert_null(accel_context_address_space(NULL), bad, "context is NULL");
    accel_context_close(NULL);
    ck_assert_int_eq(runtime_files(), 0);
}
END_TEST

START_TEST(the_version_is_given_as_text_and_as_a_number)
{
    char text[32];
    snprintf(text, sizeof text, "%d.%d.%d", ACCEL_VERSION_NUMBER / 10000,
             ACCEL_VERSION_NUMBER / 100 % 100, ACCEL_VERSION_NUMBER % 100);
    ck_assert_str_eq(accel_version(), text);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("context");
    TCase *tests = test_case_bare(suite, "context");
    tcase_add_test(tests, the_last_close_leaves_no_process_file_or_descriptor);
    tcase_add_loop_test(tests, racing_openers_get_one_daemon, 0, 3);
    tcase_add_test(tests, opening_races_safely_with_a_daemon_that_is_ending);
    tcase_add_test(tests, handles_outlive_their_context);
    tcase_add_test(tests, a_named_domain_stays_while_it_holds_something);
    tcase_add_test(tests, an_anonymous_domain_ends_with_its_last_member);
    tcase_add_test(tests, tensors_cross_contexts_but_not_domains);
    tcase_add_test(tests, a_daemon_run_by_hand_stays_until_it_is_told);
    tcase_add_test(tests, stopping_ends_waits_and_leaves_held_tensors_readable);
    tcase_add_test(tests, a_daemon_that_cannot_start_is_explained);
    tcase_add_test(tests, a_long_relative_runtime_folder_and_the_longest_name_work);
    tcase_add_test(tests, bad_names_and_options_start_nothing);
    tcase_add_test(tests, the_version_is_given_as_text_and_as_a_number);
    return suite;
}
