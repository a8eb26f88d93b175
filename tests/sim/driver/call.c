/* What all calls share: initialisation, the lock, counting, and failure on demand. */
#include "tests/sim/driver/driver.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct cusim_usage usage;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t initialiser; /* the process in which cuInit succeeded */

static struct tally {
    const char *name;
    uint64_t calls;
} tallies[160];

static struct {
    char name[64];
    uint64_t countdown;
    CUresult error;
} failure;

__attribute__((format(printf, 1, 0))) static void print(const char *format, va_list arguments)
{
    char text[512];
    vsnprintf(text, sizeof text, format, arguments);
    dprintf(STDERR_FILENO, "cusim: process %d: %s\n", getpid(), text);
}

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
}

void undefined(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
    abort();
}

void *allocate_zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        undefined("out of memory");
    return memory;
}

bool is_forked(void)
{
    return initialiser && initialiser != getpid();
}

void driver_lock(void)
{
    pthread_mutex_lock(&mutex);
}

void driver_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void renew_lock(void)
{
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void survive_fork(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
}

/* Whether a function has that name, but for a suffix like _v2. No name stands for all. */
static bool is_named(const char *function, const char *name)
{
    size_t length = name ? strlen(name) : 0;
    return length == 0 ||
           (strncmp(function, name, length) == 0 && (!function[length] || function[length] == '_'));
}

uint64_t calls_made(const char *name)
{
    uint64_t calls = 0;
    for (const struct tally *tally = tallies; tally->name; tally++)
        calls += is_named(tally->name, name) ? tally->calls : 0;
    return calls;
}

void calls_fail(const char *name, uint64_t nth, int error)
{
    snprintf(failure.name, sizeof failure.name, "%s", name ? name : "");
    failure.countdown = nth;
    failure.error = (CUresult)error;
}

static CUresult count_call(const char *name)
{
    struct tally *tally = tallies;
    while (tally->name && tally->name != name)
        tally++;
    tally->name = name;
    tally->calls++;
    CUresult error = failure.error;
    if (!error || !is_named(name, failure.name))
        return CUDA_SUCCESS;
    if (failure.countdown == 0)
        return error;
    if (--failure.countdown > 0)
        return CUDA_SUCCESS;
    failure.error = CUDA_SUCCESS;
    return error;
}

CUresult call_begin(const char *name, enum needs needs)
{
    driver_lock();
    TRY(count_call(name));
    if (needs == NEEDS_NOTHING)
        return CUDA_SUCCESS;
    if (initialiser != getpid())
        return CUDA_ERROR_NOT_INITIALIZED;
    return needs == NEEDS_CONTEXT ? context_check(context_current()) : CUDA_SUCCESS;
}

void call_end(const CUresult *unused)
{
    (void)unused;
    driver_unlock();
}

CUresult cuInit(unsigned flags)
{
    CALL(NEEDS_NOTHING);
    REQUIRE(flags == 0);
    if (initialiser)
        return is_forked() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
    TRY((CUresult)setting("CUSIM_INIT_ERROR", CUDA_SUCCESS));
    settings_read();
    devices_enumerate();
    if (devices_visible() == 0)
        return CUDA_ERROR_NO_DEVICE;
    initialiser = getpid();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    CALL(NEEDS_NOTHING);
    REQUIRE(version);
    *version = driver_version();
    return CUDA_SUCCESS;
}
