/* The thread's last error.
 *
 * An error is made in two steps. The code that finds the cause calls fail(), and the status travels
 * up. The public function then calls report(), once, which adds its name and tells the open scope.
 * So an error that the library handles itself never reaches a scope. */
#ifndef ACCEL_BASE_ERROR_H
#define ACCEL_BASE_ERROR_H

#include <accel/status.h>

#include "base/util.h"

enum { ERROR_TEXT_BYTES = 512 };

/* Keeps the first error reported while it is the thread's trap. */
struct error_trap {
    accel_status status;
    char text[ERROR_TEXT_BYTES];
};

/* Sets the last error. The arguments may include accel_last_error(). */
COLD PRINTF_LIKE(2, 3) void error_set(accel_status status, const char *format, ...);

/* The same, with ": " and errno's text appended, and a status that follows from errno. */
COLD PRINTF_LIKE(1, 2) void error_set_errno(const char *format, ...);

/* Puts the function's name before the last error, and offers that to the trap. */
COLD void error_report(const char *function);

/* The last status, in a form that lets analysers see that it is never ACCEL_OK. */
static inline accel_status error_status(void)
{
    accel_status status = accel_last_status();
    return status == ACCEL_OK ? ACCEL_INTERNAL : status;
}

/* Each sets the last error, and evaluates to its status. */
#define fail(status, ...) (error_set(status, __VA_ARGS__), error_status())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), error_status())
#define fail_no_memory() fail(ACCEL_RESOURCE_EXHAUSTED, "this process is out of memory")

/* Ends a public function: reports the last error if `status` is one, and returns it. */
static inline accel_status report(const char *function, accel_status status)
{
    if (unlikely(status != ACCEL_OK))
        error_report(function);
    return status;
}

/* The same for a function that returns a pointer. */
static inline void *report_pointer(const char *function, void *result)
{
    if (unlikely(!result))
        error_report(function);
    return result;
}

/* Reports a NULL argument. If the trap holds an error, the NULL is taken for that failure's result,
 * and that error becomes the last one again. */
COLD void error_report_null(const char *function, const char *argument);

/* For public functions: whether an argument is NULL, which is then already reported. */
#define REPORT_IF_NULL(argument)                                                                   \
    (unlikely(!(argument)) && (error_report_null(__func__, #argument), true))

/* Makes `trap`, or NULL, the thread's trap, and returns the one before. */
struct error_trap *error_trap_swap(struct error_trap *trap);

/* Keep the last error across a clean-up that may set another. */
void error_save(struct error_trap *saved);
void error_restore(const struct error_trap *saved);

/* Makes a trapped error the last one again, offers it to the thread's trap, and returns its status.
 */
accel_status error_raise(const struct error_trap *trapped);

#endif
