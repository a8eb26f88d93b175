/* Carries out one operation, and turns its faults into sticky errors. */
#include "tests/sim/executor/executor.h"

#include <cuda.h>
#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

static const struct message *running;
static sigjmp_buf abandon;

const char *run_name(void)
{
    static const char *const names[] = {
        [MESSAGE_WAIT_VALUE] = "a value wait",
        [MESSAGE_WRITE_VALUE] = "a value write",
        [MESSAGE_COPY] = "a copy",
        [MESSAGE_FILL] = "a memset",
        [MESSAGE_GEMM] = "a matrix product",
        [MESSAGE_FAULT] = "a fault",
    };
    return running->kind == MESSAGE_LAUNCH ? grid_name(running->launch.kernel)
                                           : names[running->kind];
}

void run_fail(int error)
{
    board->error[running->gpu] = error;
    grid_reset();
    siglongjmp(abandon, 1);
}

/* Only an operation's own instructions raise these, so it is safe to call anything. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (!running)
        violation("the executor crashed with signal %d", number);
    uint64_t address = (uint64_t)info->si_addr;
    if (address - SHADOW_BASE < DEVICE_SPAN / SHADOW_RATIO)
        address = DEVICE_BASE + (address - SHADOW_BASE) * SHADOW_RATIO;
    if (number == SIGFPE)
        violation("%s divides an integer by zero, or overflows in dividing", run_name());
    if (number == SIGILL || number == SIGTRAP) {
        notice("%s uses a misaligned address", run_name());
        run_fail(CUDA_ERROR_MISALIGNED_ADDRESS);
    }
    if (memory_was_unmapped(address, running->submitted))
        violation("%#" PRIx64 " was unmapped while %s that uses it was pending", address,
                  run_name());
    notice("%s uses the illegal address %#" PRIx64, run_name(), address);
    run_fail(CUDA_ERROR_ILLEGAL_ADDRESS);
}

void run_prepare(void)
{
    static char stack[1 << 17];
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (size_t i = 0; i < LENGTH(faults); i++)
        sigaction(faults[i], &action, NULL);
}

/* Acquires what the word's writer, a stream or a CPU, released. */
static bool has_arrived(const struct value *wait)
{
    bool is_wide = wait->width == 8;
    uint64_t word = is_wide ? __atomic_load_n((uint64_t *)at(wait->address), __ATOMIC_ACQUIRE)
                            : __atomic_load_n((uint32_t *)at(wait->address), __ATOMIC_ACQUIRE);
    switch (wait->test) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return is_wide ? (int64_t)(word - wait->value) >= 0 : (int32_t)(word - wait->value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return word == wait->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return word & wait->value;
    default:
        return ~(word | wait->value) & (is_wide ? UINT64_MAX : UINT32_MAX);
    }
}

/* Releases the stream's earlier work to whoever reads the word. */
static void write_value(const struct value *write)
{
    if (write->width == 8)
        __atomic_store_n((uint64_t *)at(write->address), write->value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint32_t *)at(write->address), (uint32_t)write->value, __ATOMIC_RELEASE);
}

static void copy_rows(const struct copy *copy)
{
    memory_check_pinned(copy->from);
    memory_check_pinned(copy->to);
    for (uint64_t row = 0; row < copy->height; row++) {
        uint64_t to = copy->to + row * copy->to_pitch, from = copy->from + row * copy->from_pitch;
        if (to < from + copy->width && from < to + copy->width)
            violation("a copy's source and destination overlap at %#" PRIx64, to);
        race_touch(from, copy->width, false);
        race_touch(to, copy->width, true);
        memcpy(at(to), at(from), copy->width);
    }
}

static void fill_elements(const struct value *fill)
{
    uint64_t bytes = fill->count * fill->width;
    char *start = at(fill->address);
    race_touch(fill->address, bytes, true);
    memcpy(start, &fill->value, fill->width);
    for (uint64_t done = fill->width; done < bytes; done *= 2)
        memcpy(start + done, start, done < bytes - done ? done : bytes - done);
}

static bool dispatch(const struct message *message, const void *payload)
{
    switch (message->kind) {
    case MESSAGE_WAIT_STREAM:
        return (int32_t)(board->finished[message->point.stream] - message->point.count) >= 0;
    case MESSAGE_WAIT_VALUE:
        return has_arrived(&message->value);
    case MESSAGE_WRITE_VALUE:
        write_value(&message->value);
        break;
    case MESSAGE_COPY:
        copy_rows(&message->copy);
        break;
    case MESSAGE_FILL:
        fill_elements(&message->value);
        break;
    case MESSAGE_LAUNCH:
        grid_run(&message->launch, payload);
        break;
    case MESSAGE_GEMM:
        gemm_run(&message->gemm);
        break;
    case MESSAGE_FAULT:
        run_fail(CUDA_ERROR_ILLEGAL_ADDRESS);
    default:
        break;
    }
    return true;
}

bool run_operation(const struct operation *operation)
{
    running = &operation->message;
    memory_view_as(running->kind == MESSAGE_COPY ? ANY_GPU : running->gpu);
    if (sigsetjmp(abandon, 0)) {
        running = NULL;
        return true;
    }
    bool is_over = dispatch(running, operation->payload);
    running = NULL;
    return is_over;
}
