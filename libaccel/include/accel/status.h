/* Statuses, the thread's last error, timeouts and the library's version. */
#ifndef ACCEL_STATUS_H
#define ACCEL_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#ifdef __cplusplus
#define ACCEL_BEGIN_DECLS _Pragma("GCC visibility push(default)") extern "C" {
#define ACCEL_END_DECLS } _Pragma("GCC visibility pop")
#else
#define ACCEL_BEGIN_DECLS _Pragma("GCC visibility push(default)")
#define ACCEL_END_DECLS _Pragma("GCC visibility pop")
#endif
/* clang-format on */

ACCEL_BEGIN_DECLS

#define ACCEL_VERSION "0.1.0"
#define ACCEL_VERSION_NUMBER 100 /* for #if: 10000 * major + 100 * minor + patch */

/* Timeouts are nanoseconds. Zero polls, and ACCEL_FOREVER is the only valid negative one. */
#define ACCEL_FOREVER ((int64_t)-1)

typedef enum accel_status {
    ACCEL_OK = 0,
    ACCEL_INVALID_ARGUMENT,
    ACCEL_NOT_FOUND,
    ACCEL_FAILED_PRECONDITION,
    ACCEL_RESOURCE_EXHAUSTED,
    ACCEL_TIMED_OUT,
    ACCEL_INTERRUPTED,
    ACCEL_CLOSED,    /* the other side of a channel has closed */
    ACCEL_PEER_DIED, /* the other side has died */
    ACCEL_PERMISSION_DENIED,
    ACCEL_UNAVAILABLE,
    ACCEL_DATA_LOSS,
    ACCEL_INTERNAL
} accel_status;

/* The status of this thread's latest failed call. Like errno, it means something only straight
 * after a failure. */
accel_status accel_last_status(void);

/* That failure as "function: cause", or "" before any. The thread owns the text, and its next call
 * into the library may overwrite it. */
const char *accel_last_error(void);

/* "ACCEL_OK" and so on, or "unknown status". The text is static. */
const char *accel_status_name(accel_status status);

/* The ACCEL_VERSION of the library that is running. The text is static. */
const char *accel_version(void);

ACCEL_END_DECLS

#endif
