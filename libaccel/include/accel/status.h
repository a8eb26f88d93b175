/* Statuses, the thread's last error, timeouts and the library's version. */
#ifndef ACCEL_STATUS_H
#define ACCEL_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These two are for accel's own headers. */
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

/* The release that these headers are from. */
#define ACCEL_VERSION "0.1.0"
#define ACCEL_VERSION_NUMBER 100 /* for #if: 10000 * major + 100 * minor + patch */

/* Timeouts are nanoseconds. Zero polls, and ACCEL_FOREVER is the only valid negative one. */
#define ACCEL_FOREVER ((int64_t)-1)

/* Any but ACCEL_OK is a failure, including those that later releases add. */
typedef enum accel_status {
    ACCEL_OK = 0,
    ACCEL_INVALID_ARGUMENT = 1,    /* the call is wrong as it stands */
    ACCEL_NOT_FOUND = 2,           /* no such name, key, device or file */
    ACCEL_FAILED_PRECONDITION = 3, /* an object is in the wrong state for the call */
    ACCEL_RESOURCE_EXHAUSTED = 4,  /* memory, a quota or a limit has run out */
    ACCEL_TIMED_OUT = 5,           /* a wait has run out, or a poll found nothing */
    ACCEL_INTERRUPTED = 6,         /* the program has ended the wait */
    ACCEL_CLOSED = 7,              /* the other side has closed */
    ACCEL_PEER_DIED = 8,           /* the other side has ended without closing */
    ACCEL_PERMISSION_DENIED = 9,   /* the system or the daemon refuses this user */
    ACCEL_UNAVAILABLE = 10,        /* the daemon, a GPU or the system has failed */
    ACCEL_DATA_LOSS = 11,          /* a file is damaged, or a GPU's work never finished */
    ACCEL_INTERNAL = 12            /* a bug, or a malformed reply */
} accel_status;

/* The status of this thread's latest failed call. Like errno, it means something only straight
 * after a failure. */
accel_status accel_last_status(void);

/* That failure as "function: cause"; never NULL. The thread owns the text. Its next call into the
 * library may change both text and status, even if that call succeeds. */
const char *accel_last_error(void);

/* "ACCEL_OK" and so on, or "unknown status". The text is static. */
const char *accel_status_name(accel_status status);

/* The ACCEL_VERSION of the library that is running. The text is static. */
const char *accel_version(void);

ACCEL_END_DECLS

#endif
