/* Shorthands for the tests of GPU memory. A process that
 * has used a GPU cannot fork one that does, so each test starts its children first. */
#ifndef TESTS_GPU_MEMORY_H
#define TESTS_GPU_MEMORY_H

#include <signal.h>
#include <stdatomic.h>

#include "tests/support/devices.h"
#include "tests/support/members.h"

#define MEBIBYTES ((int64_t)1 << 20)

/* Only the simulated driver keeps these two counts. */
static inline uint64_t driver_calls(void)
{
    return sim ? sim->calls(NULL) : 0;
}

static inline int64_t device_bytes(void)
{
    return sim ? sim->device_bytes() : 0;
}

static inline const accel_device *gpu_named(const char *name)
{
    const accel_device *gpu = accel_device_find(context, name);
    require(gpu);
    return gpu;
}

static inline accel_tensor *bytes_on(const accel_device *where, int64_t bytes)
{
    return accel_tensor_new(where, ACCEL_UINT8, 1, &bytes);
}

/* As patterned_on(), and finished. */
static inline accel_tensor *gpu_patterned(const accel_device *gpu, uint64_t seed, int64_t elements)
{
    accel_tensor *tensor = patterned_on(gpu, seed, elements);
    require(accel_context_synchronize(context, ACCEL_FOREVER) == ACCEL_OK);
    return tensor;
}

static inline bool gpu_has_pattern(accel_tensor *tensor, uint64_t seed)
{
    accel_tensor *copy = accel_tensor_copy(tensor, cpu);
    bool matches = copy && has_pattern(copy) && *(const uint64_t *)accel_tensor_data(copy) == seed;
    accel_tensor_release(copy);
    return matches;
}

/* A request that cannot be met has all that is idle given back, seconds sooner than otherwise. */
static inline void exhaust(const accel_device *gpu)
{
    require(!bytes_on(gpu, (int64_t)1 << 39) && accel_last_status() == ACCEL_RESOURCE_EXHAUSTED);
}

static inline bool all_is_returned(const accel_device *gpu)
{
    exhaust(gpu);
    return stats_of(context).gpu_bytes_reserved == 0 && device_bytes() == 0;
}

static inline bool has_loaded_cuda(pid_t pid)
{
    char line[1024];
    bool found = false;
    snprintf(line, sizeof line, "/proc/%d/maps", (int)pid);
    FILE *maps = fopen(line, "re");
    require(maps);
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "libcuda") != NULL;
    fclose(maps);
    return found;
}

static inline void await_stage(const _Atomic int *stage, int wanted)
{
    for (int64_t waited = 0; *stage < wanted; waited += MILLISECONDS, sleep_ms(1))
        require(waited < PATIENCE);
}

#endif
