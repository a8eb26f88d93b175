/* How long a killed process's tensors stay allocated. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

enum { TRIALS = 21, QUICK_TRIALS = 3, BYTES = 1024, POLL_PAUSE_US = 50 };

static const double TARGET_NS = 100e6, PATIENCE_NS = 30e9;

/* Returns once the child holds that many tensors. */
static pid_t start_holder(size_t tensors)
{
    pid_t holder = fork_dependent(SIGKILL);
    if (holder == 0) {
        const accel_device *device = accel_device_current(worker_context);
        for (size_t i = 0; i < tensors; i++)
            new_tensor(device, BYTES);
        for (;;)
            raise(SIGSTOP);
    }
    int status = 0;
    require(waitpid(holder, &status, WUNTRACED) == holder && WIFSTOPPED(status));
    return holder;
}

static bool is_back_at(const accel_domain_stats *baseline)
{
    accel_domain_stats now = stats_of(worker_context);
    return now.members == baseline->members && now.tensors == baseline->tensors &&
           now.bytes_used == baseline->bytes_used;
}

/* The daemon may start before this process learns of the exit, so the time since the signal is an
 * upper bound that nothing can hide in. */
static void run_trial(size_t tensors, double *since_exit, double *since_signal)
{
    accel_domain_stats baseline = stats_of(worker_context);
    pid_t holder = start_holder(tensors);
    require(stats_of(worker_context).tensors == baseline.tensors + tensors);

    int64_t signalled = now_ns();
    require(kill(holder, SIGKILL) == 0 && waitpid(holder, NULL, 0) == holder);
    int64_t exited = now_ns();
    while (!is_back_at(&baseline)) {
        require(ns_each(exited, 1) < PATIENCE_NS);
        usleep(POLL_PAUSE_US);
    }
    *since_exit = ns_each(exited, 1);
    *since_signal = ns_each(signalled, 1);
}

static void measure_holding(size_t tensors)
{
    double since_exit[TRIALS], since_signal[TRIALS];
    size_t trials = settings.quick ? QUICK_TRIALS : TRIALS;
    for (size_t i = 0; i < trials; i++)
        run_trial(tensors, &since_exit[i], &since_signal[i]);
    double typical = median(since_exit, trials), worst = since_exit[trials - 1];
    printf("  %9zu %10s %10s %18s    within 100 ms: %s\n", tensors, format_ns(typical).text,
           format_ns(worst).text, format_ns(median(since_signal, trials)).text,
           verdict(worst <= TARGET_NS));
    record_ns(worst, "reclaim", "%zu tensors, at worst", tensors);
}

static void measure(int side)
{
    (void)side;
    measure_holding(100);
    measure_holding(settings.quick ? 10000 : 100000);
}

bool bench_reclaim(void)
{
    puts("reclaim: from a killed holder's exit until the domain's usage is back at its baseline");
    printf("  %9s %10s %10s %18s\n", "tensors", "median", "worst", "median from kill");
    return run_workers(1, measure, NULL);
}
