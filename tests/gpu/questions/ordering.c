/* Questions 2 to 5: waits between processes, death, and what blocks. */
#include "tests/gpu/questions/questions.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 200, WATCH_US = 300000, OTHER_STREAMS = 40 };
enum { STEPS = 200, COPY_BYTES = 256 << 20 };

static struct {
    int descriptor;
    bool waits_on_host, fills_all;
} exchange;

static void wait_for(CUdeviceptr host, size_t offset, uint64_t value)
{
    if (exchange.waits_on_host)
        await((_Atomic uint64_t *)((char *)page + offset), value);
    else
        MUST(cuStreamWaitValue64(stream, host + offset, value, CU_STREAM_WAIT_VALUE_GEQ));
}

static void produce(void)
{
    start_cuda();
    CUdeviceptr host = register_page(), block = adopt(exchange.descriptor);
    size_t bytes = exchange.fills_all ? granularity() : 4;
    for (unsigned round = 1; round <= ROUNDS; round++) {
        wait_for(host, offsetof(struct page, consumed), round - 1);
        MUST(cuMemsetD32Async(block + granularity() - bytes, round, bytes / 4, stream));
        MUST(cuStreamWriteValue64(stream, host, round, 0));
    }
    MUST(cuStreamSynchronize(stream));
}

/* Two processes take turns at one block. Returns the time of a round, after the first. */
static double take_turns(void)
{
    exchange.descriptor = orphaned_granule();
    pid_t producer = start_child(produce);
    start_cuda();
    CUdeviceptr host = register_page(), last = adopt(exchange.descriptor) + granularity() - 4;
    await(&page->produced, 1);
    double start = now_us();
    for (unsigned round = 1; round <= ROUNDS; round++) {
        wait_for(host, offsetof(struct page, produced), round);
        MUST(cuMemcpyDtoHAsync(&page->seen[round], last, 4, stream));
        MUST(cuStreamWriteValue64(stream, host + offsetof(struct page, consumed), round, 0));
    }
    MUST(cuStreamSynchronize(stream));
    double each = (now_us() - start) / ROUNDS;
    join_child(producer);
    for (unsigned round = 1; round <= ROUNDS; round++)
        CHECK(page->seen[round] == round);
    return each;
}

void ask_cross_process_order(int variant)
{
    (void)variant;
    exchange.fills_all = true;
    take_turns();
    say("yes, in all %d rounds", ROUNDS);
}

void ask_wait_cost(int waits_on_host)
{
    exchange.waits_on_host = waits_on_host;
    say_time(take_turns());
}

/* Leaves `stream` waiting for `produced`, and after that writing `consumed`. */
static void block_stream(void)
{
    CUdeviceptr host = register_page();
    MUST(cuStreamWaitValue64(stream, host, 1, CU_STREAM_WAIT_VALUE_GEQ));
    MUST(cuStreamWriteValue64(stream, host + offsetof(struct page, consumed), 1, 0));
    usleep(10000);
    CHECK(cuStreamQuery(stream) == CUDA_ERROR_NOT_READY && page->consumed == 0);
}

void ask_cpu_store(int variant)
{
    (void)variant;
    start_cuda();
    block_stream();
    double start = now_us();
    page->produced = 1;
    await(&page->consumed, 1);
    double taken = now_us() - start;
    say("yes, after ");
    say_time(taken);
}

static void block_for_ever(void)
{
    start_cuda();
    block_stream();
    page->is_ready = true;
    cuStreamSynchronize(stream);
}

void ask_kill_while_blocked(int variant)
{
    (void)variant;
    pid_t child = start_child(block_for_ever);
    await(&page->is_ready, true);
    double start = now_us();
    kill_child(child);
    double taken = now_us() - start;
    say("yes, in ");
    say_time(taken);
}

static int ends[2];
static bool forks;

