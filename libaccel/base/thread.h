/* Threads: starting them, clearing up after them, and small numbers for them, so that per-thread
 * state can live in arrays that its owner frees. */
#ifndef ACCEL_BASE_THREAD_H
#define ACCEL_BASE_THREAD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/util.h"

/* A static one starts with only `run` set. */
struct exit_hook {
    void (*run)(void *argument);
    _Atomic uint64_t key_plus_one; /* the exchange that sets it pairs with the acquire loads */
};

/* Has the hook run when this thread ends, with the latest argument, which is not NULL. False if
 * that cannot be arranged. */
bool thread_at_exit(struct exit_hook *hook, void *argument);

enum { THREAD_NUMBERS = 1024 };

/* This thread's number, or 0 while it has none. It passes to another thread after this one exits.
 */
extern THREAD_LOCAL uint32_t thread_number;

/* Gives this thread a number, if it has none and one is free, and returns thread_number. */
uint32_t thread_number_claim(void);

/* For the child of a fork: frees the numbers of the threads that did not come along. */
void thread_numbers_after_fork(void);

/* pthread_create(), for a thread that must take none of the program's signals. It returns once
 * the thread is running. */
int thread_start_unsignalled(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
