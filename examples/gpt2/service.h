/* GPT-2 as a service.
 *
 * A call's argument is a dict: "prompt" is a vector of int64 ids, and "tokens" an int64 scalar that
 * says how many are to follow. The result is the vector of those. */
#ifndef SERVICE_H
#define SERVICE_H

#include "gpt2.h"

/* Serves `name` with the weights in the variable until SIGINT or SIGTERM. False, with the cause in
 * accel_last_error(), if it could not go on. */
bool service_run(accel_context *context, const char *name, accel_variable *weights, int64_t heads);

#endif
