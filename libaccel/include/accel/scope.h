/* Scope: releases temporaries and checks errors once, so that model code reads like maths.
 *
 *     accel_scope *scope = accel_scope_begin();
 *     accel_tensor *y = accel_scope_keep(accel_relu(accel_add(accel_matmul(x, w), b)));
 *     if (accel_scope_end(scope) != ACCEL_OK)
 *         puts(accel_last_error());
 *
 * A scope belongs to the thread that began it, and scopes nest. Callbacks run outside them. */
#ifndef ACCEL_SCOPE_H
#define ACCEL_SCOPE_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_scope accel_scope;

/* From now on, adopts every tensor that the library returns to this thread. The caller may still
 * release or give one early. */
accel_scope *accel_scope_begin(void);

/* Takes the tensor out of whichever scope adopted it, so that the caller must release it. Returns
 * its argument, NULL included, and cannot fail. */
accel_tensor *accel_scope_keep(accel_tensor *tensor);

/* Hands a tensor of this thread's innermost scope to the scope around it or, if there is none, to
 * the caller: the way for a function with its own scope to return a result. Returns its argument,
 * or NULL after releasing it if there is no memory. */
accel_tensor *accel_scope_escape(accel_tensor *tensor);

/* For a failure that the caller has dealt with, such as a poll that timed out: makes this thread's
 * innermost scope forget its first error, if that has this status. Returns whether it did. */
bool accel_scope_clear_error(accel_status expected);

/* Releases the tensors that the scope still has, and frees it. Returns the status of the first call
 * that failed inside it, and makes that the last error again, which an enclosing scope then sees.
 * FAILED_PRECONDITION, with nothing ended, unless it is this thread's innermost scope. */
accel_status accel_scope_end(accel_scope *scope);

ACCEL_END_DECLS

#endif
