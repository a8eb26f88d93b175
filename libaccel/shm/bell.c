#include "shm/bell.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* The long spin outlasts a peer's wake-up, so that two busy processes do not settle into waking
 * each other in turn. The short one is for traffic so sparse that spinning is wasted. */
#define LONG_SPIN (200 * MICROSECOND)
#define SHORT_SPIN (10 * MICROSECOND)

/* A waker that is suspended between publishing and ringing causes no event, so no sleep is longer.
 */
#define LONGEST_SLEEP (100 * MILLISECOND)

void bell_wake_sleepers(struct accel_shm_bell *bell)
{
    uint32_t armed = atomic_load(&bell->sleepers);
    if (!(armed & 1) || !atomic_compare_exchange_strong(&bell->sleepers, &armed, armed + 1))
        return;
    int saved_errno = errno;
    atomic_store_explicit(&bell->waker_cpu, (uint32_t)sched_getcpu(), memory_order_relaxed);
    syscall(SYS_futex, &bell->sleepers, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
    errno = saved_errno;
}

void bell_ring_fifo(_Atomic uint32_t *pollers, int fd)
{
    bell_ring_fifo_as(pollers, atomic_load(pollers), fd);
}

void bell_ring_fifo_as(_Atomic uint32_t *pollers, uint32_t armed, int fd)
{
    /* The write comes first, so that the bell stays armed if this process stops in between. If it
     * was armed again meanwhile, the CAS fails, and it stays armed too. A full FIFO is readable
     * already. */
    if ((write(fd, "", 1) == 1 || errno == EAGAIN) && (armed & 1))
        atomic_compare_exchange_strong(pollers, &armed, armed + 1);
}

void bell_arm_fifo(_Atomic uint32_t *pollers, int fd)
{
    char rings[256];
    while (read(fd, rings, sizeof rings) == sizeof rings)
        continue;
    uint32_t word = atomic_load(pollers);
    while (!atomic_compare_exchange_weak(pollers, &word, (word + 1) | 1))
        continue;
}

void waiter_init_fixed(struct waiter *waiter, int64_t spin_ns)
{
    *waiter = (struct waiter){.spin_ns = spin_ns};
}

void waiter_init_adaptive(struct waiter *waiter)
{
    *waiter = (struct waiter){.adapts = true, .spin_ns = LONG_SPIN};
}

void waiter_interrupt(struct waiter *waiter, struct accel_shm_bell *bells, size_t count)
{
    atomic_fetch_add(&waiter->interrupts, 1);
    for (size_t i = 0; i < count; i++)
        bell_ring(&bells[i]);
}

static bool is_interrupted(const struct wait *wait)
{
    return atomic_load(&wait->waiter->interrupts) != wait->answered;
}

/* Chooses the next wait's spin from how this one's sleep ended. */
static void adapt(const struct wait *wait, bool was_woken)
{
    uint32_t waker_cpu = atomic_load_explicit(&wait->bell->waker_cpu, memory_order_relaxed);
    int64_t spin = SHORT_SPIN;
    if (was_woken && waker_cpu == (uint32_t)sched_getcpu())
        spin = 0; /* it would only keep the peer off the processor */
    else if (was_woken && clock_now() - wait->started < LONG_SPIN + LONG_SPIN / 2)
        spin = LONG_SPIN;
    atomic_store_explicit(&wait->waiter->spin_ns, spin, memory_order_relaxed);
}

static void sleep_on_bell(const struct wait *wait, int64_t duration, wait_condition *is_ready,
                          void *argument)
{
    _Atomic uint32_t *word = &wait->bell->sleepers;
    uint32_t armed = atomic_fetch_or(word, 1) | 1;
    if (is_ready(argument) || is_interrupted(wait))
        return;
    struct timespec timeout = clock_timespec(duration < LONGEST_SLEEP ? duration : LONGEST_SLEEP);
    syscall(SYS_futex, word, FUTEX_WAIT, armed, &timeout, NULL, 0);
    if (wait->waiter->adapts)
        adapt(wait, atomic_load(word) != armed);
}

accel_status wait_pause(struct wait *wait, wait_condition *is_ready, void *argument)
{
    if (wait->timeout_ns == 0)
        return ACCEL_TIMED_OUT;
    if (is_interrupted(wait)) {
        atomic_store(&wait->waiter->answered, atomic_load(&wait->waiter->interrupts));
        return ACCEL_INTERRUPTED;
    }
    int64_t now = clock_now();
    if (wait->started == 0)
        wait->started = now;
    int64_t deadline = clock_after(wait->started, wait->timeout_ns);
    if (now >= deadline)
        return ACCEL_TIMED_OUT;
    int64_t spin = atomic_load_explicit(&wait->waiter->spin_ns, memory_order_relaxed);
    if (now >= clock_after(wait->started, spin))
        sleep_on_bell(wait, deadline - now, is_ready, argument);
    return ACCEL_OK;
}
