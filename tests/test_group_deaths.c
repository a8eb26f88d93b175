/* Groups of processes, of which one dies, or whose daemon does. EVERY_STEP=1 kills a rank at each
 * instruction of its call, instead of at a sample of them. */
#include <accel/group.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/crash/marks.h"
#include "tests/crash/tracer.h"

enum { SMALL = 4, LARGE = 1 << 16 }; /* elements; the second is shared out in chunks */

static accel_group *joined(int rank, int size)
{
    accel_group *group = accel_group_open(context, "g", rank, size);
    require(group);
    return group;
}

static accel_tensor *ones(int64_t count)
{
    accel_tensor *x = accel_fill(cpu, ACCEL_INT64, SHAPE(count), 1);
    require(x);
    return x;
}

/* Releases it. */
static void require_filled(accel_tensor *x, int64_t value)
{
    const int64_t *elements = accel_tensor_data(x);
    for (int64_t i = accel_tensor_elements(x); i-- > 0;)
        require(elements[i] == value);
    accel_tensor_release(x);
}

static void require_nothing_left(void)
{
    assert_eventually(stats_of(context).members == 1 && stats_of(context).tensors == 0);
}

struct trial {
    bool victim_finishes; /* or else it arrives first, and takes the result later */
    int64_t elements;
    _Atomic int *turn;
};

static void pass_turn(const struct trial *trial, int to)
{
    *trial->turn = to;
}

static void await_turn(const struct trial *trial, int turn)
{
    while (*trial->turn != turn)
        usleep(50);
}

/* It is two ranks of the three, so it never waits, and takes the same path each time. */
static void be_victim(void *argument)
{
    const struct trial *trial = argument;
    accel_group *group = joined(1, 3), *third = joined(2, 3);
    accel_tensor *x = ones(trial->elements), *sum = NULL;
    accel_tensor *list = accel_variant_list(context, 1, &x);
    pass_turn(trial, 1);
    await_turn(trial, 2);
    if (trial->victim_finishes)
        accel_group_all_reduce(third, list, ACCEL_REDUCE_SUM, 0);
    require(mark_begin(MARK_OPERATION));
    sum = accel_group_all_reduce(group, list, ACCEL_REDUCE_SUM, 0);
    if (!trial->victim_finishes) {
        accel_group_all_reduce(third, list, ACCEL_REDUCE_SUM, 0);
        accel_group_wait(group, &sum, 0);
    }
    mark_end();
    sleep_until_killed();
}

/* Records the path if that is empty, and otherwise kills at that step. True if the survivor's call
 * succeeded. */
static bool run_trial(const struct trial *trial, struct path *path, size_t step)
{
    pass_turn(trial, 0);
    mark_arm(MARK_OPERATION);
    pid_t victim = child_start(be_victim, (void *)trial);
    accel_group *group = joined(0, 3);
    accel_tensor *x = ones(trial->elements), *sums;
    accel_tensor *list = accel_variant_list(context, 1, &x);
    await_turn(trial, 1);
    assert_null(accel_group_all_reduce(group, list, ACCEL_REDUCE_SUM, 0), ACCEL_TIMED_OUT, "1 of");
    pass_turn(trial, 2);
    struct tracee tracee;
    tracee_catch(&tracee);
    if (path->length == 0)
        *path = tracee_record(&tracee);
    else
        tracee_run_to(&tracee, path, step);
    child_kill(victim);

    const bool succeeded = accel_group_wait(group, &sums, PATIENCE) == ACCEL_OK;
    if (succeeded)
        require_filled(accel_variant_at(sums, 0), 3);
    else
        assert_error(ACCEL_PEER_DIED, "has ended without closing it");
    assert_fails(accel_group_barrier(group, PATIENCE), ACCEL_PEER_DIED, "of the group \"g\"");
    accel_tensor_release(sums);
    accel_tensor_release(list);
    require_filled(x, 1);
    accel_group_close(group);
    require_nothing_left();
    return succeeded;
}

START_TEST(a_rank_may_die_at_any_instruction)
{
    enum { SAMPLES = 25 };
    if (tracer_obstacle())
        skip_test(tracer_obstacle());
    if (_i == 2)
        skip_if_unoptimised();
    marks_open();
    const struct trial trial = {_i > 0, _i == 2 ? 3 << 12 : SMALL, shared_bytes(sizeof(int))};
    struct path path = {0};
    ck_assert(run_trial(&trial, &path, 0));
    const size_t stride = getenv("EVERY_STEP") && _i < 2 ? 1 : path.length / SAMPLES;
    size_t failures = 0;
    for (size_t step = 0; step < path.length; step += stride)
        failures += !run_trial(&trial, &path, step);
    ck_assert_uint_gt(failures, 0);
    free(path.steps);
}
END_TEST

enum { RANKS = 4 };

struct job {
    int rank;
    _Atomic int *rounds; /* that rank 0 has finished, or -1 once all are to stop */
};

static accel_status do_round(accel_group *group, int round)
{
    accel_tensor *x = ones(round % 2 ? LARGE : SMALL), *result;
    if (round % 5 == 0)
        result = accel_group_broadcast(group, x, round % RANKS, PATIENCE);
    else
        result = accel_group_all_reduce(group, x, ACCEL_REDUCE_SUM, PATIENCE);
    require_filled(x, 1);
    if (!result)
        return accel_last_status();
    require_filled(result, round % 5 == 0 ? 1 : RANKS);
    return ACCEL_OK;
}

