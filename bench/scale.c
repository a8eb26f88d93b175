/* Time and memory for each tensor when one process holds very many, starting from an empty pool. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

enum { BYTES = 64 };

static size_t live_tensors;

struct footprint {
    double pool, control, private;
};

static double anonymous_bytes(void)
{
    static const char field[] = "RssAnon:";
    FILE *status = fopen("/proc/self/status", "re");
    require(status);
    char line[256];
    do
        require(fgets(line, sizeof line, status));
    while (strncmp(line, field, strlen(field)) != 0);
    fclose(status);
    return 1024 * strtod(line + strlen(field), NULL);
}

static struct footprint footprint(void)
{
    accel_domain_stats stats = stats_of(worker_context);
    return (struct footprint){(double)stats.bytes_reserved, (double)stats.bytes_control,
                              anonymous_bytes()};
}

static double time_allocating(accel_tensor **tensors)
{
    const accel_device *device = accel_device_current(worker_context);
    int64_t start = now_ns();
    for (size_t i = 0; i < live_tensors; i++)
        tensors[i] = new_tensor(device, BYTES);
    return ns_each(start, live_tensors);
}

static double time_releasing(accel_tensor **tensors)
{
    int64_t start = now_ns();
    for (size_t i = 0; i < live_tensors; i++)
        accel_tensor_release(tensors[i]);
    return ns_each(start, live_tensors);
}

static void measure(int side)
{
    (void)side;
    size_t array_bytes = live_tensors * sizeof(accel_tensor *);
    accel_tensor **tensors = shared_memory(array_bytes); /* so it is not counted as private */
    memset(tensors, 0, array_bytes);

    struct footprint before = footprint();
    double growing = time_allocating(tensors);
    struct footprint after = footprint();
    double releasing = time_releasing(tensors);
    double reusing = time_allocating(tensors);
    time_releasing(tensors);

    double count = (double)live_tensors;
    printf("  %9zu %10s %10s %10s %7.0f B %7.0f B %7.0f B\n", live_tensors, format_ns(growing).text,
           format_ns(releasing).text, format_ns(reusing).text, (after.pool - before.pool) / count,
           (after.control - before.control) / count, (after.private - before.private) / count);
    record_ns(growing, "scale", "allocate, one of %zu", live_tensors);
}

bool bench_scale(void)
{
    printf("scale: cost for each live tensor of %d bytes\n", BYTES);
    printf("  %9s %10s %10s %10s %9s %9s %9s\n", "tensors", "allocate", "release", "again", "pool",
           "control", "private");
    size_t most = settings.quick ? 100000 : 1000000;
    for (live_tensors = most / 10; live_tensors <= most; live_tensors *= 10)
        if (!run_workers(1, measure, NULL))
            return false;
    return true;
}