/* Queues about a second of a real GPU's work, counting in `produced` as it goes. */
static void write_on(void)
{
    size_t bytes = is_simulated ? 4096 : COPY_BYTES;
    CUdeviceptr block;
    void *pinned;
    start_cuda();
    CUdeviceptr host = register_page();
    MUST(cuMemAlloc(&block, bytes));
    MUST(cuMemHostAlloc(&pinned, bytes, 0));
    if (forks && fork() == 0) {
        /* It keeps the driver's descriptors until the experiment closes this socket. */
        close(ends[0]);
        _exit(read(ends[1], &(char){0}, 1) != 0);
    }
    MUST(cuStreamWaitValue64(stream, host + offsetof(struct page, consumed), 1, 0));
    for (uint64_t step = 1; step <= STEPS; step++) {
        MUST(cuMemcpyDtoHAsync(pinned, block, bytes, stream));
        MUST(cuStreamWriteValue64(stream, host, step, 0));
    }
    page->is_ready = true;
    stay();
}

void ask_late_writes(int has_forked_child)
{
    forks = has_forked_child;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t writer = start_child(write_on);
    close(ends[1]);
    await(&page->is_ready, true);
    page->consumed = 1;
    await(&page->produced, 1);
    kill(writer, SIGKILL);
    /* With a forked child, the first sign of death is the one that a pidfd gives too. */
    CHECK(forks ? waitpid(writer, NULL, 0) == writer : read(ends[0], &(char){0}, 1) == 0);
    uint64_t at_death = page->produced, latest = at_death;
    double death = now_us(), last_write = death;
    for (double quiet = is_simulated ? 2e4 : 1e6; now_us() < last_write + quiet; usleep(20)) {
        if (page->produced != latest) {
            latest = page->produced;
            last_write = now_us();
        }
    }
    say("%d, with %d of %d steps done before", (int)(latest - at_death), (int)at_death, STEPS);
    if (latest != at_death) {
        say("; the last after ");
        say_time(last_write - death);
    }
}

static void *release_later(void *unused)
{
    usleep(WATCH_US);
    page->produced = 1;
    return unused;
}

static void make_call(int call, CUdeviceptr mapped, const CUstream *others)
{
    static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                              ".visible .entry nothing()\n{\nret;\n}\n";
    void *memory = sealed_memory(1 << 16, 0, PROT_READ | PROT_WRITE);
    switch (call) {
    case CALL_STREAM:
        MUST(cuStreamCreate(&(CUstream){0}, CU_STREAM_NON_BLOCKING));
        break;
    case CALL_MODULE:
        MUST(cuModuleLoadData(&(CUmodule){0}, ptx));
        break;
    case CALL_REGISTER:
        MUST(cuMemHostRegister(memory, 1 << 16, SHARED));
        MUST(cuMemHostUnregister(memory));
        break;
    case CALL_MAP:
        MUST(map_granule(&mapped, create_granule(), 0));
        break;
    case CALL_UNMAP:
        MUST(cuMemUnmap(mapped, granularity()));
        break;
    default: /* more streams than the GPU has queues, so that some share the blocked one's */
        for (int i = 0; i < OTHER_STREAMS; i++) {
            MUST(cuMemsetD32Async(mapped, 0, 1, others[i]));
            MUST(cuStreamSynchronize(others[i]));
        }
    }
}

void ask_blocking(int call)
{
    CUstream others[OTHER_STREAMS];
    CUdeviceptr mapped;
    pthread_t thread;
    start_cuda();
    MUST(map_granule(&mapped, create_granule(), 0));
    for (int i = 0; i < OTHER_STREAMS; i++)
        MUST(cuStreamCreate(&others[i], CU_STREAM_NON_BLOCKING));
    /* Once beforehand, so that what is loaded on first use is not taken for blocking. */
    make_call(call == CALL_UNMAP ? CALL_MAP : call, mapped, others);
    block_stream();
    CHECK(pthread_create(&thread, NULL, release_later, NULL) == 0);
    make_call(call, mapped, others);
    say(page->produced ? "blocks" : "does not block");
    page->produced = 1;
    MUST(cuStreamSynchronize(stream));
}
