/* The one lock that guards what all tapes remember.
 *
 * A tensor may be on many tapes and be released by any thread, and a single lock is one that fork
 * can be made to wait for. Nothing under it calls a callback or an earlier layer, so the sections
 * are short. Waiters therefore poll, which leaves unlocking a plain store: a mutex would double
 * the locked instructions that recording an op takes. */
#ifndef ACCEL_TAPE_LOCK_H
#define ACCEL_TAPE_LOCK_H

#include "tape/closure.h"

/* The exchange that sets it pairs with the release store that clears it. */
extern atomic_bool graph_is_locked;

/* A number for the calling thread that no other thread ever has, once it has taken the lock. */
extern THREAD_LOCAL uint64_t graph_thread;

COLD void graph_lock_slowly(void);

static inline void graph_lock(void)
{
    if (unlikely(!graph_thread ||
                 atomic_exchange_explicit(&graph_is_locked, true, memory_order_acquire)))
        graph_lock_slowly();
}

/* It also runs the deleters that fell due meanwhile. */
static inline void graph_unlock(void)
{
    atomic_store_explicit(&graph_is_locked, false, memory_order_release);
    closure_delete_due();
}

#endif
