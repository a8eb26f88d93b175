/* Whether a tensor's storage is where, and as, a device would put it. */
#ifndef ACCEL_TENSOR_PLACEMENT_H
#define ACCEL_TENSOR_PLACEMENT_H

#include "tensor/tensor.h"

/* For a dense tensor, and contexts that have passed context_check(). The device may be of any
 * context. What a context only prefers does not count, since a copy might fare no better. */
bool tensor_is_placed(const accel_tensor *tensor, const accel_device *device);

#endif
