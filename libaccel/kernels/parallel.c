/* Each NUMA node's pool, and how many threads it may use. */
#include "kernels/parallel.h"

#include <stdlib.h>

#include "domain/padded_device.h"
#include "kernels/pool.h"
#include "topology/cgroup.h"
#include "topology/topology.h"

/* By position in the topology. */
static struct node {
    /* Made on first use, and kept for good. The CAS that sets it pairs with acquire loads. */
    _Atomic(struct pool *) pool;
    _Atomic uint32_t threads; /* 0 until first needed; relaxed, since any recent value will do */
} nodes[ACCEL_SHM_MAX_NODES];

static void reset_pools(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(nodes); i++) {
        struct pool *pool = atomic_load_explicit(&nodes[i].pool, memory_order_acquire);
        if (pool)
            pool_reset(pool);
    }
}

/* Not left to the first loop, which a fork that had already begun would know nothing of. */
static bool survives_forks;

__attribute__((constructor)) static void prepare_for_forks(void)
{
    survives_forks = pthread_atfork(NULL, NULL, reset_pools) == 0;
}

/* What the host computes for a GPU, it does with the threads of the caller's node. */
static size_t position_of(const accel_device *device)
{
    return device_is_gpu(device) ? topology_current_node()
                                 : (size_t)(device_base(device) - device->context->devices);
}

static COLD uint32_t default_threads(size_t position)
{
    const char *text = getenv("ACCEL_THREADS");
    char *end = NULL;
    long asked = text ? strtol(text, &end, 10) : 0;
    uint64_t count = asked > 0 && !*end
                         ? (uint64_t)asked
                         : min_u64(topology_worker_cores(position), cgroup_cpu_quota());
    return (uint32_t)min_u64(count, ACCEL_MAX_THREADS);
}

static uint32_t threads_of(size_t position)
{
    uint32_t threads = atomic_load_explicit(&nodes[position].threads, memory_order_relaxed);
    if (likely(threads))
        return threads;
    uint32_t usual = default_threads(position);
    return atomic_compare_exchange_strong(&nodes[position].threads, &threads, usual) ? usual
                                                                                     : threads;
}

/* NULL if there is no memory for one. */
static struct pool *pool_of(size_t position)
{
    struct pool *pool = atomic_load_explicit(&nodes[position].pool, memory_order_acquire);
    if (likely(pool) || !survives_forks)
        return pool;
    struct pool *fresh = pool_new(position);
    if (atomic_compare_exchange_strong(&nodes[position].pool, &pool, fresh))
        return fresh;
    free(fresh);
    return pool;
}

void parallel_spread(const accel_device *device, int64_t count, int64_t grain, parallel_fn *fn,
                     void *argument)
{
    const size_t position = position_of(device);
    const uint32_t threads = threads_of(position);
    const struct loop loop = {count, grain > 0 ? grain : 1, fn, argument};
    struct pool *pool = threads > 1 ? pool_of(position) : NULL;
    if (!pool || !pool_try_run(pool, &loop, threads))
        fn(argument, 0, count);
}

accel_status accel_device_set_threads(const accel_device *device, size_t count)
{
    if (REPORT_IF_NULL(device))
        return error_status();
    if (count > ACCEL_MAX_THREADS)
        return report(__func__, fail(ACCEL_INVALID_ARGUMENT, "%zu threads are over the limit of %d",
                                     count, ACCEL_MAX_THREADS));
    atomic_store_explicit(&nodes[position_of(device)].threads, (uint32_t)count,
                          memory_order_relaxed);
    return ACCEL_OK;
}

size_t accel_device_threads(const accel_device *device)
{
    return REPORT_IF_NULL(device) ? 0 : threads_of(position_of(device));
}
