/* The few ops that this layer records for itself, since the op table comes in a later one. Their
 * gradients are among them, so derivatives of any order work.
 *
 * In the gradient of a variant, an empty list stands for an item that has none. */
#ifndef ACCEL_TAPE_PRIMITIVES_H
#define ACCEL_TAPE_PRIMITIVES_H

#include "tensor/variant.h"

/* Records that `copy` has the value of `original`. `op` is static. */
accel_status record_copy(const char *op, accel_tensor *original, accel_tensor *copy);

/* Each of these gives a new handle, or NULL with the error set. */

accel_tensor *recorded_share(accel_tensor *tensor);

/* The same value, row-major, in storage that is not aliased. */
accel_tensor *recorded_dense(accel_tensor *tensor);

/* For numbers of one dtype and shape, that one kernel can reach. */
accel_tensor *recorded_add(accel_tensor *a, accel_tensor *b);

accel_tensor *recorded_item(accel_tensor *variant, size_t index);

/* Records that `variant` was made of these items, and returns it. On failure, which a NULL variant
 * stands for too, it is released. */
accel_tensor *recorded_variant(accel_tensor *variant, accel_tensor *const *items);

static inline bool gradient_is_none(const accel_tensor *gradient)
{
    return gradient->dtype == ACCEL_VARIANT && variant_count(gradient) == 0;
}

#endif
