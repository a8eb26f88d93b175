/* Explains why a source has no gradient. */
#ifndef ACCEL_TAPE_UNCONNECTED_H
#define ACCEL_TAPE_UNCONNECTED_H

#include "tape/plan.h"

/* Fails for the first source that leads to no target. Needs the lock under which the plan was made.
 */
accel_status unconnected_check(const accel_tape *tape, const struct request *request,
                               const struct plan *plan);

/* For a source that leads to a target, but that no gradient has reached. */
accel_status unconnected_fail_unreached(size_t source);

#endif
