#include "base/thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

THREAD_LOCAL uint32_t thread_number;

/* The release store that frees a number pairs with the exchange that takes it, so that its next
 * thread sees the state that the last one left. */
static atomic_bool taken[THREAD_NUMBERS];

static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_exit_key;

static void free_number(void *flag)
{
    thread_number = 0;
    atomic_store_explicit((atomic_bool *)flag, false, memory_order_release);
}

static void create_exit_key(void)
{
    have_exit_key = pthread_key_create(&exit_key, free_number) == 0;
}

uint32_t thread_number_claim(void)
{
    pthread_once(&exit_key_once, create_exit_key);
    for (uint32_t number = 1; have_exit_key && !thread_number && number < THREAD_NUMBERS;
         number++) {
        if (atomic_load_explicit(&taken[number], memory_order_relaxed) ||
            atomic_exchange(&taken[number], true))
            continue;
        thread_number = number;
        if (pthread_setspecific(exit_key, &taken[number]) != 0) {
            free_number(&taken[number]);
            break;
        }
    }
    return thread_number;
}

void thread_numbers_after_fork(void)
{
    for (uint32_t number = 1; number < THREAD_NUMBERS; number++)
        atomic_store_explicit(&taken[number], number == thread_number, memory_order_relaxed);
}

int thread_start_unsignalled(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}
