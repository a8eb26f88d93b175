/* Starting a domain's daemon. */
#ifndef ACCEL_DOMAIN_LAUNCH_H
#define ACCEL_DOMAIN_LAUNCH_H

#include "base/runtime.h"

/* Runs acceld in the background, and returns once it listens or has found that another daemon has
 * the domain. No child is left for the application to reap. */
accel_status launch_daemon(const struct runtime_folder *folder, const char *domain,
                           int64_t deadline);

#endif
