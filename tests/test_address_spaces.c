/* Each member's address space: where it comes from, and that no two members share one. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/members.h"

static accel_context *open_as(const char *address_space)
{
    accel_context_options options = {.size = sizeof options, .address_space = address_space};
    return accel_context_open(TEST_DOMAIN, &options);
}

static bool is_named(accel_context *member, const char *expected)
{
    return member && strcmp(accel_context_address_space(member), expected) == 0;
}

static accel_context *assert_opens_as(const char *option, const char *expected)
{
    accel_context *member = open_as(option);
    ck_assert_msg(member, "%s", accel_last_error());
    ck_assert_str_eq(accel_context_address_space(member), expected);
    return member;
}

START_TEST(the_default_is_the_lowest_free_task_of_localhost)
{
    accel_context *chosen = assert_opens_as("/task:1", "/job:localhost/replica:0/task:1");
    accel_context *first = assert_opens_as(NULL, "/job:localhost/replica:0/task:0");
    accel_context *second = assert_opens_as("", "/job:localhost/replica:0/task:2");
    accel_context_close(first);
    accel_context_close(assert_opens_as(NULL, "/job:localhost/replica:0/task:0"));
    accel_context_close(second);
    accel_context_close(chosen);
}
END_TEST

START_TEST(options_name_any_of_the_fields)
{
    accel_context *members[] = {
        assert_opens_as("/task:7/job:ps/replica:2", "/job:ps/replica:2/task:7"),
        assert_opens_as("/job:ps", "/job:ps/replica:0/task:0"),
        assert_opens_as("/job:ps", "/job:ps/replica:0/task:1"),
        assert_opens_as("/job:ps/replica:2", "/job:ps/replica:2/task:0"),
        assert_opens_as("/task:2147483647", "/job:localhost/replica:0/task:2147483647"),
    };
    for (size_t i = 0; i < sizeof members / sizeof members[0]; i++)
        accel_context_close(members[i]);
}
END_TEST

START_TEST(a_bad_option_is_refused)
{
    assert_null(open_as("ps"), ACCEL_INVALID_ARGUMENT, "bad address space");
    assert_null(open_as("/task:4294967296"), ACCEL_INVALID_ARGUMENT, "from 0 to 2147483647");
    assert_null(open_as("/job:ps/cpu:0"), ACCEL_INVALID_ARGUMENT, "names a device");
}
END_TEST

static const struct launch {
    const char *variables[4];
    const char *option;
    const char *expected;
} launches[] = {
    {{"RANK=3", "WORLD_SIZE=4"}, NULL, "/job:worker/replica:0/task:3"},
    {{"SLURM_PROCID=5"}, NULL, "/job:worker/replica:0/task:5"},
    {{"OMPI_COMM_WORLD_RANK=2"}, NULL, "/job:worker/replica:0/task:2"},
    {{"PMI_RANK=6"}, NULL, "/job:worker/replica:0/task:6"},
    {{"PMIX_RANK=7"}, NULL, "/job:worker/replica:0/task:7"},
    {{"SLURM_PROCID=0", "OMPI_COMM_WORLD_RANK=2"}, NULL, "/job:worker/replica:0/task:2"},
    {{"SLURM_PROCID=0", "RANK=3", "WORLD_SIZE=4"}, NULL, "/job:worker/replica:0/task:3"},
    {{"RANK=3"}, NULL, "/job:localhost/replica:0/task:0"},
    {{"RANK=-1", "WORLD_SIZE=1"}, NULL, "/job:localhost/replica:0/task:0"},
    {{"SLURM_PROCID=4294967297"}, NULL, "/job:localhost/replica:0/task:0"},
    {{"SLURM_PROCID=5"}, "/job:ps/replica:1", "/job:ps/replica:1/task:5"},
    {{"SLURM_PROCID=5"}, "/task:9", "/job:worker/replica:0/task:9"},
};

START_TEST(the_innermost_launcher_gives_the_task)
{
    for (const char *const *variable = launches[_i].variables; *variable; variable++)
        ck_assert_int_eq(putenv((char *)*variable), 0);
    accel_context_close(assert_opens_as(launches[_i].option, launches[_i].expected));
}
END_TEST

static void assert_is_taken(const char *address_space, pid_t holder)
{
    char words[64];
    snprintf(words, sizeof words, "belongs to process %d, which is still", (int)holder);
    assert_null(open_as(address_space), ACCEL_FAILED_PRECONDITION, words);
}

START_TEST(a_task_that_a_living_member_has_is_refused)
{
    accel_context *holder = open_as("/job:ps/task:0");
    assert_is_taken("/job:ps/task:0", getpid());
    ck_assert_uint_eq(stats_of(holder).members, 1);
    accel_context_close(holder);
    accel_context_close(assert_opens_as("/job:ps/task:0", "/job:ps/replica:0/task:0"));
}
END_TEST

static void work_as_a_loader_does(void *unused)
{
    (void)unused;
    require(is_named(context, "/job:localhost/replica:0/task:0"));
    require(is_named(open_as(NULL), "/job:localhost/replica:0/task:1"));
}

START_TEST(children_of_a_rank_join_and_leave_the_other_ranks_free)
{
    setenv("SLURM_PROCID", "0", 1);
    context = assert_opens_as(NULL, "/job:worker/replica:0/task:0");
    child_join(child_start(work_as_a_loader_does, NULL));
    ck_assert(is_named(context, "/job:worker/replica:0/task:0"));
    /* A program started with the same environment, which joins in order to look for the name. */
    assert_prints(1, "nothing", "get", TEST_DOMAIN, "nothing", "/dev/null");
    accel_context_close(context);
}
END_TEST

