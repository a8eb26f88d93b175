/* Between handles and records.
 *
 * A handle always holds its storage's record, and keeps its own layout to itself, so a view costs
 * no shared memory. Only when a tensor goes where other processes can get it, and its storage's
 * record does not describe it, does a view record come into being. The receiver dissolves that
 * again. */
#ifndef ACCEL_TENSOR_PACK_H
#define ACCEL_TENSOR_PACK_H

#include "domain/hold.h"
#include "tensor/handle.h"
#include "tensor/shape.h"

static inline accel_context *tensor_context(const accel_tensor *tensor)
{
    return tensor->device->context;
}

static inline struct accel_shm_record *tensor_record(const accel_tensor *tensor)
{
    return record_at(&tensor_context(tensor)->region, tensor->hold->record);
}

static inline const accel_device *device_of_record(const accel_context *context, uint32_t index)
{
    return device_of_bucket(context, slab_field(record_slab(&context->region, index), bucket));
}

/* The size of a dense tensor's elements, without any gaps between them. */
static inline size_t tensor_bytes(const accel_tensor *tensor)
{
    return (size_t)tensor->elements * dtype_size(tensor->dtype);
}

/* Whether the tensor has elements that this process can reach. */
static inline accel_status tensor_check_dense(const accel_tensor *tensor)
{
    if (unlikely(tensor->dtype == ACCEL_VARIANT))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the tensor is a variant, which has items, not elements");
    return context_check(tensor_context(tensor));
}

/* Whether the context is of the tensor's domain, and can reach its storage. */
accel_status tensor_check_reachable(const accel_tensor *tensor, accel_context *context);

/* Whether the tensor's own hold can stand for it in that context. */
static inline bool tensor_is_packed(const accel_tensor *tensor, const accel_context *context)
{
    return likely(tensor->whole) && likely(tensor_context(tensor) == context) &&
           likely(!hold_was_lent(tensor->hold));
}

/* A hold, in a context of the tensor's domain, on a record that describes the tensor. The caller
 * releases it. NULL on failure. */
struct hold *tensor_pack(const accel_tensor *tensor, accel_context *context);

/* For a record that is a view, or has more dimensions than a handle has room for. */
accel_tensor *tensor_unpack_unusual(accel_context *context, struct hold *hold);

/* Makes a new handle, of the record's rank, the whole of what the record describes. */
static ALWAYS_INLINE accel_tensor *tensor_unpack_into(accel_tensor *tensor, int64_t *shape,
                                                      int64_t *strides, struct held held,
                                                      const accel_device *device)
{
    tensor->hold = held.hold;
    tensor->data = held.block;
    tensor->device = device;
    tensor->dtype = held.record->dtype;
    tensor->contiguous = true;
    tensor->whole = true;
    int64_t elements = 1;
    int64_t stride = 1;
    for (size_t axis = held.record->ndim; axis-- > 0;) {
        int64_t extent = held.record->dims[axis];
        shape[axis] = extent;
        strides[axis] = stride;
        stride *= extent + (extent == 0);
        elements *= extent;
    }
    tensor->elements = elements;
    return tensor;
}

/* tensor_unpack_quietly(), for a caller that has looked up the record, its block and its device. */
static ALWAYS_INLINE accel_tensor *tensor_unpack_held(accel_context *context, struct held held,
                                                      const accel_device *device)
{
    if (unlikely(held.record->kind == ACCEL_SHM_VIEW) ||
        unlikely(held.record->ndim > TENSOR_INLINE_RANK))
        return tensor_unpack_unusual(context, held.hold);
    accel_tensor *tensor = handle_take(held.record->ndim);
    return tensor_unpack_into(tensor, tensor->inline_dims, tensor->inline_dims + TENSOR_INLINE_RANK,
                              held, device);
}

/* Makes a handle that takes over a hold with one handle's count. It needs handle_reserve() first,
 * and cannot fail. The caller announces it to the hooks. */
static ALWAYS_INLINE accel_tensor *tensor_unpack_quietly(accel_context *context, struct hold *hold)
{
    return tensor_unpack_held(context, hold_look_up(context, hold),
                              device_of_record(context, hold->record));
}

/* The same, announced as something that has arrived. */
static ALWAYS_INLINE accel_tensor *tensor_unpack(accel_context *context, struct hold *hold)
{
    return tensor_announce(tensor_unpack_quietly(context, hold), "recv");
}

#endif
