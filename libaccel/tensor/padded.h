/* Tensors as their device lays them out.
 *
 * tensor_new() and tensor_copy() are dense on every device, which is what kernels and temporaries
 * need. What goes to a user comes from here instead. For a device that does not pad, these are the
 * same.
 *
 * A padded tensor is a view of a dense block of the padded shape, so nothing that moves references
 * needs to know of it. The block's record links to an accel_shm_padding, for those who ask. */
#ifndef ACCEL_TENSOR_PADDED_H
#define ACCEL_TENSOR_PADDED_H

#include "domain/context.h"
#include "tensor/tensor.h"

/* These may call a user's function, so the caller holds no lock. */

accel_tensor *padded_allocate(const accel_device *device, accel_dtype dtype, int ndim,
                              const int64_t *shape);

static inline accel_tensor *padded_new(const accel_device *device, accel_dtype dtype, int ndim,
                                       const int64_t *shape)
{
    return (unlikely(device->is_padded) ? padded_allocate : tensor_new)(device, dtype, ndim, shape);
}

accel_tensor *padded_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                           const int64_t *shape);
accel_tensor *padded_copy(const accel_tensor *tensor, const accel_device *device);

/* On its own device. `reason` is as for tensor_copy_unasked(). */
accel_tensor *padded_copy_unasked(const accel_tensor *tensor, const char *reason);

/* Takes over a new dense tensor, or NULL, and returns one with its values. */
accel_tensor *padded_from(accel_tensor *dense);

/* These call none. They take the padding from `model`, a dense tensor on the same device; so for
 * just a part of a tensor that a user's function padded, they are dense. */

accel_tensor *padded_new_like(const accel_tensor *model);

/* A copy, for a reason as above, or NULL if the program asked for it. */
accel_tensor *padded_duplicate(const accel_tensor *model, const char *reason);

bool padded_is_corner(const accel_tensor *tensor);

/* Whether a copy would have the same layout. */
static inline bool padded_is_as_new(const accel_tensor *tensor)
{
    return likely(!tensor->device->is_padded) ? tensor->contiguous : padded_is_corner(tensor);
}

#endif
