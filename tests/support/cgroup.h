/* A memory limit for a test's children, in a new cgroup below the one that the test runs in. */
#ifndef TESTS_SUPPORT_CGROUP_H
#define TESTS_SUPPORT_CGROUP_H

#include <stdbool.h>
#include <stdint.h>

/* Creates it, or skips the test. It is removed when the test and all that it started have ended. */
void cgroup_create(int64_t limit_bytes);

/* Moves the caller into it. */
bool cgroup_enter(void);

/* How many processes the kernel has killed to keep to the limit. */
long cgroup_oom_kills(void);

#endif
