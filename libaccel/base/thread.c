#include "base/thread.h"

#include <semaphore.h>
#include <signal.h>

bool thread_at_exit(struct exit_hook *hook, void *argument)
{
    uint64_t known = atomic_load_explicit(&hook->key_plus_one, memory_order_acquire);
    if (!known) {
        pthread_key_t key;
        if (pthread_key_create(&key, hook->run) != 0)
            return false;
        if (atomic_compare_exchange_strong(&hook->key_plus_one, &known, (uint64_t)key + 1))
            known = (uint64_t)key + 1;
        else
            pthread_key_delete(key);
    }
    return pthread_setspecific((pthread_key_t)(known - 1), argument) == 0;
}

THREAD_LOCAL uint32_t thread_number;

/* The release store that frees a number pairs with the exchange that takes it, so that its next
 * thread sees the state that the last one left. */
static atomic_bool taken[THREAD_NUMBERS];

static void free_number(void *flag)
{
    thread_number = 0;
    atomic_store_explicit((atomic_bool *)flag, false, memory_order_release);
}

uint32_t thread_number_claim(void)
{
    static struct exit_hook hook = {.run = free_number};
    for (uint32_t number = 1; !thread_number && number < THREAD_NUMBERS; number++) {
        if (atomic_load_explicit(&taken[number], memory_order_relaxed) ||
            atomic_exchange(&taken[number], true))
            continue;
        thread_number = number;
        if (!thread_at_exit(&hook, &taken[number])) {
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

struct start {
    void *(*run)(void *);
    void *argument;
    sem_t begun;
};

static void *begin(void *argument)
{
    struct start *start = argument;
    void *(*run)(void *) = start->run;
    argument = start->argument;
    sem_post(&start->begun);
    return run(argument);
}

/* A runtime may allocate while it sets a thread up. If the caller forked at that moment, and the
 * allocator is one that ignores forks, as AddressSanitizer's does, the child would find it locked.
 */
static int start_and_await(pthread_t *thread, void *(*run)(void *), void *argument)
{
    struct start start = {.run = run, .argument = argument};
    int cancel_state;
    sem_init(&start.begun, 0, 0);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int error = pthread_create(thread, NULL, begin, &start);
    while (error == 0 && sem_wait(&start.begun) != 0)
        continue;
    pthread_setcancelstate(cancel_state, NULL);
    sem_destroy(&start.begun);
    return error;
}

int thread_start_unsignalled(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = start_and_await(thread, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}
