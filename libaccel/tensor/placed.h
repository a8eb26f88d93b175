/* Creating and copying tensors as the thread's device scope has it: on a GPU that another task
 * drives, by that task. Otherwise these are the functions of tensor/tensor.h and tensor/copy.h. */
#ifndef ACCEL_TENSOR_PLACED_H
#define ACCEL_TENSOR_PLACED_H

#include "domain/device_scope.h"
#include "tensor/tensor.h"

accel_tensor *placed_new(const accel_device *device, accel_dtype dtype, int ndim,
                         const int64_t *shape);
accel_tensor *placed_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                           const int64_t *shape);
accel_tensor *placed_from_strided(const accel_device *device, accel_dtype dtype, int ndim,
                                  const int64_t *shape, const int64_t *strides, const void *data);
accel_tensor *placed_copy(const accel_tensor *tensor, const accel_device *device);
accel_status placed_store(const accel_tensor *from, void *data);

#endif
