/* Scopes, as the rest of the library sees them. */
#ifndef ACCEL_TENSOR_SCOPE_H
#define ACCEL_TENSOR_SCOPE_H

#include <accel/scope.h>
#include <stdatomic.h>

#include "base/error.h"

/* Any thread that releases an adopted handle empties its slot. That release store pairs with the
 * acquire loads of the scope's own thread. */
typedef _Atomic(accel_tensor *) scope_slot;

/* This thread's innermost scope, or NULL. */
extern THREAD_LOCAL accel_scope *scope_current;

/* Adds a handle that no scope has. Fails only for want of memory. */
accel_status scope_adopt(accel_scope *scope, accel_tensor *tensor);

/* Makes sure that the next scope_adopt() succeeds. */
accel_status scope_reserve(accel_scope *scope);

/* Between these two, no scope adopts this thread's tensors or sees its errors, and no device scope
 * places its ops: for callbacks, and for library code that calls public functions. */
struct scope_pause {
    accel_scope *scope;
    struct error_trap *trap;
    struct device_scope *device_scope;
};
struct scope_pause scope_pause(void);
void scope_resume(struct scope_pause paused);

#endif
