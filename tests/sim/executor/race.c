/* Finds conflicting accesses that nothing orders.
 *
 * A host may learn that work has finished by reading memory, which no driver sees. So order is
 * judged by time. An operation may know of all that began before it was submitted, or before its
 * stream's last wait ended. What another stream began after that is surely not ordered before it.
 *
 * Each granule of memory remembers its last write and its last read. Kernels report their accesses
 * through the calls that -fsanitize=thread inserts; the sanitizer's own runtime is not linked. */
#include "tests/sim/executor/executor.h"

#include <inttypes.h>
#include <unistd.h>

enum { GRANULE = 64, TICK_SHIFT = 6, STREAM_BITS = 10, AUTHOR_BITS = 24 };
#define AUTHOR_MASK (((uint64_t)1 << AUTHOR_BITS) - 1)

/* A stamp is a time, which wraps after 19 hours, above a process and a stream. Zero is none. */
struct history {
    uint64_t written, read;
};
_Static_assert(GRANULE / sizeof(struct history) == SHADOW_RATIO, "the shadow's size");

static uint64_t stamp, horizon;
static bool has_reported;

static uint64_t ticks(int64_t time)
{
    return (uint64_t)time >> TICK_SHIFT << AUTHOR_BITS;
}

void race_begin(uint32_t stream_serial, int64_t known)
{
    uint64_t author = (uint64_t)client.pid << STREAM_BITS | stream_serial % (1U << STREAM_BITS);
    stamp = ticks(now_ns()) | (author & AUTHOR_MASK);
    horizon = ticks(known) | AUTHOR_MASK;
    has_reported = false;
}

static bool is_unordered(uint64_t other)
{
    return other && (int64_t)(other - horizon) > 0 && (other ^ stamp) & AUTHOR_MASK;
}

static void report(uint64_t address, bool is_write, uint64_t other, const char *other_verb)
{
    if (has_reported)
        return;
    has_reported = true;
    __atomic_add_fetch(&board->races, 1, __ATOMIC_RELAXED);
    if (!board->tolerates_races)
        violation("race: %s %s %#" PRIx64 ", which %s %s, and nothing orders the two", run_name(),
                  is_write ? "writes" : "reads", address,
                  ((other ^ stamp) & AUTHOR_MASK) >> STREAM_BITS ? "another process"
                                                                 : "another stream",
                  other_verb);
}

/* What is released from waiting for the dead may read what they still write, by design. */
__attribute__((noinline)) static void record(struct history *history, uint64_t address,
                                             bool is_write)
{
    if (is_orphan)
        return;
    if (is_unordered(history->written))
        report(address, is_write, history->written, "wrote");
    if (is_write && is_unordered(history->read))
        report(address, is_write, history->read, "read");
    *(is_write ? &history->written : &history->read) = stamp;
}

static inline void touch_granule(uint64_t address, bool is_write)
{
    if (address - DEVICE_BASE >= DEVICE_SPAN)
        return;
    struct history *history = (struct history *)at(SHADOW_BASE) + (address - DEVICE_BASE) / GRANULE;
    if ((is_write ? history->written : history->read) != stamp)
        record(history, address, is_write);
}

void race_touch(uint64_t address, uint64_t bytes, bool is_write)
{
    if (address - DEVICE_BASE >= DEVICE_SPAN)
        return;
    for (uint64_t end = address + bytes; address < end; address = (address | (GRANULE - 1)) + 1)
        touch_granule(address, is_write);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the compiler chooses these names */
#define HOOK(name, parameters, body)                                                               \
    void __tsan_##name parameters;                                                                 \
    void __tsan_##name parameters                                                                  \
    {                                                                                              \
        body;                                                                                      \
    }
#define HOOKS(bytes)                                                                               \
    HOOK(read##bytes, (uint64_t address), touch_granule(address, false))                           \
    HOOK(write##bytes, (uint64_t address), touch_granule(address, true))

/* clang-format off */
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK(read_range, (uint64_t address, uint64_t bytes), race_touch(address, bytes, false))
HOOK(write_range, (uint64_t address, uint64_t bytes), race_touch(address, bytes, true))
HOOK(init, (void), (void)0)
/* NOLINTEND(bugprone-reserved-identifier) */
