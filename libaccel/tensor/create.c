/* Making tensors on new storage. */
#include <string.h>

#include "tensor/copy.h"
#include "tensor/pack.h"
#include "tensor/padded.h"
#include "tensor/placed.h"

static_assert((int)ACCEL_MAX_RANK == (int)ACCEL_SHM_MAX_RANK, "the layout must hold every rank");
static_assert((int)TENSOR_INLINE_RANK <= (int)ACCEL_SHM_RECORD_DIMS, "for allocate_quickly()");

/* Gives the handle a row-major layout, and puts it in the record too. A shape that does not fit
 * there travels as a view. */
static ALWAYS_INLINE void lay_out(accel_tensor *tensor, struct accel_shm_record *record, int ndim,
                                  const int64_t *shape)
{
    uint64_t too_large = (uint64_t)ndim > ACCEL_SHM_RECORD_DIMS;
    int64_t *own_shape = tensor->shape;
    int64_t *strides = tensor->strides;
    int64_t stride = 1;
    for (size_t axis = (size_t)ndim; axis-- > 0;) {
        int64_t extent = shape[axis];
        own_shape[axis] = extent;
        strides[axis] = stride;
        record->dims[axis % ACCEL_SHM_RECORD_DIMS] = (uint32_t)extent;
        too_large |= (uint64_t)extent >> 32;
        stride *= extent + (extent == 0);
    }
    tensor->contiguous = true;
    tensor->whole = !too_large;
}

/* Fills in the rest of a handle whose shape and strides are set. */
static ALWAYS_INLINE void place_on(accel_tensor *tensor, struct held held,
                                   const accel_device *device, accel_dtype dtype)
{
    tensor->hold = held.hold;
    tensor->data = held.block;
    tensor->device = device;
    tensor->dtype = dtype;
}

static NOINLINE accel_tensor *allocate_slowly(const accel_device *device, accel_dtype dtype,
                                              int ndim, const int64_t *shape)
{
    accel_context *context = device->context;
    int64_t elements;
    if (shape_check(dtype, ndim, shape, &elements) != ACCEL_OK || handle_reserve() != ACCEL_OK)
        return NULL;
    struct hold *hold =
        hold_allocate(context, device->pool, (uint64_t)elements * dtype_size(dtype));
    if (!hold)
        return NULL;

    struct held held = hold_look_up(context, hold);
    record_describe(held.record, ACCEL_SHM_DENSE, dtype, ndim);
    accel_tensor *tensor = handle_take(ndim);
    tensor->elements = elements;
    place_on(tensor, held, device, dtype);
    lay_out(tensor, held.record, ndim, shape);
    return tensor;
}

/* Gives a free handle a row-major layout. Returns its elements if the shape is of the usual sort,
 * which is sure to be valid, fits the handle and a record, and is not empty; otherwise 0. */
static ALWAYS_INLINE uint64_t lay_out_usual(accel_tensor *tensor, int ndim, const int64_t *shape)
{
    if (unlikely((unsigned)ndim > TENSOR_INLINE_RANK) || (unlikely(!shape) && ndim > 0))
        return 0;
    uint64_t elements = 1;
    uint64_t high_bits = 0;
    for (size_t axis = (unsigned)ndim; axis-- > 0;) {
        uint64_t extent = (uint64_t)shape[axis];
        tensor->inline_dims[axis] = (int64_t)extent;
        tensor->inline_dims[TENSOR_INLINE_RANK + axis] = (int64_t)elements;
        elements *= extent;
        high_bits |= extent | elements;
    }
    tensor->elements = (int64_t)elements;
    return likely(high_bits <= UINT32_MAX) ? elements : 0;
}