enum { BALLAST_BYTES = 64 << 20 };

/* Its memory takes a while to free, which is done before its descriptors are closed. */
static void be_task_one(void *has_joined)
{
    require(is_named(open_as(getenv("SLURM_PROCID") ? NULL : "/job:worker/task:1"),
                     "/job:worker/replica:0/task:1"));
    require(mmap(NULL, BALLAST_BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
    *(atomic_bool *)has_joined = true;
    sleep_until_killed();
}

static pid_t start_task_one(void)
{
    atomic_bool *has_joined = shared_bytes(sizeof *has_joined);
    pid_t task = child_start(be_task_one, has_joined);
    assert_eventually(*has_joined);
    return task;
}

START_TEST(a_restarted_task_follows_one_that_is_still_dying)
{
    if (_i)
        setenv("SLURM_PROCID", "1", 1);
    accel_context *keeper = open_as("/job:keeper/task:0");
    for (int round = 0; round < 3; round++) {
        pid_t predecessor = start_task_one();
        kill(predecessor, SIGKILL);
        accel_context_close(
            assert_opens_as(_i ? NULL : "/job:worker/task:1", "/job:worker/replica:0/task:1"));
        ck_assert_int_eq(waitpid(predecessor, NULL, 0), predecessor);
    }
    accel_context_close(keeper);
}
END_TEST

START_TEST(a_new_daemon_knows_who_has_which)
{
    accel_context *keeper = assert_opens_as(NULL, "/job:localhost/replica:0/task:0");
    pid_t task = start_task_one(); /* it also has the fork's membership, as task 1 */
    pid_t daemon = (pid_t)stats_of(keeper).daemon_pid;
    kill(daemon, SIGKILL);
    assert_eventually(process_has_ended(daemon));
    assert_is_taken("/job:worker/task:1", task);
    accel_context_close(assert_opens_as(NULL, "/job:localhost/replica:0/task:2"));
    child_kill(task);
    accel_context_close(assert_opens_as("/job:worker/task:1", "/job:worker/replica:0/task:1"));
    accel_context_close(keeper);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("address spaces");
    TCase *tests = test_case_bare(suite, "choice");
    tcase_add_test(tests, the_default_is_the_lowest_free_task_of_localhost);
    tcase_add_test(tests, options_name_any_of_the_fields);
    tcase_add_test(tests, a_bad_option_is_refused);
    tcase_add_loop_test(tests, the_innermost_launcher_gives_the_task, 0,
                        sizeof launches / sizeof launches[0]);
    tests = test_case_bare(suite, "uniqueness");
    tcase_add_test(tests, a_task_that_a_living_member_has_is_refused);
    tcase_add_test(tests, children_of_a_rank_join_and_leave_the_other_ranks_free);
    tcase_add_loop_test(tests, a_restarted_task_follows_one_that_is_still_dying, 0, 2);
    tcase_add_test(tests, a_new_daemon_knows_who_has_which);
    return suite;
}
