/* Runs a kernel's threads, a block at a time. They follow each other on one fiber until one must
 * wait at a barrier: it keeps that fiber, and the next thread takes another. Woken threads go
 * before new ones, so that warps drift as far apart as their barriers allow. */
#include "tests/sim/executor/grid.h"
#include "tests/sim/executor/executor.h"

#include <cuda.h>
#include <string.h>
#include <ucontext.h>

enum { WARP = 32, STACK_BYTES = (128 << 10) + 320 /* so that stacks differ in cache sets */ };
enum { GUARD_BYTES = 256 };
#define JUNK UINT64_MAX

struct index {
    uint32_t x, y, z;
};
struct index threadIdx, blockIdx, blockDim, gridDim;
_Thread_local _Alignas(16) unsigned char dynamic_shared[MAX_SHARED_BYTES + GUARD_BYTES];

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses these names */
extern const struct cusim_kernel __start_cusim_kernels[], __stop_cusim_kernels[];

static struct fiber {
    void *place[5];
    bool has_started;
} fibers[MAX_BLOCK_THREADS], launcher, *current = &launcher, *idle[MAX_BLOCK_THREADS];
static uint32_t fiber_count, idle_count;

static struct thread {
    struct index index;
    struct fiber *fiber;
    uint32_t mask, source;
    uint64_t value;
    struct cusim_exchange result;
} threads[MAX_BLOCK_THREADS];

static struct warp {
    uint32_t live, waiting;
} warps[MAX_BLOCK_THREADS / WARP];

static struct {
    const struct cusim_kernel *kernel;
    const void *parameters;
    bool backwards;
    uint64_t blocks, blocks_begun;
    uint32_t size, unstarted, live, running;
    uint32_t ready_count, ready[MAX_BLOCK_THREADS];
    uint32_t at_barrier[MAX_BLOCK_THREADS];
    struct cusim_votes barrier;
} run;

int grid_find(const char *name, struct parameters *parameters)
{
    for (int i = 0; &__start_cusim_kernels[i] != __stop_cusim_kernels; i++) {
        if (strcmp(__start_cusim_kernels[i].name, name) == 0) {
            *parameters = *__start_cusim_kernels[i].parameters;
            return i;
        }
    }
    return -1;
}

const char *grid_name(uint32_t kernel)
{
    return __start_cusim_kernels[kernel].name;
}

static void fiber_main(void);

