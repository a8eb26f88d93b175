/* One step of a backward pass: calls a backward function, and passes its results upstream. */
#ifndef ACCEL_TAPE_STEP_H
#define ACCEL_TAPE_STEP_H

#include "tape/plan.h"

/* Runs outside the lock and outside any scope. It does nothing if no output has a gradient. A
 * failure goes to *error, where the deleters that run meanwhile cannot overwrite it. */
void step_run(const struct step *step, const struct plan *plan, struct error_trap *error);

#endif