/* For a device in host memory. NULL, with nothing done, unless all is as usual. */
static ALWAYS_INLINE accel_tensor *allocate_quickly(const accel_device *device, accel_dtype dtype,
                                                    int ndim, const int64_t *shape)
{
    accel_tensor *tensor = handle_cache.first;
    uint64_t bytes = likely(tensor) ? lay_out_usual(tensor, ndim, shape) * dtype_size(dtype) : 0;
    if (unlikely(bytes == 0))
        return NULL;
    struct held held = hold_allocate_quickly(device->context, device->pool, bytes);
    if (unlikely(!held.hold))
        return NULL;
    place_on(handle_take(ndim), held, device, dtype);
    tensor->contiguous = true;
    tensor->whole = true;
    record_describe(held.record, ACCEL_SHM_DENSE, dtype, ndim);
    for (size_t axis = 0; axis < TENSOR_INLINE_RANK; axis++) /* all of them, with no branch */
        held.record->dims[axis] = (uint32_t)tensor->inline_dims[axis];
    return tensor;
}

accel_tensor *tensor_new_quietly(const accel_device *device, accel_dtype dtype, int ndim,
                                 const int64_t *shape)
{
    accel_tensor *tensor =
        device_is_gpu(device) ? NULL : allocate_quickly(device, dtype, ndim, shape);
    return likely(tensor) ? tensor : allocate_slowly(device, dtype, ndim, shape);
}

accel_tensor *tensor_new(const accel_device *device, accel_dtype dtype, int ndim,
                         const int64_t *shape)
{
    return tensor_announce_new(tensor_new_quietly(device, dtype, ndim, shape), "new");
}

static NOINLINE accel_tensor *new_otherwise(const accel_device *device, accel_dtype dtype, int ndim,
                                            const int64_t *shape)
{
    return tensor_return("accel_tensor_new", device->is_plain_node
                                                 ? tensor_new(device, dtype, ndim, shape)
                                                 : placed_new(device, dtype, ndim, shape));
}

accel_tensor *accel_tensor_new(const accel_device *device, accel_dtype dtype, int ndim,
                               const int64_t *shape)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    accel_tensor *tensor = likely(device->is_plain_node) && tensor_returns_plainly()
                               ? allocate_quickly(device, dtype, ndim, shape)
                               : NULL;
    return likely(tensor) ? tensor : new_otherwise(device, dtype, ndim, shape);
}

accel_tensor *tensor_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                           const int64_t *shape)
{
    accel_tensor *tensor = tensor_new(device, dtype, ndim, shape);
    return release_unless(tensor && tensor_clear(tensor) == ACCEL_OK, tensor);
}

accel_tensor *accel_tensor_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                                 const int64_t *shape)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    return tensor_return(__func__, placed_zeros(device, dtype, ndim, shape));
}

accel_tensor *tensor_from_strided(const accel_device *device, accel_dtype dtype, int ndim,
                                  const int64_t *shape, const int64_t *strides, const void *data)
{
    accel_tensor *tensor = padded_new(device, dtype, ndim, shape);
    if (!tensor || tensor->elements == 0)
        return tensor;
    if (likely(device->is_plain_node && data && !strides)) {
        memcpy(tensor->data, data, tensor_bytes(tensor));
        return tensor;
    }
    accel_status status =
        data ? tensor_load(tensor, data, strides) : fail(ACCEL_INVALID_ARGUMENT, "data is NULL");
    return release_unless(status == ACCEL_OK, tensor);
}

accel_tensor *accel_tensor_from_data(const accel_device *device, accel_dtype dtype, int ndim,
                                     const int64_t *shape, const void *data)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    return tensor_return(__func__, placed_from_strided(device, dtype, ndim, shape, NULL, data));
}

accel_tensor *accel_tensor_from_strided(const accel_device *device, accel_dtype dtype, int ndim,
                                        const int64_t *shape, const int64_t *strides,
                                        const void *data)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    return tensor_return(__func__, placed_from_strided(device, dtype, ndim, shape, strides, data));
}

accel_tensor *accel_tensor_new_aliased(const accel_device *device, accel_dtype dtype, int ndim,
                                       const int64_t *shape)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    accel_tensor *tensor = placed_new(device, dtype, ndim, shape);
    if (tensor)
        tensor_record(tensor)->kind = ACCEL_SHM_ALIASED;
    return tensor_return(__func__, tensor);
}
