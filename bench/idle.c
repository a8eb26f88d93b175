/* The processor time that waiting on an empty channel costs, with default options. */
#include <stdio.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

enum { WAIT_NS = 2000000000, QUICK_WAIT_NS = 300000000 };

static void measure(int side)
{
    (void)side;
    accel_channel *channel = accel_channel_open(worker_context, "idle", ACCEL_RECV, NULL);
    require(channel);
    clockid_t daemon_clock;
    require(clock_getcpuclockid((pid_t)stats_of(worker_context).daemon_pid, &daemon_clock) == 0);

    /* The process's clock includes the library's background thread. */
    int64_t start = now_ns();
    int64_t receiver_start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    int64_t daemon_start = clock_ns(daemon_clock);
    require(!accel_channel_recv(channel, settings.quick ? QUICK_WAIT_NS : WAIT_NS));
    require(accel_last_status() == ACCEL_TIMED_OUT);
    double receiver = (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - receiver_start);
    double daemon = (double)(clock_ns(daemon_clock) - daemon_start);
    double elapsed = (double)(now_ns() - start);

    printf("  receiver %.3f%%    under 1%%: %s\n", 100 * receiver / elapsed,
           verdict(receiver < elapsed / 100));
    printf("  daemon   %.3f%%\n", 100 * daemon / elapsed);
    accel_channel_close(channel);
}

bool bench_idle(void)
{
    puts("idle: share of a core while a receiver waits on an empty channel");
    return run_workers(1, measure, NULL);
}
