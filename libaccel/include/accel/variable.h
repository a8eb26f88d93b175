/* Variable: a versioned, copy-on-write slot that holds one tensor, dense or variant.
 *
 * Reads are snapshots, which no later write changes. The version is 0 before the first assignment,
 * and each write adds one. A named variable keeps its value when every handle is closed, and never
 * makes a reader wait. */
#ifndef ACCEL_VARIABLE_H
#define ACCEL_VARIABLE_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_variable accel_variable;

/* Opens the variable, creating it unassigned if need be. The caller closes the result. Names are as
 * for channels; NULL makes a variable private to this handle.
 *
 * Errors: INVALID_ARGUMENT for a bad name; FAILED_PRECONDITION if the name is a channel's. */
accel_variable *accel_variable_open(accel_context *context, const char *name);

/* Frees the handle, and a private variable's value. */
void accel_variable_close(accel_variable *variable);

/* Makes the variable share the value's storage, without copying. The shape may change, the dtype
 * may not. INVALID_ARGUMENT for another dtype, or a tensor of another domain. */
accel_status accel_variable_assign(accel_variable *variable, accel_tensor *value);

/* Adds delta to the value; additions that race all count. A private variable that is its storage's
 * only holder does so in place.
 *
 * Errors: FAILED_PRECONDITION if unassigned; INVALID_ARGUMENT unless dtype and shape are the
 * value's own, and the dtype is one that accel_add() takes. */
accel_status accel_variable_assign_add(accel_variable *variable, accel_tensor *delta);

/* A new handle on the value, with its version in *version unless that is NULL. FAILED_PRECONDITION
 * if unassigned. */
accel_tensor *accel_variable_read(accel_variable *variable, uint64_t *version);

/* Waits until the variable has a value whose version is above newer_than.
 *
 * Errors: TIMED_OUT; INTERRUPTED; UNAVAILABLE if the domain was stopped. */
accel_status accel_variable_wait(accel_variable *variable, uint64_t newer_than, int64_t timeout_ns);

/* As accel_channel_interrupt(). */
void accel_variable_interrupt(accel_variable *variable);

ACCEL_END_DECLS

#endif
