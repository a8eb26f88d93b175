/* Weak reference: a way back to a tensor's value that keeps nothing alive, for caches and tools.
 *
 * It refers to one handle. It ends, for good, when that handle is released, given, moved or readied
 * for a write, even if other handles still hold the storage. So it yields the value that it was
 * made from, or nothing, and it never stops that handle from being the only holder. A call that was
 * about to write may end it, and yet fail. One that is made while the tensor is lent for writing
 * has ended from the start. Aliased storage is the exception, whose values any holder may change.
 */
#ifndef ACCEL_WEAK_H
#define ACCEL_WEAK_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_weak_tensor accel_weak_tensor;

/* A reference for the caller to free, which may outlive the tensor and its context. No scope
 * adopts it. Like accel_tensor_share(), it ends the right to write through a pointer from
 * accel_tensor_mutable_data(). */
accel_weak_tensor *accel_weak_tensor_new(accel_tensor *tensor);

/* A sharing copy of the tensor. Any thread may call it, even while another releases, gives or
 * writes that handle. NOT_FOUND if the reference has ended, and perhaps while a call is giving
 * the handle. */
accel_tensor *accel_weak_tensor_lock(accel_weak_tensor *weak);

/* Whether locking would have succeeded just now. An ended reference is no error here. */
bool accel_weak_tensor_is_alive(const accel_weak_tensor *weak);

/* Frees the reference, whether or not it has ended. */
void accel_weak_tensor_free(accel_weak_tensor *weak);

ACCEL_END_DECLS

#endif
