#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

static THREAD_LOCAL accel_status last_status;
static THREAD_LOCAL char *last_text; /* on the heap, since thread-local room is scarce */
static THREAD_LOCAL struct error_trap *current_trap;

static void free_text(void *text)
{
    free(text);
    last_text = NULL;
}

static void store(accel_status status, const char *text)
{
    last_status = status;
    if (!last_text) {
        last_text = malloc(ERROR_TEXT_BYTES);
        if (!last_text)
            return;
        static struct exit_hook hook = {.run = free_text};
        thread_at_exit(&hook, last_text);
    }
    snprintf(last_text, ERROR_TEXT_BYTES, "%s", text);
}

void error_set(accel_status status, const char *format, ...)
{
    char text[ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    store(status, text);
}

static accel_status status_of_errno(int number)
{
    switch (number) {
    case EACCES:
    case EPERM:
    case EROFS:
        return ACCEL_PERMISSION_DENIED;
    case EAGAIN:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOLCK:
    case ENOMEM:
    case ENOSPC:
    case ETOOMANYREFS:
        return ACCEL_RESOURCE_EXHAUSTED;
    default:
        return ACCEL_UNAVAILABLE;
    }
}

void error_set_errno(const char *format, ...)
{
    int number = errno;
    char what[ERROR_TEXT_BYTES];
    char cause[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    error_set(status_of_errno(number), "%s: %s", what, strerror_r(number, cause, sizeof cause));
    errno = number;
}

void error_save(struct error_trap *saved)
{
    saved->status = last_status;
    snprintf(saved->text, sizeof saved->text, "%s", accel_last_error());
}

void error_restore(const struct error_trap *saved)
{
    store(saved->status, saved->text);
}

static void offer_to_trap(void)
{
    if (current_trap && current_trap->status == ACCEL_OK)
        error_save(current_trap);
}

void error_report(const char *function)
{
    error_set(last_status, "%s: %s", function, accel_last_error());
    offer_to_trap();
}

void error_report_null(const char *function, const char *argument)
{
    if (current_trap && current_trap->status != ACCEL_OK) {
        error_restore(current_trap);
        return;
    }
    error_set(ACCEL_INVALID_ARGUMENT, "%s is NULL", argument);
    error_report(function);
}

struct error_trap *error_trap_swap(struct error_trap *trap)
{
    struct error_trap *previous = current_trap;
    current_trap = trap;
    return previous;
}

accel_status error_raise(const struct error_trap *trapped)
{
    error_restore(trapped);
    offer_to_trap();
    return trapped->status;
}

accel_status accel_last_status(void)
{
    return last_status;
}

const char *accel_last_error(void)
{
    if (last_text)
        return last_text;
    return last_status == ACCEL_OK ? "" : accel_status_name(last_status);
}

const char *accel_status_name(accel_status status)
{
    static const char *const names[] = {
        [ACCEL_OK] = "ACCEL_OK",
        [ACCEL_INVALID_ARGUMENT] = "ACCEL_INVALID_ARGUMENT",
        [ACCEL_NOT_FOUND] = "ACCEL_NOT_FOUND",
        [ACCEL_FAILED_PRECONDITION] = "ACCEL_FAILED_PRECONDITION",
        [ACCEL_RESOURCE_EXHAUSTED] = "ACCEL_RESOURCE_EXHAUSTED",
        [ACCEL_TIMED_OUT] = "ACCEL_TIMED_OUT",
        [ACCEL_INTERRUPTED] = "ACCEL_INTERRUPTED",
        [ACCEL_CLOSED] = "ACCEL_CLOSED",
        [ACCEL_PEER_DIED] = "ACCEL_PEER_DIED",
        [ACCEL_PERMISSION_DENIED] = "ACCEL_PERMISSION_DENIED",
        [ACCEL_UNAVAILABLE] = "ACCEL_UNAVAILABLE",
        [ACCEL_DATA_LOSS] = "ACCEL_DATA_LOSS",
        [ACCEL_INTERNAL] = "ACCEL_INTERNAL",
    };
    return (size_t)status < ARRAY_LENGTH(names) ? names[status] : "unknown status";
}

const char *accel_version(void)
{
    return ACCEL_VERSION;
}
