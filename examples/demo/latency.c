/* Times handoffs by playing ping-pong with a child. */
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "demo.h"

enum { TRIPS_PER_SAMPLE = 20, MAX_SAMPLES = 2000 };

#define BUDGET_NS 2e8
#define PATIENCE_NS ((int64_t)30e9)

/* Takes the nth CPU that this thread may use, if there is one. Two players on one CPU would be
 * timing the scheduler. */
static void pin_to_cpu(int nth)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && nth-- != 0)
            CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus); /* an empty set changes nothing */
}

static void give_word(const struct demo *demo, accel_channel *channel, int32_t word)
{
    accel_tensor *tensor = accel_tensor_new(demo->host, ACCEL_INT32, 0, NULL);
    check(tensor);
    int32_t *data = accel_tensor_mutable_data(tensor);
    check(data);
    *data = word;
    check(accel_channel_give(channel, tensor, PATIENCE_NS) == ACCEL_OK);
}

static int32_t take_word(accel_channel *channel)
{
    accel_tensor *tensor = accel_channel_recv(channel, PATIENCE_NS);
    check(tensor);
    int32_t word = *(const int32_t *)accel_tensor_data(tensor);
    accel_tensor_release(tensor);
    return word;
}

static void run_echo(const struct demo *demo)
{
    accel_channel *ping = accel_channel_open(demo->context, "ping", ACCEL_RECV, NULL);
    accel_channel *pong = accel_channel_open(demo->context, "pong", ACCEL_SEND, NULL);
    check(ping && pong);
    pin_to_cpu(1);
    for (;;)
        give_word(demo, pong, take_word(ping));
}

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double time_handoff(const struct demo *demo)
{
    pid_t echo = start_child(run_echo, demo);
    accel_channel *ping = accel_channel_open(demo->context, "ping", ACCEL_SEND, NULL);
    accel_channel *pong = accel_channel_open(demo->context, "pong", ACCEL_RECV, NULL);
    check(ping && pong);
    pin_to_cpu(0);
    give_word(demo, ping, 0); /* untimed, since it waits for the child to start */
    take_word(pong);

    /* A sample is several trips, so that reading the clock counts for little. */
    static double samples[MAX_SAMPLES];
    size_t count = 0;
    double deadline = now_ns() + BUDGET_NS;
    do {
        double start = now_ns();
        for (int32_t trip = 0; trip < TRIPS_PER_SAMPLE; trip++) {
            give_word(demo, ping, trip);
            if (take_word(pong) != trip)
                die("a word came back changed");
        }
        samples[count++] = now_ns() - start;
    } while (count < MAX_SAMPLES && now_ns() < deadline);
    kill_child(echo);
    accel_channel_close(ping);
    accel_channel_close(pong);
    qsort(samples, count, sizeof *samples, compare);
    return samples[count / 2] / (2 * TRIPS_PER_SAMPLE);
}
