/* Children for a process that has used CUDA, and so cannot fork any that use it too. */
#ifndef TESTS_CRASH_NURSERY_H
#define TESTS_CRASH_NURSERY_H

#include <sys/types.h>

/* Forks the process that the children are copies of. The caller has called adopt_orphans(). */
void nursery_open(void);

/* As child_start(). The argument must have been valid when the nursery was opened. */
pid_t nursery_start(void (*body)(void *argument), void *argument);

#endif
