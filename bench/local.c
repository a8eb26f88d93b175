/* What single operations cost in one process, when no other core touches their lines. */
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "bench/measure.h"
#include "bench/process.h"

enum { BYTES = 64, BLOCK_OPERATIONS = 10000, BLOCKS = 301, QUICK_BLOCKS = 31 };

static const accel_device *device;
static accel_tensor *held;
static accel_variable *variable, *replica;

static void malloc_and_free(void)
{
    void *volatile block = malloc(BYTES); /* volatile, or the compiler drops both calls */
    require(block);
    free(block);
}

static void allocate_and_release(void)
{
    accel_tensor_release(new_tensor(device, BYTES));
}

static void share_and_release(void)
{
    accel_tensor *copy = accel_tensor_share(held);
    require(copy);
    accel_tensor_release(copy);
}

static inline void read_through(accel_variable *handle)
{
    accel_tensor *value = accel_variable_read(handle, NULL);
    require(value);
    accel_tensor_release(value);
}

static void read_and_release(void)
{
    read_through(variable);
}

static void read_replica_and_release(void)
{
    read_through(replica);
}

static const struct operation {
    const char *name;
    void (*run)(void);
    int target; /* as a multiple of the first's time; 0 for none */
} operations[] = {
    {"malloc and free", malloc_and_free, 0},
    {"allocate and release", allocate_and_release, 0},
    {"share and release", share_and_release, 2},
    {"variable read and release", read_and_release, 2},
    {"replica read and release", read_replica_and_release, 0},
};

static double time_block(void (*operation)(void))
{
    int64_t start = now_ns();
    for (int i = 0; i < BLOCK_OPERATIONS; i++)
        operation();
    return ns_each(start, BLOCK_OPERATIONS);
}

static void report(const struct operation *operation, double ns, double malloc_ns)
{
    printf("  %-26s %9s %6.2f x", operation->name, format_ns(ns).text, ns / malloc_ns);
    if (operation->target)
        printf("   at most %d x: %s", operation->target,
               verdict(ns <= operation->target * malloc_ns));
    putchar('\n');
    record_ns(ns, "local", "%s", operation->name);
}

static void measure(int side)
{
    (void)side;
    device = accel_device_current(worker_context);
    held = new_tensor(device, BYTES);
    /* Only the variable holds its value, as when another process has published it. */
    variable = accel_variable_open(worker_context, "weights");
    replica = accel_variable_open_replica(device, "weights");
    accel_tensor *value = new_tensor(device, BYTES);
    require_ok(accel_variable_assign(variable, value));
    accel_tensor_release(value);

    double times[ARRAY_LENGTH(operations)][BLOCKS];
    size_t blocks = settings.quick ? QUICK_BLOCKS : BLOCKS;
    for (size_t block = 0; block < blocks; block++)
        for (size_t i = 0; i < ARRAY_LENGTH(operations); i++)
            times[i][block] = time_block(operations[i].run);
    for (size_t i = 0; i < ARRAY_LENGTH(operations); i++)
        report(&operations[i], median(times[i], blocks), median(times[0], blocks));

    accel_variable_close(replica);
    accel_variable_close(variable);
    accel_tensor_release(held);
}

bool bench_local(void)
{
    printf("local: one process, %d bytes, median of interleaved blocks\n", BYTES);
    return run_workers(1, measure, NULL);
}
