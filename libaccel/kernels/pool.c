#include "kernels/pool.h"

#include <fenv.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "topology/topology.h"

/* Outlasts the small ops between two large ones, and costs about as much as two wake-ups. */
#define SPIN (150 * MICROSECOND)

enum {
    PIECES_PER_THREAD = 16, /* bounds the time for which others are idle at the end */
    LOOKS_PER_YIELD = 64,
    CACHE_LINE = 64
};

/* What a thread has been dealt. The first hand is the caller's. */
struct hand {
    /* Dealing pairs with the CAS that claims a piece, after which the pool's loop may be read. */
    alignas(CACHE_LINE) _Atomic uint32_t unclaimed;
    /* A futex. The thread sets it and then looks at `unclaimed`; its waker does the reverse. */
    _Atomic uint32_t asleep;
    struct pool *pool;
};

/* Its padding keeps what different threads write on different lines. */
struct pool {         /* NOLINT(clang-analyzer-optin.performance.Padding) */
    atomic_bool busy; /* the exchange that sets it pairs with the release that clears it */
    uint32_t started; /* threads, counting the caller; under `busy` */
    size_t node;

    /* Constant while any piece is unfinished. */
    alignas(CACHE_LINE) struct loop loop;
    uint32_t threads, pieces;
    femode_t arithmetic; /* the caller's way of rounding, and whether it flushes subnormals */

    /* Each subtraction pairs with the caller's load, which so sees the pieces' results. */
    alignas(CACHE_LINE) _Atomic uint32_t unfinished;
    _Atomic uint32_t caller_asleep; /* as a hand's `asleep`, for `unfinished` */

    struct hand hands[ACCEL_MAX_THREADS];
};

void pool_reset(struct pool *pool)
{
    const size_t node = pool->node;
    memset(pool, 0, sizeof *pool);
    pool->node = node;
    pool->started = 1;
}

struct pool *pool_new(size_t node)
{
    struct pool *pool = aligned_alloc(alignof(struct pool), sizeof *pool);
    if (pool) {
        pool->node = node;
        pool_reset(pool);
    }
    return pool;
}

static bool has_become(_Atomic uint32_t *word, bool zero)
{
    return (atomic_load(word) == 0) == zero;
}

/* It yields as it goes, so that where threads outnumber cores it takes little from the others. */
static bool spin_until(_Atomic uint32_t *word, bool zero)
{
    int64_t deadline = NEVER;
    for (;;) {
        for (int look = 0; look < LOOKS_PER_YIELD; look++) {
            if (has_become(word, zero))
                return true;
            cpu_relax();
        }
        if (deadline == NEVER)
            deadline = clock_now() + SPIN;
        else if (clock_now() > deadline)
            return false;
        sched_yield();
    }
}

/* Returns once the word is zero, or is not, as asked. A thread that is woken spins again, even if
 * it came too late for this loop, since another is likely to follow. */
