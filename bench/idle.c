/* The processor time that waiting on a channel with little or no traffic costs, with default
 * options. */
#include <stdio.h>
#include <unistd.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

enum { WAIT_NS = 2000000000, QUICK_WAIT_NS = 300000000, SPARSE_GAP_US = 5000 };

static int64_t wait_ns(void)
{
    return settings.quick ? QUICK_WAIT_NS : WAIT_NS;
}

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
    require(!accel_channel_recv(channel, wait_ns()));
    require(accel_last_status() == ACCEL_TIMED_OUT);
    double receiver = (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - receiver_start);
    double daemon = (double)(clock_ns(daemon_clock) - daemon_start);
    double elapsed = (double)(now_ns() - start);

    printf("  receiver %.3f%%    under 1%%: %s\n", 100 * receiver / elapsed,
           verdict(receiver < elapsed / 100));
    printf("  daemon   %.3f%%\n", 100 * daemon / elapsed);
    record_ns(1e9 * receiver / elapsed, "idle", "receiver's processor time, each second");
    accel_channel_close(channel);
}

static void measure_sparse(int side)
{
    uint32_t messages = (uint32_t)(wait_ns() / 1000 / SPARSE_GAP_US);
    accel_channel *channel =
        accel_channel_open(worker_context, "sparse", side == 0 ? ACCEL_RECV : ACCEL_SEND, NULL);
    require(channel);
    int64_t start = now_ns();
    int64_t receiver_start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    for (uint32_t word = 0; word < messages; word++) {
        if (side == 0) {
            require(receive_word(channel) == word);
        } else {
            usleep(SPARSE_GAP_US);
            give_word(channel, accel_device_current(worker_context), sizeof word, word);
        }
    }
    double receiver = (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - receiver_start);
    if (side == 0)
        printf("  receiver of a message every 5 ms %.3f%%\n",
               100 * receiver / (double)(now_ns() - start));
    accel_channel_close(channel);
}

bool bench_idle(void)
{
    puts("idle: share of a core while a receiver waits on an empty channel");
    return run_workers(1, measure, NULL) && run_workers(2, measure_sparse, NULL);
}
