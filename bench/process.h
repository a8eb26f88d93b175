/* The processes that measure. The first process only starts them and cleans up after them, so that
 * a failure or Ctrl-C leaves nothing behind. */
#ifndef BENCH_PROCESS_H
#define BENCH_PROCESS_H

#include <accel/accel.h>
#include <sys/types.h>

/* From now on SIGINT, SIGTERM and SIGHUP only make run_workers() fail. */
void defer_stop_signals(void);

/* Dies of the signal that was deferred, if there was one. */
void raise_deferred_signal(void);

/* As fork(), but the child has default signal handling, and gets `signal` when its parent ends. */
pid_t fork_dependent(int signal);

/* Runs body(0) and, if count is 2, body(1), each in a process pinned to its own core, with
 * `worker_context` open on a new anonymous domain. If one fails, or a stop signal comes, it kills
 * the rest and returns false. clean_up, unless NULL, runs when all have ended but none is reaped:
 * whatever still knows their pids cannot then mistake another process for them. */
bool run_workers(int count, void (*body)(int side), void (*clean_up)(void));
extern accel_context *worker_context;

/* Zeroed memory that later children share. It lasts as long as the process. */
void *shared_memory(size_t bytes);

#endif