static __attribute__((noinline)) void enter(struct fiber *fiber)
{
    static char stacks[MAX_BLOCK_THREADS][STACK_BYTES];
    static ucontext_t context;
    if (fiber->has_started)
        __builtin_longjmp(fiber->place, 1);
    fiber->has_started = true;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[fiber - fibers], .ss_size = STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

/* Not swapcontext, which makes a system call. */
static __attribute__((noinline)) void switch_to(struct fiber *fiber)
{
    struct fiber *from = current;
    current = fiber;
    if (fiber != from && !__builtin_setjmp(from->place))
        enter(fiber);
}

static struct fiber *take_fiber(void)
{
    return idle_count ? idle[--idle_count] : &fibers[fiber_count++];
}

static void become(uint32_t thread)
{
    run.running = thread;
    threadIdx = threads[thread].index;
}

static void yield(void)
{
    if (run.ready_count) {
        become(run.ready[--run.ready_count]);
        switch_to(threads[run.running].fiber);
    } else if (run.unstarted) {
        switch_to(take_fiber());
    } else if (run.live) {
        violation("the threads of %s wait for each other at different barriers", run.kernel->name);
    } else {
        switch_to(&launcher);
    }
}

static void open_barrier_if_full(void)
{
    if (run.barrier.voters != run.live)
        return;
    for (uint32_t i = run.live; i-- > 0;) {
        threads[run.at_barrier[i]].result.lanes = run.barrier;
        run.ready[run.ready_count++] = run.at_barrier[i];
    }
    run.barrier = (struct cusim_votes){0};
}

static void exchange_if_full(uint32_t warp, uint32_t mask)
{
    struct thread *lanes = &threads[warp * WARP];
    struct cusim_votes votes = {.voters = mask & warps[warp].live};
    if (votes.voters & ~warps[warp].waiting)
        return;
    for (uint32_t left = votes.voters; left; left &= left - 1) {
        int lane = __builtin_ctz(left);
        if (lanes[lane].mask != mask)
            return;
        votes.yes |= (uint32_t)(lanes[lane].value != 0) << lane;
    }
    warps[warp].waiting &= ~votes.voters;
    for (uint32_t left = votes.voters; left; left &= left - 1) {
        uint32_t lane = (uint32_t)__builtin_ctz(left), source = lanes[lane].source;
        lanes[lane].result.value = votes.voters >> source & 1 ? lanes[source].value : JUNK;
        lanes[lane].result.lanes = votes;
        run.ready[run.ready_count++] = warp * WARP + lane;
    }
}

struct cusim_votes cusim_meet_block(bool vote)
{
    struct thread *self = &threads[run.running];
    self->fiber = current;
    run.at_barrier[run.barrier.voters++] = run.running;
    run.barrier.yes += vote;
    open_barrier_if_full();
    yield();
    return self->result.lanes;
}

struct cusim_exchange cusim_meet_warp(uint32_t mask, uint64_t value, uint32_t source)
{
    struct thread *self = &threads[run.running];
    if (!(mask >> cusim_lane() & 1))
        violation("a lane of %s is not in the mask that it passes", run.kernel->name);
    self->fiber = current;
    self->mask = mask;
    self->source = source;
    self->value = value;
    warps[run.running / WARP].waiting |= 1U << cusim_lane();
    exchange_if_full(run.running / WARP, mask);
    yield();
    return self->result;
}

uint32_t cusim_lane(void)
{
    return run.running % WARP;
}

void cusim_store_atomic(void *address, const void *value, size_t bytes)
{
    memcpy(address, value, bytes);
}

void cusim_trap(void)
{
    notice("%s trapped", run.kernel->name);
    run_fail(CUDA_ERROR_LAUNCH_FAILED);
}

static struct index index_in(struct index size, uint64_t rank)
{
    return (struct index){(uint32_t)(rank % size.x), (uint32_t)(rank / size.x % size.y),
                          (uint32_t)(rank / size.x / size.y)};
}

static void begin_block(void)
{
    uint64_t rank = run.blocks_begun++;
    blockIdx = index_in(gridDim, run.backwards ? run.blocks - 1 - rank : rank);
    run.unstarted = run.live = run.size;
    for (uint32_t first = 0; first < run.size; first += WARP) {
        uint32_t lanes = run.size - first;
        warps[first / WARP] = (struct warp){lanes < WARP ? (1U << lanes) - 1 : UINT32_MAX, 0};
    }
}

/* No barrier waits for a thread that has returned. */
static void end_thread(void)
{
    uint32_t warp = run.running / WARP;
    warps[warp].live &= ~(1U << cusim_lane());
    for (uint32_t left = warps[warp].waiting; left; left &= (left - 1) & warps[warp].waiting)
        exchange_if_full(warp, threads[warp * WARP + (uint32_t)__builtin_ctz(left)].mask);
    if (--run.live)
        open_barrier_if_full();
    else if (run.blocks_begun < run.blocks)
        begin_block();
}

static void fiber_main(void)
{
    for (;;) {
        while (run.unstarted && !run.ready_count) {
            run.unstarted--;
            become(run.backwards ? run.unstarted : run.size - 1 - run.unstarted);
            run.kernel->run_thread(run.parameters);
            end_thread();
        }
        idle[idle_count++] = current;
        yield();
    }
}

void grid_run(const struct launch *launch, const void *parameters)
{
    gridDim = (struct index){launch->grid[0], launch->grid[1], launch->grid[2]};
    blockDim = (struct index){launch->block[0], launch->block[1], launch->block[2]};
    run.kernel = &__start_cusim_kernels[launch->kernel];
    run.parameters = parameters;
    run.backwards = launch->backwards;
    run.blocks = (uint64_t)gridDim.x * gridDim.y * gridDim.z;
    run.blocks_begun = 0;
    run.size = blockDim.x * blockDim.y * blockDim.z;
    for (uint32_t i = 0; i < run.size; i++)
        threads[i].index = blockDim.x == run.size ? (struct index){i, 0, 0} : index_in(blockDim, i);
    launcher.has_started = true;
    memset(dynamic_shared, 0xff, launch->shared_bytes + GUARD_BYTES);
    begin_block();
    yield();
    for (uint32_t i = 0; i < GUARD_BYTES; i++)
        if (dynamic_shared[launch->shared_bytes + i] != 0xff)
            violation("%s writes past its dynamic shared memory", run.kernel->name);
}

void grid_reset(void)
{
    memset(fibers, 0, sizeof fibers);
    memset(&run, 0, sizeof run);
    fiber_count = idle_count = 0;
    current = &launcher;
}
