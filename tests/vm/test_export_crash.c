/* Kills the daemon or the exporter at an instruction of an export or a release, while a bystander's
 * export must stay. It takes a few steps of each path, or with CK_EVERY_STEP=N every Nth. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/crash/marks.h"
#include "tests/crash/tracer.h"
#include "tests/vm/exports.h"

enum { BYTES = 4 * PAGE, WORDS = BYTES / 8, SAMPLES = 2 };

static accel_channel *replies;
static const uint64_t *bystander; /* a mapping, which is all that holds its tensor */

/* Its reply comes once the export has succeeded, which a new daemon may have to see to. */
static void export_at_mark(void *mark)
{
    accel_tensor *tensor = patterned(2, WORDS);
    accel_channel *channel = channel_named("replies", ACCEL_SEND);
    mark_arm(*(enum mark *)mark);
    bool is_traced = mark_begin(MARK_OPERATION);
    accel_dmabuf *dmabuf = export_of(tensor, ACCEL_DMABUF_WRITABLE);
    if (is_traced) {
        accel_dmabuf_close(dmabuf);
        mark_end();
        sleep_until_killed();
    }
    accel_dmabuf_end_write(dmabuf);
    give_number(channel, 1);
    sleep_until_killed();
}

static void begin_release(struct tracee *victim)
{
    accel_tensor *tensor = patterned(2, WORDS);
    accel_dmabuf *dmabuf = export_of(tensor, 0);
    struct pollfd released = {.fd = dup(accel_dmabuf_released_fd(dmabuf)), .events = POLLIN};
    accel_tensor_release(tensor);
    mark_arm(MARK_COLLECT);
    accel_dmabuf_close(dmabuf);
    tracee_catch(victim);
    require(poll(&released, 1, 60000) == 1);
    close(released.fd);
}

/* Stops the victim at step 0 of the stretch. Returns the exporter's process, or 0. */
static pid_t begin(struct tracee *victim, enum mark mark)
{
    if (mark == MARK_COLLECT) {
        begin_release(victim);
        return 0;
    }
    pid_t exporter = child_start(export_at_mark, &mark);
    tracee_catch(victim);
    return exporter;
}

static bool domain_has(uint64_t exports)
{
    accel_domain_stats stats = stats_of(context);
    require(stats.exports >= exports && stats.tensors >= exports);
    return stats.exports == exports && stats.tensors == exports && stats.members == exports;
}

static void finish(const struct tracee *victim, pid_t exporter, bool exporter_survives)
{
    if (exporter && exporter != victim->pid && !exporter_survives)
        child_kill(exporter);
    kill_and_reap(victim->pid);
    if (exporter && exporter != victim->pid && exporter_survives) {
        receive_number(replies);
        assert_eventually(domain_has(2));
        child_kill(exporter);
    }
    assert_eventually(domain_has(1));
    ck_assert_uint_eq(domain_check_counts(), 0);
    ck_assert(bystander[0] == 1 && bystander[WORDS - 1] == 1 + 3 * (WORDS - 1));
}

static void set_the_stage(void)
{
    if (tracer_obstacle())
        skip_test(tracer_obstacle());
    marks_open();
    ck_assert_int_eq(setenv("ACCEL_DAEMON", build_path("tests/acceld-marked"), 1), 0);
    join_domain();
    replies = channel_with("replies", ACCEL_RECV, .flags = ACCEL_CHANNEL_KEEP_OPEN);
    accel_tensor *tensor = patterned(1, WORDS);
    accel_dmabuf *dmabuf = export_of(tensor, 0);
    bystander = import(dmabuf, PROT_READ);
    accel_dmabuf_close(dmabuf);
    accel_tensor_release(tensor);
}

static void kill_along(enum mark mark, const char *what)
{
    set_the_stage();
    struct tracee victim;
    pid_t exporter = begin(&victim, mark);
    struct path path = tracee_record(&victim);
    finish(&victim, exporter, true);

    size_t stride = setting("CK_EVERY_STEP", path.length / SAMPLES + 1);
    size_t kills = 0;
    size_t astray = 0;
    for (size_t step = stride / 2; stride > 0 && step < path.length; step += stride, kills++) {
        exporter = begin(&victim, mark);
        astray += !tracee_run_to(&victim, &path, step);
        finish(&victim, exporter, kills % 2);
    }
    printf("%s: %zu instructions, %zu kills, %zu of them past the end\n", what, path.length, kills,
           astray);
    ck_assert_uint_gt(kills, astray);
    free(path.steps);
}

START_TEST(the_daemon_dies_while_exporting)
{
    kill_along(MARK_REQUEST, "the daemon's export");
}
END_TEST

START_TEST(the_daemon_dies_while_releasing)
{
    kill_along(MARK_COLLECT, "the daemon's release");
}
END_TEST

/* False if the stretch ended first. */
static bool run_to_system_call_edge(pid_t pid, int edges)
{
    for (int status = 0; edges > 0; edges--) {
        require(ptrace(PTRACE_SYSCALL, pid, 0, 0) == 0 && waitpid(pid, &status, 0) == pid);
        if (WSTOPSIG(status) == SIGNAL_END)
            return false;
    }
    return true;
}

/* An exporter changes no cell, so only its system calls can tell one moment from the next. */
START_TEST(the_exporter_dies_before_and_after_each_system_call)
{
    set_the_stage();
    int edges = 0;
    for (bool is_inside = true; is_inside; edges++) {
        struct tracee victim;
        pid_t exporter = begin(&victim, MARK_OPERATION);
        is_inside = run_to_system_call_edge(exporter, edges);
        finish(&victim, exporter, false);
    }
    printf("the member's export and close: %d kills\n", edges);
    ck_assert_int_gt(edges, 8);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("export_crash");
    TCase *tests = module_case_bare(suite, "kills");
    if (getenv("CK_EVERY_STEP"))
        tcase_set_timeout(tests, 3600);
    tcase_add_test(tests, the_daemon_dies_while_exporting);
    tcase_add_test(tests, the_daemon_dies_while_releasing);
    tcase_add_test(tests, the_exporter_dies_before_and_after_each_system_call);
    return suite;
}
