/* Full handoffs one way through one channel with default options, as fast as they will go. */
#include <stdio.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

enum { RUNS = 9, TENSORS_PER_RUN = 1000000, QUICK_TENSORS_PER_RUN = 50000, TARGET_MILLIONS = 10 };

static uint32_t tensors_per_run(void)
{
    return settings.quick ? QUICK_TENSORS_PER_RUN : TENSORS_PER_RUN;
}

static void produce(accel_channel *channel)
{
    const accel_device *device = accel_device_current(worker_context);
    uint32_t total = RUNS * tensors_per_run();
    for (uint32_t word = 0; word <= total; word++)
        give_word(channel, device, sizeof word, word);
}

static void consume(accel_channel *channel)
{
    uint32_t expected = 0, count = tensors_per_run();
    double runs[RUNS];
    require(receive_word(channel) == expected++); /* the sender has started */
    for (int run = 0; run < RUNS; run++) {
        int64_t start = now_ns();
        for (uint32_t i = 0; i < count; i++)
            require(receive_word(channel) == expected++);
        runs[run] = ns_each(start, count);
    }
    double typical = median(runs, RUNS);
    printf("  %s a tensor (best %s, worst %s), or %.1f million a second   target %d: %s\n",
           format_ns(typical).text, format_ns(runs[0]).text, format_ns(runs[RUNS - 1]).text,
           1000 / typical, TARGET_MILLIONS, verdict(1000 / typical >= TARGET_MILLIONS));
    record_ns(typical, "stream", "a tensor");
}

static void run_side(int side)
{
    accel_channel *channel =
        accel_channel_open(worker_context, "stream", side == 0 ? ACCEL_SEND : ACCEL_RECV, NULL);
    require(channel);
    if (side == 0)
        produce(channel);
    else
        consume(channel);
    accel_channel_close(channel);
}

bool bench_stream(void)
{
    printf("stream: through one channel, median of %d runs of %u tensors\n", RUNS,
           tensors_per_run());
    return run_workers(2, run_side, NULL);
}
