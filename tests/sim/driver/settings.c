/* The environment's variables. docs/simulator.md lists them. */
#include "tests/sim/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>

struct settings settings;

int64_t setting(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return otherwise;
    char *end;
    int64_t value = strtoll(text, &end, 10);
    if (*end || value < 0)
        undefined("%s=%s is not a whole number", name, text);
    return value;
}

int driver_version(void)
{
    return (int)setting("CUSIM_VERSION", 13000);
}

uint64_t machine_name(void)
{
    const char *name = getenv("CUSIM_MACHINE");
    uint64_t hash = 0;
    for (name = name ? name : getenv("ACCEL_RUNTIME_DIR"); name && *name; name++)
        hash = hash * 1000003 + (unsigned char)*name;
    return hash;
}

static void read_failure(void)
{
    const char *name = getenv("CUSIM_FAIL");
    int64_t nth = setting("CUSIM_FAIL_NTH", 0);
    if (name || nth)
        calls_fail(name, (uint64_t)nth, (int)setting("CUSIM_FAIL_ERROR", CUDA_ERROR_OUT_OF_MEMORY));
}

void settings_read(void)
{
    settings.gpus = (int)setting("CUSIM_GPUS", 2);
    settings.capability = (int)setting("CUSIM_CAPABILITY", 90);
    settings.queue_depth = (int)setting("CUSIM_QUEUE_DEPTH", 1024);
    settings.seed = (uint64_t)setting("CUSIM_SEED", 1);
    settings.granularity = (uint64_t)setting("CUSIM_GRANULARITY_KIB", 2048) << 10;
    settings.memory_bytes = (uint64_t)setting("CUSIM_MEMORY_MIB", 4096) << 20;
    settings.pin_limit = (uint64_t)setting("CUSIM_PIN_LIMIT_KIB", INT64_MAX >> 10) << 10;
    settings.linger = setting("CUSIM_LINGER_MS", 100) * 1000000;
    settings.is_serial = setting("CUSIM_SERIAL", 0);
    settings.is_draining = setting("CUSIM_DRAINING", 0);
    settings.is_mig = setting("CUSIM_MIG", 0);
    settings.reports_leaks = setting("CUSIM_LEAKS", 0);
    settings.machine = machine_name();
    if (!settings.has_delay) {
        settings.least_delay = setting("CUSIM_MIN_DELAY_US", 0) * 1000;
        settings.most_delay = setting("CUSIM_MAX_DELAY_US", 50) * 1000;
    }
    if (settings.gpus > MAX_GPUS || settings.queue_depth < 1 || settings.granularity < (64 << 10) ||
        settings.granularity & (settings.granularity - 1))
        undefined("CUSIM_GPUS, CUSIM_QUEUE_DEPTH or CUSIM_GRANULARITY_KIB is out of range");
    read_failure();
}
