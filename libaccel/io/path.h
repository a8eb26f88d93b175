/* Errors that name a file. */
#ifndef ACCEL_IO_PATH_H
#define ACCEL_IO_PATH_H

#include "base/error.h"

/* Puts the path before the last error if `status` is one, and returns it. */
accel_status path_blame(const char *path, accel_status status);

/* As fail_errno(), with the statuses that suit a path which the caller chose. */
accel_status path_fail_errno(const char *what);

#endif
