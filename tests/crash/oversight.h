/* Watching TEST_DOMAIN from outside, as accelctl does but without a process for each question, and
 * watching the processes that a test kills. Each function ends the process on failure. */
#ifndef TESTS_CRASH_OVERSIGHT_H
#define TESTS_CRASH_OVERSIGHT_H

#include "tests/support/members.h"
#include "uapi/message.h"

/* Polls for what another process will bring about, and fails once PATIENCE has run out. */
#define await(condition)                                                                           \
    for (int64_t began_ = monotonic_ns(); !(condition); nap())                                     \
    (monotonic_ns() - began_ < PATIENCE)                                                           \
        ? (void)0                                                                                  \
        : child_failed("in time: " #condition, __FILE__, __LINE__)

int64_t monotonic_ns(void);
void nap(void);

/* A number from the environment, which is how `make test-crash` and `make soak` ask for more. */
uint64_t setting(const char *name, uint64_t otherwise);

/* These wait for a successor if the daemon has died. */
struct accel_msg_stats domain_usage(void);
void domain_remove_name(const char *name);

/* Requires that every count matches its cells, and returns how many records were too busy to judge.
 * The daemon corrects what it finds and repairs what is due, so look for leaks first. */
uint64_t domain_check_counts(void);

/* Reports that a process has ended when or how it should not have. */
_Noreturn void fail_for_status(pid_t pid, int status);

/* Makes this process the parent of the daemons and of other orphans, to learn how they end. */
void adopt_orphans(void);

/* Reaps the children that have ended. Each must have exited with 0, or died of SIGKILL. */
void reap_orphans(void);

/* Kills a child or an adopted orphan that must still be alive, and reaps it. */
void kill_and_reap(pid_t pid);

#endif