/* Leaves without a word once the group has ended. */
static void work_until_it_ends(void *argument)
{
    const struct job *job = argument;
    accel_group *group = joined(job->rank, RANKS);
    accel_status status;
    for (int round = 0; (status = do_round(group, round)) == ACCEL_OK; round++)
        if (job->rank == 0)
            ++*job->rounds;
    require(status == ACCEL_PEER_DIED);
}

START_TEST(ranks_and_daemons_may_die_at_random)
{
    uint64_t random = 8;
    _Atomic int *rounds = shared_bytes(sizeof(int));
    for (int run = 0; run < 12; run++) {
        pid_t ranks[RANKS];
        *rounds = 0;
        for (int i = 0; i < RANKS; i++)
            ranks[i] = child_start(work_until_it_ends, &(struct job){i, rounds});
        assert_eventually(*rounds > 0);
        if (run % 4 == 1) {
            kill((pid_t)stats_of(context).daemon_pid, SIGKILL);
            const int before = *rounds;
            assert_eventually(*rounds > before + 10);
        }
        usleep((useconds_t)random_below(&random, 2000));
        if (run % 4 == 3)
            kill((pid_t)stats_of(context).daemon_pid, SIGKILL);
        child_kill(ranks[run % RANKS]);
        for (int i = 0; i < RANKS; i++)
            if (i != run % RANKS)
                child_join(ranks[i]);
        require_nothing_left();
    }
}
END_TEST

START_TEST(a_new_daemon_keeps_old_and_new_groups_apart)
{
    accel_group *old = joined(0, 2);
    accel_tensor *x = ones(SMALL);
    assert_null(accel_group_all_gather(old, x, 0), ACCEL_TIMED_OUT, "under way");
    accel_tensor_release(x);
    accel_group_close(joined(1, 2));
    accel_group *first = joined(0, 2);
    const pid_t daemon = (pid_t)stats_of(context).daemon_pid;
    kill(daemon, SIGKILL);
    assert_eventually(process_has_ended(daemon));
    assert_null(accel_group_open(context, "g", 0, 2), ACCEL_FAILED_PRECONDITION, "is taken");
    accel_group *second = joined(1, 2);
    assert_prints(0, "", "check", TEST_DOMAIN);
    assert_fails(accel_group_wait(old, NULL, PATIENCE), ACCEL_CLOSED, "rank 1");
    ck_assert_uint_eq(stats_of(context).tensors, 1);
    accel_group_close(old);
    ck_assert_uint_eq(stats_of(context).tensors, 0);
    assert_fails(accel_group_barrier(first, 0), ACCEL_TIMED_OUT, "under way");
    assert_ok(accel_group_barrier(second, 0));
    accel_group_close(first);
    accel_group_close(second);
}
END_TEST

static void misuse_and_close(void *group)
{
    require(accel_group_barrier(group, 0) == ACCEL_FAILED_PRECONDITION);
    require(strstr(accel_last_error(), "stayed with the parent"));
    accel_group_close(group);
}

static void join_and_fork(void *heir)
{
    joined(1, 2);
    /* The child reports, since until its fork has returned it keeps the parent's membership alive.
     */
    if (fork() == 0)
        *(_Atomic pid_t *)heir = getpid();
    alarm(120);
    sleep_until_killed();
}

START_TEST(a_forked_child_neither_takes_a_rank_nor_hides_its_death)
{
    accel_group *group = joined(0, 2);
    child_join(child_start(misuse_and_close, group));
    assert_fails(accel_group_barrier(group, 0), ACCEL_TIMED_OUT, "under way");
    _Atomic pid_t *heir = shared_bytes(sizeof *heir);
    pid_t rank = child_start(join_and_fork, (void *)heir);
    assert_eventually(*heir != 0);
    child_kill(rank);
    accel_group *replacement = joined(1, 2);
    assert_fails(accel_group_wait(group, NULL, PATIENCE), ACCEL_PEER_DIED, "rank 1");
    kill(*heir, SIGKILL);
    accel_group_close(replacement);
    accel_group_close(group);
}
END_TEST

static void wait_until_stopped(void *is_waiting)
{
    join_domain();
    accel_group *group = joined(0, 2);
    require(accel_group_barrier(group, 0) == ACCEL_TIMED_OUT);
    *(_Atomic bool *)is_waiting = true;
    require(accel_group_wait(group, NULL, PATIENCE) == ACCEL_UNAVAILABLE);
}

START_TEST(stopping_the_domain_ends_a_call)
{
    _Atomic bool *is_waiting = shared_bytes(sizeof *is_waiting);
    pid_t child = child_start(wait_until_stopped, (void *)is_waiting);
    assert_eventually(*is_waiting);
    assert_prints(0, "", "stop", TEST_DOMAIN);
    child_join(child);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("group deaths");
    TCase *traced = test_case(suite, "traced");
    if (getenv("EVERY_STEP"))
        tcase_set_timeout(traced, 3600);
    tcase_add_loop_test(traced, a_rank_may_die_at_any_instruction, 0, 3);
    TCase *killed = test_case(suite, "killed");
    tcase_add_test(killed, ranks_and_daemons_may_die_at_random);
    tcase_add_test(killed, a_new_daemon_keeps_old_and_new_groups_apart);
    tcase_add_test(killed, a_forked_child_neither_takes_a_rank_nor_hides_its_death);
    tcase_add_test(test_case_bare(suite, "stopped"), stopping_the_domain_ends_a_call);
    return suite;
}
