#include "tape/lock.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SPINS = 200, NAP_NS = 20000 };

atomic_bool graph_is_locked;
THREAD_LOCAL uint64_t graph_thread;

static void take_lock(void)
{
    for (int spins = 0; atomic_load_explicit(&graph_is_locked, memory_order_relaxed) ||
                        atomic_exchange_explicit(&graph_is_locked, true, memory_order_acquire);
         spins = (spins + 1) % SPINS) {
        /* The system call itself, since nanosleep() is a point where a thread can be cancelled. */
        if (spins == SPINS - 1)
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
        else
            cpu_relax();
    }
}

static void leave_lock(void)
{
    atomic_store_explicit(&graph_is_locked, false, memory_order_release);
}

static void install_fork_handlers(void)
{
    pthread_atfork(take_lock, leave_lock, leave_lock);
}

void graph_lock_slowly(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static uint64_t threads_seen;
    pthread_once(&once, install_fork_handlers);
    take_lock();
    if (!graph_thread)
        graph_thread = ++threads_seen;
}
