/* Arrays of handles, in which NULL stands for none. */
#ifndef ACCEL_TAPE_HANDLES_H
#define ACCEL_TAPE_HANDLES_H

#include "tensor/tensor.h"

/* Whether any is NULL, as all are if the array is. */
static inline bool handles_have_null(size_t count, accel_tensor *const *handles)
{
    for (size_t i = 0; i < count; i++)
        if (!handles || !handles[i])
            return true;
    return false;
}

/* Releases them all, and leaves NULL in their places. */
static inline void handles_release(size_t count, accel_tensor **handles)
{
    for (size_t i = 0; i < count; i++) {
        accel_tensor_release(handles[i]);
        handles[i] = NULL;
    }
}

/* Lets the scope, unless it is NULL, adopt them all. On failure it releases them all. */
accel_status handles_adopt(accel_scope *scope, size_t count, accel_tensor **handles);

/* The index of the first of `fresh` that is among `old` or the earlier ones, or else `count`. */
size_t handles_find_repeat(size_t old_count, accel_tensor *const *old, size_t count,
                           accel_tensor *const *fresh);

#endif
