/* Moving elements between any two devices, and plain host memory. The tensors have passed
 * tensor_check_dense(). Whatever fills host memory has finished on return, so a host tensor is
 * always ready; whatever fills a GPU's is only queued. */
#ifndef ACCEL_TENSOR_COPY_H
#define ACCEL_TENSOR_COPY_H

#include "tensor/tensor.h"

/* In these three the caller may write `to`, which is contiguous or, in the first two, padded. */

/* From a tensor of the same dtype, with any strides, on any device. It has the same shape or, if
 * `to` is contiguous, any with as many elements. */
accel_status tensor_copy_into(const accel_tensor *to, const accel_tensor *from);

/* From plain memory, at those strides or row-major for NULL. It is free again on return. */
accel_status tensor_load(const accel_tensor *to, const void *data, const int64_t *strides);

accel_status tensor_clear(const accel_tensor *to);

/* Stores the elements in plain memory, row-major. */
accel_status tensor_store(const accel_tensor *from, void *data);

/* The same for a GPU tensor, on a stream apart: it waits for the tensor, but not for whatever else
 * the current stream has queued. */
accel_status tensor_store_early(const accel_tensor *from, void *data);

#endif
