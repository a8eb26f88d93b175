/* Debug info: how a tensor lies in memory, where that memory is, and who holds it. */
#ifndef ACCEL_DEBUG_H
#define ACCEL_DEBUG_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

/* These four take a few nanoseconds, and give 0 on failure. */

/* Names the tensor's storage, by the same number in every process, and is never 0. Views and
 * sharing copies have one id. Like an inode's number, it is used again once the storage is free. */
uint64_t accel_tensor_storage_id(const accel_tensor *tensor);

/* The size of the tensor's own elements, without gaps. A variant's is that of its references. */
uint64_t accel_tensor_logical_bytes(const accel_tensor *tensor);

/* The size of the whole block that the tensor keeps alive. */
uint64_t accel_tensor_reserved_bytes(const accel_tensor *tensor);

/* How much of that block is a device's padding. */
uint64_t accel_tensor_padding_bytes(const accel_tensor *tensor);

ACCEL_END_DECLS

#endif
