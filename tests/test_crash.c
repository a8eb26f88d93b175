/* Kills, or freezes and resumes, a member or the daemon at the instructions of each operation.
 *
 * It tries a sample of the steps, chosen by SEED, or with EVERY_STEP=1 all of them. SCENARIO keeps
 * to the scenarios whose names contain it, and SHARD to those that are its own out of SHARDS. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/crash/disturbed_recount.h"
#include "tests/crash/oversight.h"
#include "tests/crash/stale_reader.h"
#include "tests/crash/trial.h"

const bool suite_runs_on_gpu = true;

enum { MOST_ATTEMPTS = 3 };
#define SAMPLE_STEPS SCALED(6, 2)

/* The trials run in a child, so that the test itself can say where they failed or hung. */
struct report {
    struct series series;
    _Atomic uint64_t progress; /* the child's increments pair with the load in watch() */
    size_t path_length;
    size_t step;
    enum fate fate;
    uint64_t planned;
    uint64_t reached;
};

static bool is_full_run(void)
{
    return setting("EVERY_STEP", 0) != 0;
}

/* The steps that the scenario allows, in a random order. The caller frees them. */
static size_t *shuffled_steps(struct series *series, const struct path *path, size_t *count)
{
    unsigned most_visits = series->scenario->most_visits;
    size_t *steps = calloc(path->length, sizeof *steps);
    require(steps);
    *count = 0;
    for (size_t step = 0; step < path->length; step++) {
        if (most_visits && path->steps[step].visit > most_visits)
            continue;
        size_t place = random_below(&series->random, *count + 1);
        steps[(*count)++] = steps[place];
        steps[place] = step;
    }
    return steps;
}

static void try_step(struct report *report, size_t step, enum fate fate)
{
    report->step = step;
    report->fate = fate;
    report->planned++;
    bool reached = false;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && !reached; attempt++) {
        reached = trial_run(&report->series, step, fate);
        atomic_fetch_add(&report->progress, 1);
    }
    report->reached += reached;
}

static void run_trials(void *argument)
{
    struct report *report = argument;
    struct series *series = &report->series;
    tracer_progress = &report->progress;
    const struct path *path = series_begin(series);
    size_t count;
    size_t *steps = shuffled_steps(series, path, &count);
    size_t most = is_full_run() ? series->scenario->most_steps : SAMPLE_STEPS;
    report->path_length = path->length;
    if (series->expects_leaks) {
        for (size_t i = 0; i < count && series->leaks == 0; i++)
            try_step(report, steps[i], FATE_KILLED);
    } else {
        for (size_t i = 0; i < count && (most == 0 || i < most); i++)
            for (enum fate fate = 0; fate < FATES; fate++)
                try_step(report, steps[i], fate);
    }
    free(steps);
}

/* Returns the child's wait status, and kills it if it stops recording steps and finishing trials.
 */
static int watch(pid_t child, const struct report *report)
{
    int status = 0;
    uint64_t progress = 0;
    int64_t last_progress = monotonic_ns();
    for (; waitpid(child, &status, WNOHANG) == 0; sleep_ms(2)) {
        if (atomic_load(&report->progress) != progress) {
            progress = atomic_load(&report->progress);
            last_progress = monotonic_ns();
        } else if (monotonic_ns() - last_progress > 2 * PATIENCE) {
            kill(child, SIGKILL);
        }
    }
    return status;
}

static void skip_unless_traceable(void)
{
    const char *obstacle = tracer_obstacle();
    if (obstacle)
        skip_test(obstacle);
}

static const struct report *run_series(const struct scenario *scenario, const char *daemon,
                                       bool expects_leaks)
{
    static const char *const fates[FATES] = {"killed", "resumed", "killed later"};
    skip_unless_traceable();
    ck_assert_int_eq(setenv("ACCEL_DAEMON", build_path(daemon), 1), 0);
    struct report *report = shared_bytes(sizeof *report);
    report->series = (struct series){scenario, expects_leaks, .random = setting("SEED", 1)};
    int status = watch(child_start(run_trials, report), report);
    ck_assert_msg(status == 0, "%s, %s at step %zu of %zu: %s (wait status %#x)", scenario->name,
                  fates[report->fate], report->step, report->path_length,
                  status == SIGKILL ? "hung" : "failed", (unsigned)status);
    return report;
}

START_TEST(any_step_leaves_the_domain_sound)
{
    const struct scenario *scenario = &scenarios[_i];
    if (scenario->daemon_mark)
        skip_if_unoptimised();
    int64_t began = monotonic_ns();
    const struct report *report =
        run_series(scenario, scenario->daemon_mark ? "tests/acceld-marked" : "bin/acceld", false);
    if (is_full_run())
        printf("%-27s %6zu instructions, %5" PRIu64 " of %5" PRIu64 " stops reached, %5.1f s\n",
               scenario->name, report->path_length, report->reached, report->planned,
               (double)(monotonic_ns() - began) / SECONDS);
    fflush(stdout);
    /* Paths that depend on the time or on the heap vary, but a harness that mostly misses proves
     * nothing. */
    ck_assert_uint_gt(2 * report->reached, report->planned);
}
END_TEST

START_TEST(without_repair_some_step_leaks)
{
    const struct report *report = run_series(&scenarios[_i], "tests/acceld-unrepaired", true);
    ck_assert_msg(report->series.leaks > 0, "%s: no leak found", scenarios[_i].name);
}
END_TEST

START_TEST(a_stale_reader_tears_down_a_variant_that_it_never_saw)
{
    skip_unless_traceable();
    child_join(child_start(stale_reader_run, NULL));
}
END_TEST

START_TEST(a_recount_notices_a_read_and_a_send)
{
    skip_unless_traceable();
    ck_assert_int_eq(setenv("ACCEL_DAEMON", build_path("tests/acceld-marked"), 1), 0);
    child_join(child_start(disturbed_recount_run, NULL));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("crash");
    TCase *steps = test_case_bare(suite, "steps");
    TCase *unrepaired = test_case_bare(suite, "unrepaired");
    tcase_set_timeout(steps, 0); /* watch() looks after that */
    tcase_set_timeout(unrepaired, 0);
    const char *wanted = getenv("SCENARIO");
    int shards = (int)setting("SHARDS", 1);
    require(shards > 0);
    for (int i = (int)setting("SHARD", 0); i < scenario_count; i += shards) {
        if ((wanted && !strstr(scenarios[i].name, wanted)) || (on_gpu && !scenarios[i].runs_on_gpu))
            continue;
        tcase_add_loop_test(steps, any_step_leaves_the_domain_sound, i, i + 1);
        if (scenarios[i].needs_repair && !on_gpu)
            tcase_add_loop_test(unrepaired, without_repair_some_step_leaks, i, i + 1);
    }
    if (!wanted && !on_gpu && setting("SHARD", 0) == 0) {
        TCase *races = test_case_bare(suite, "races");
        tcase_add_test(races, a_stale_reader_tears_down_a_variant_that_it_never_saw);
        tcase_add_test(races, a_recount_notices_a_read_and_a_send);
    }
    return suite;
}