static void wait_until(_Atomic uint32_t *word, bool zero, _Atomic uint32_t *asleep)
{
    while (!spin_until(word, zero)) {
        atomic_store(asleep, 1);
        if (!has_become(word, zero))
            syscall(SYS_futex, asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
        atomic_store(asleep, 0);
    }
}

static void wake(_Atomic uint32_t *asleep)
{
    if (atomic_load(asleep) && atomic_exchange(asleep, 0))
        syscall(SYS_futex, asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* Each thread wakes two more, so that none makes many system calls. */
static void wake_followers(struct pool *pool, uint32_t self)
{
    for (uint32_t other = 2 * self + 1; other <= 2 * self + 2 && other < pool->threads; other++)
        wake(&pool->hands[other].asleep);
}

static uint32_t first_piece_of(const struct pool *pool, uint32_t hand)
{
    return pool->pieces * hand / pool->threads;
}

static int64_t start_of(const struct pool *pool, uint32_t piece)
{
    if (piece == pool->pieces)
        return pool->loop.count;
    const int64_t grains = pool->loop.count / pool->loop.grain;
    return (grains / pool->pieces * piece + grains % pool->pieces * piece / pool->pieces) *
           pool->loop.grain;
}

/* How many pieces the hand had left, with the one claimed; 0 if none. */
static uint32_t claim(struct hand *hand)
{
    uint32_t left = atomic_load_explicit(&hand->unclaimed, memory_order_relaxed);
    while (left > 0 && !atomic_compare_exchange_weak(&hand->unclaimed, &left, left - 1))
        continue;
    return left;
}

/* Runs the piece that claim() gave, if any, and those that the hand has after it. */
static uint32_t play_hand(struct pool *pool, uint32_t hand, uint32_t left)
{
    uint32_t played = 0;
    for (; left > 0; left = claim(&pool->hands[hand]), played++) {
        const uint32_t piece = first_piece_of(pool, hand + 1) - left;
        pool->loop.fn(pool->loop.argument, start_of(pool, piece), start_of(pool, piece + 1));
    }
    return played;
}

/* The thread must hold a claim or be the caller, either of which keeps the loop from ending. */
static void take_part(struct pool *pool, uint32_t self, uint32_t left)
{
    wake_followers(pool, self);
    uint32_t played = play_hand(pool, self, left);
    for (uint32_t i = 1; i < pool->threads; i++) {
        const uint32_t other = (self + i) % pool->threads;
        played += play_hand(pool, other, claim(&pool->hands[other]));
    }
    if (atomic_fetch_sub(&pool->unfinished, played) == played)
        wake(&pool->caller_asleep);
}

static void *serve(void *argument)
{
    struct hand *hand = argument;
    struct pool *pool = hand->pool;
    pthread_setname_np(pthread_self(), "accel-ops");
    topology_bind_worker(pool->node);
    for (;;) {
        wait_until(&hand->unclaimed, false, &hand->asleep);
        const uint32_t left = claim(hand);
        if (left == 0)
            continue;
        fesetmode(&pool->arithmetic);
        take_part(pool, (uint32_t)(hand - pool->hands), left);
    }
    return NULL;
}

static COLD void start_threads(struct pool *pool, uint32_t wanted)
{
    for (; pool->started < wanted; pool->started++) {
        pthread_t thread;
        pool->hands[pool->started].pool = pool;
        if (thread_start_unsignalled(&thread, serve, &pool->hands[pool->started]) != 0)
            return;
        pthread_detach(thread);
    }
}

/* The last hand first, so that a thread's followers have theirs by the time that it wakes them. */
static void deal(struct pool *pool, const struct loop *loop, uint32_t threads)
{
    const uint64_t grains = (uint64_t)(loop->count / loop->grain);
    threads = (uint32_t)min_u64(threads, grains);
    if (unlikely(pool->started < threads))
        start_threads(pool, threads);
    pool->loop = *loop;
    fegetmode(&pool->arithmetic);
    pool->threads = (uint32_t)min_u64(threads, pool->started);
    pool->pieces = (uint32_t)min_u64(grains, (uint64_t)pool->threads * PIECES_PER_THREAD);
    atomic_store_explicit(&pool->unfinished, pool->pieces, memory_order_relaxed);
    for (uint32_t hand = pool->threads; hand-- > 0;)
        atomic_store(&pool->hands[hand].unclaimed,
                     first_piece_of(pool, hand + 1) - first_piece_of(pool, hand));
}

bool pool_try_run(struct pool *pool, const struct loop *loop, uint32_t threads)
{
    if (atomic_load_explicit(&pool->busy, memory_order_relaxed) ||
        atomic_exchange_explicit(&pool->busy, true, memory_order_acquire))
        return false;
    deal(pool, loop, threads);
    take_part(pool, 0, claim(&pool->hands[0]));
    wait_until(&pool->unfinished, true, &pool->caller_asleep);
    atomic_store_explicit(&pool->busy, false, memory_order_release);
    return true;
}
