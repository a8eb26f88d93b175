/* Writing some of a GPU tensor's elements in place. It is a scatter into an overlapping view that
 * has one axis with a stride of 1, along which the offsets pick. */
#include <accel/ops.h>
#include <accel/private/binding.h>

#include "kernels/dispatch.h"
#include "tensor/copy.h"
#include "tensor/gpu.h"

struct target {
    int ndim;
    int64_t shape[ACCEL_MAX_RANK], strides[ACCEL_MAX_RANK];
    int64_t first; /* the lowest offset at which the other axes still lie inside the tensor */
};

static accel_status check(const accel_tensor *tensor, const accel_tensor *offsets, int axis,
                          const accel_tensor *values)
{
    if (tensor_check_dense(tensor) != ACCEL_OK || tensor_check_dense(offsets) != ACCEL_OK ||
        tensor_check_dense(values) != ACCEL_OK)
        return error_status();
    if (!tensor_is_on_gpu(tensor))
        return fail(ACCEL_INVALID_ARGUMENT, "the tensor is on the host; write through its pointer");
    if (values->dtype != tensor->dtype || !are_together(values, tensor))
        return fail(ACCEL_INVALID_ARGUMENT, "the values must have the tensor's dtype and device");
    if (offsets->dtype != ACCEL_INT64 || axis < 0 || axis > values->ndim - offsets->ndim ||
        !shape_equal(offsets->ndim, offsets->shape, offsets->ndim, values->shape + axis))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the offsets must be int64, and have the values' shape from axis %d on", axis);
    if (values->ndim - offsets->ndim == ACCEL_MAX_RANK)
        return fail(ACCEL_INVALID_ARGUMENT, "at most %d axes can have a stride",
                    ACCEL_MAX_RANK - 1);
    if (!tensor_is_aliased(tensor) && !tensor_is_exclusive(tensor))
        return fail(ACCEL_FAILED_PRECONDITION, "the tensor cannot be written in place");
    return ACCEL_OK;
}

static accel_status find_target(struct target *target, const accel_tensor *tensor, int picked,
                                int axis, const int64_t *strides, const accel_tensor *values)
{
    target->ndim = values->ndim - picked + 1;
    for (int i = 0; i < target->ndim; i++) {
        int from = i < axis ? i : i + picked - 1;
        target->shape[i] = i == axis ? 1 : values->shape[from];
        target->strides[i] = i == axis ? 1 : strides[from];
    }
    int64_t low, high, lowest, highest;
    if (tensor->elements == 0 ||
        !shape_span(target->ndim, target->shape, target->strides, &low, &high) ||
        !shape_span(tensor->ndim, tensor->shape, tensor->strides, &lowest, &highest) ||
        (uint64_t)high - (uint64_t)low > (uint64_t)(highest - lowest))
        return fail(ACCEL_INVALID_ARGUMENT, "the strides reach outside the tensor");
    target->first = lowest - low;
    target->shape[axis] = highest - high - target->first + 1;
    return ACCEL_OK;
}

/* On the host, which checks them. */
static accel_tensor *count_from(const accel_tensor *offsets, int64_t first)
{
    const accel_device *host = device_nearest(offsets->device);
    accel_tensor *indices = host ? tensor_copy_unasked(offsets, host, "indices") : NULL;
    for (int64_t i = 0; indices && i < indices->elements; i++)
        ((uint64_t *)indices->data)[i] -= (uint64_t)first;
    return indices;
}

/* One offset needs no scatter, which would make a dense copy of values that are broadcast. */
static accel_status put_strided(accel_tensor *view, const accel_tensor *indices, int axis,
                                const accel_tensor *values)
{
    struct index_list list;
    if (index_list_read(&list, indices, view, axis) != ACCEL_OK)
        return error_status();
    struct array part;
    array_init(&part, view);
    array_splice(&part, axis, 1, 0);
    part.data += list.values[0] * part.element_bytes;
    index_list_free(&list);
    return gpu_convert_part(view, &part, values);
}

static accel_status put(accel_tensor *tensor, const accel_tensor *offsets, int axis,
                        const int64_t *strides, const accel_tensor *values)
{
    struct target target;
    if (check(tensor, offsets, axis, values) != ACCEL_OK)
        return error_status();
    if (values->elements == 0)
        return ACCEL_OK;
    if (find_target(&target, tensor, offsets->ndim, axis, strides, values) != ACCEL_OK ||
        tensor_make_writable(tensor) != ACCEL_OK)
        return error_status();
    /* Not from tensor_view(), which would copy a tensor that is lent for writing. */
    accel_tensor view = {.hold = tensor->hold,
                         .data = (char *)tensor->data +
                                 target.first * (int64_t)dtype_size(tensor->dtype),
                         .device = tensor->device,
                         .shape = target.shape,
                         .strides = target.strides,
                         .elements = values->elements / offsets->elements * target.shape[axis],
                         .dtype = tensor->dtype,
                         .ndim = (uint8_t)target.ndim};
    accel_tensor *indices = count_from(offsets, target.first);
    if (!indices)
        return error_status();
    accel_status status = indices->ndim == 0
                              ? put_strided(&view, indices, axis, values)
                              : gpu_index_scatter(SCATTER_ASSIGN, &view, indices, values, axis);
    accel_tensor_release(indices);
    return status;
}

accel_status accel_put(accel_tensor *tensor, accel_tensor *offsets, int axis,
                       const int64_t *strides, accel_tensor *values)
{
    if (REPORT_IF_NULL(tensor) || REPORT_IF_NULL(offsets) || REPORT_IF_NULL(strides) ||
        REPORT_IF_NULL(values))
        return error_status();
    return report(__func__, put(tensor, offsets, axis, strides, values));
}
