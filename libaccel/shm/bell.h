/* Waiting for another process: spin briefly, then sleep on a bell.
 *
 * A waiter arms the bell and then checks its condition; a waker makes the condition true and then
 * looks at the bell. All four steps are seq_cst, so at least one sees the other. A bell counts
 * nobody, so a sleeper that dies leaves only one needless wake-up behind. */
#ifndef ACCEL_SHM_BELL_H
#define ACCEL_SHM_BELL_H

#include "base/error.h"
#include "uapi/layout.h"

static inline bool bell_is_armed(const _Atomic uint32_t *word)
{
    return atomic_load(word) & 1;
}

COLD void bell_wake_sleepers(struct accel_shm_bell *bell);

/* Wakes every sleeper, since the one that might be chosen could die. Safe in a signal handler. */
static inline void bell_ring(struct accel_shm_bell *bell)
{
    if (unlikely(bell_is_armed(&bell->sleepers)))
        bell_wake_sleepers(bell);
}

static inline bool bell_has_pollers(const struct accel_shm_bell *bell)
{
    return bell_is_armed(&bell->pollers[0]) || bell_is_armed(&bell->pollers[1]);
}

/* Whether anybody at all has to be woken, in one test. */
static inline bool bell_has_waiters(const struct accel_shm_bell *bell)
{
    return (atomic_load(&bell->sleepers) | atomic_load(&bell->pollers[0]) |
            atomic_load(&bell->pollers[1])) &
           1;
}

/* The word that goes with a FIFO, among the bells of both sides. */
static inline _Atomic uint32_t *bell_pollers(struct accel_shm_bell *bells, unsigned fifo)
{
    return &bells[fifo / ACCEL_SHM_POLLER_KINDS].pollers[fifo % ACCEL_SHM_POLLER_KINDS];
}

/* For those who wait in poll or epoll: makes the FIFO readable, and disarms their word. */
void bell_ring_fifo(_Atomic uint32_t *pollers, int fd);

/* The same, but disarms the word only if it is still as the caller saw it. */
void bell_ring_fifo_as(_Atomic uint32_t *pollers, uint32_t armed, int fd);

/* Empties the FIFO, and arms its word. The caller then checks its condition, and rings if it holds.
 */
void bell_arm_fifo(_Atomic uint32_t *pollers, int fd);

/* What a channel or variable handle keeps between its waits. */
struct waiter {
    bool adapts;
    _Atomic int64_t spin_ns; /* a hint, so relaxed; negative spins for ever */
    /* A wait ends once `interrupts` differs from what `answered` was when it began. The increment
     * is a waker's step, as above. */
    _Atomic uint32_t interrupts;
    _Atomic uint32_t answered;
};

void waiter_init_adaptive(struct waiter *waiter);
void waiter_init_fixed(struct waiter *waiter, int64_t spin_ns);

/* Ends the waiter's waits on these bells. Safe in a signal handler. */
void waiter_interrupt(struct waiter *waiter, struct accel_shm_bell *bells, size_t count);

/* One call's wait, in turns of waiter_spin() and wait_pause(). */
struct wait {
    struct accel_shm_bell *bell;
    struct waiter *waiter;
    int64_t timeout_ns;
    int64_t started; /* 0 until the clock is first read */
    uint32_t answered;
};

static inline struct wait wait_begin(struct accel_shm_bell *bell, struct waiter *waiter,
                                     int64_t timeout_ns)
{
    return (struct wait){bell, waiter, timeout_ns, 0,
                         atomic_load_explicit(&waiter->answered, memory_order_relaxed)};
}

static inline accel_status wait_check_timeout(int64_t timeout_ns)
{
    if (likely(timeout_ns >= ACCEL_FOREVER))
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "the timeout is %lld ns; use 0 or more, or ACCEL_FOREVER",
                (long long)timeout_ns);
}

typedef bool wait_condition(void *argument);

/* Watches a word for a moment, if such a wait spins at all, and returns its value once that is not
 * `seen`, or at the end. */
static inline uint64_t waiter_spin(const struct waiter *waiter, int64_t timeout_ns,
                                   const _Atomic uint64_t *word, uint64_t seen)
{
    enum { BURST = 32 };
    if (timeout_ns == 0 || atomic_load_explicit(&waiter->spin_ns, memory_order_relaxed) == 0)
        return seen;
    for (int left = BURST; left > 0; left--) {
        uint64_t now = atomic_load(word);
        if (now != seen)
            return now;
        cpu_relax();
    }
    return seen;
}

/* Follows a spin that saw nothing. Returns ACCEL_OK to look again, after a sleep if it is time for
 * one, or else TIMED_OUT or INTERRUPTED, for which the caller sets the error. It sleeps only if the
 * condition is still false once the bell is armed. */
accel_status wait_pause(struct wait *wait, wait_condition *is_ready, void *argument);

#endif
