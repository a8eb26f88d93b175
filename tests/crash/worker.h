/* A process of the soak: it does random things in TEST_DOMAIN, and checks all that it sees, until
 * it is killed. */
#ifndef TESTS_CRASH_WORKER_H
#define TESTS_CRASH_WORKER_H

#include <stdatomic.h>

#include "tests/crash/payload.h"

/* Threads that work at once, each of which can die with one message in hand. */
enum { WORKER_THREADS = 2 };

/* In shared memory. The counts are only statistics, which the supervisor polls, so relaxed. */
struct worker {
    uint64_t seed;
    _Atomic uint64_t turns; /* of the main thread, since it joined */
    _Atomic uint64_t operations;
    _Atomic uint64_t received;
    _Atomic uint64_t forks;
};

/* The body of a worker's process, whose argument is its struct worker. */
void worker_run(void *worker);

/* These join the domain. The first gives the variables their values, and leaves. The second claims
 * what is left in the channels, checks the variables, and removes them. */
void workplace_set_up(void *unused);
void workplace_clear(void);

#endif
