/* One collective call, as the ranks of one domain carry it out. */
#ifndef ACCEL_COLLECTIVE_ROUND_H
#define ACCEL_COLLECTIVE_ROUND_H

#include "collective/group.h"

/* Begins the call in group->call, once this rank's offer, if any, is in its slot. */
void round_arrive(accel_group *group);

/* Carries the call on until the deadline, which is NEVER, or 0 to poll. The call is over unless
 * that gives TIMED_OUT or INTERRUPTED, which set no error. *result is NULL or a new handle. */
accel_status round_continue(accel_group *group, int64_t deadline, accel_tensor **result);

#endif
