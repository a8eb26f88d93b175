/* Weak references, as the code that ends a handle, or writes through it, sees them.
 *
 * A handle that has any keeps a twin, from which they are locked. The twin counts on the hold like
 * any handle, so the fast paths find the storage shared and need to know nothing of it. */
#ifndef ACCEL_TENSOR_WEAK_H
#define ACCEL_TENSOR_WEAK_H

#include "tensor/tensor.h"

static inline bool weak_exists(const accel_tensor *tensor)
{
    return atomic_load_explicit(&tensor->weak, memory_order_relaxed) != NULL;
}

/* Ends the handle's weak references, of which it has some. The caller excludes its other users. */
COLD void weak_end(accel_tensor *tensor);

/* Makes them fail, and releases the twin, until weak_resume() or weak_end(). False if there are
 * none, they are suspended already, or one is being locked. */
COLD bool weak_suspend(accel_tensor *tensor);

/* Keeps the last error. */
COLD void weak_resume(accel_tensor *tensor);

#endif
