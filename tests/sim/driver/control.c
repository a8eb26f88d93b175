/* What tests and the simulated cuBLAS use beyond the driver's API. */
#include "tests/sim/driver/driver.h"
#include "tests/sim/private.h"

static bool holds_all, tolerates_races;

static void unlock(const int *unused)
{
    (void)unused;
    driver_unlock();
}

#define LOCKED() __attribute__((cleanup(unlock), unused)) int locked_ = (driver_lock(), 0)

/* A forked child must leave its parent's executor alone. */
static bool has_executor(void)
{
    return executor && !is_forked();
}

void controls_apply(void)
{
    board->tolerates_races = tolerates_races;
    if (holds_all)
        link_send(&(struct message){MESSAGE_HOLD, .stream = ALL_STREAMS}, NULL);
}

static uint64_t calls(const char *name)
{
    LOCKED();
    return calls_made(name);
}

static void fail_call(const char *name, uint64_t nth, int error)
{
    LOCKED();
    calls_fail(name, nth, error);
}

static void send_hold(CUstream stream, enum message_kind kind)
{
    LOCKED();
    if (!stream)
        holds_all = kind == MESSAGE_HOLD;
    if (has_executor() && (!stream || stream_resolve(&stream) == CUDA_SUCCESS))
        link_send(
            &(struct message){kind, .stream = stream ? stream_end(stream).stream : ALL_STREAMS},
            NULL);
}

static void hold(void *stream)
{
    send_hold(stream, MESSAGE_HOLD);
}

static void release(void *stream)
{
    send_hold(stream, MESSAGE_RELEASE);
}

static void delay(int64_t least_us, int64_t most_us)
{
    LOCKED();
    settings.least_delay = least_us * 1000;
    settings.most_delay = most_us * 1000;
    settings.has_delay = true;
}

static void fault(void *handle)
{
    LOCKED();
    CUstream stream = handle;
    if (has_executor() && stream_resolve(&stream) == CUDA_SUCCESS)
        stream_submit(stream, &(struct message){.kind = MESSAGE_FAULT}, NULL);
}

static void tolerate_races(void)
{
    LOCKED();
    tolerates_races = true;
    if (has_executor())
        board->tolerates_races = true;
}

static uint64_t races(void)
{
    LOCKED();
    return has_executor() ? __atomic_load_n(&board->races, __ATOMIC_RELAXED) : 0;
}

static uint64_t pending(void)
{
    LOCKED();
    return has_executor() ? streams_pending() : 0;
}

static int64_t device_bytes(void)
{
    LOCKED();
    return allocated_bytes(-1);
}

static struct cusim_usage usage_now(void)
{
    LOCKED();
    return usage;
}

static pid_t executor_now(void)
{
    LOCKED();
    return has_executor() ? executor : 0;
}

EXPORTED const struct cusim cusim_controls = {
    calls,          fail_call, hold,    release,      delay,     fault,
    tolerate_races, races,     pending, device_bytes, usage_now, executor_now,
};

/* A context's own objects go with it, so only those of a retained one are counted. */
__attribute__((destructor)) static void report_leaks(void)
{
    if (settings.reports_leaks && !is_forked() &&
        (usage.contexts || usage.handles || usage.reservations || usage.mappings))
        undefined("leaked %d contexts, %d streams, %d events, %d modules, %d handles, "
                  "%d reservations, %d mappings and %d registrations",
                  usage.contexts, usage.streams, usage.events, usage.modules, usage.handles,
                  usage.reservations, usage.mappings, usage.registrations);
}

CUresult cusim_library_call(const char *name, CUcontext *context)
{
    CALL_NAMED(name, NEEDS_CONTEXT);
    if (*context && *context != context_current())
        undefined("%s was given a handle of another context", name);
    if (!*context)
        streams_maybe_drain();
    *context = context_current();
    return CUDA_SUCCESS;
}

CUresult cusim_submit_gemm(CUstream stream, const struct gemm *gemm)
{
    LOCKED();
    TRY(stream_resolve_current(&stream));
    stream_submit(stream, &(struct message){MESSAGE_GEMM, .gemm = *gemm}, NULL);
    return CUDA_SUCCESS;
}
