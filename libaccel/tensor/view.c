/* Other layouts of a tensor's storage. */
#include "tensor/dtype.h"
#include "tensor/loan.h"
#include "tensor/pack.h"

static accel_status check_within(const accel_tensor *tensor, int ndim, const int64_t *shape,
                                 const int64_t *strides, int64_t offset)
{
    int64_t own_low = 0;
    int64_t own_high = -1;
    int64_t low;
    int64_t high;
    if (tensor->elements > 0)
        shape_span(tensor->ndim, tensor->shape, tensor->strides, &own_low, &own_high);
    if (shape_span(ndim, shape, strides, &low, &high) &&
        !__builtin_add_overflow(low, offset, &low) &&
        !__builtin_add_overflow(high, offset, &high) && low >= own_low && high <= own_high)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT,
                "a view of shape %s, strides %s and offset %lld reaches outside the tensor, whose "
                "elements span offsets %lld to %lld",
                shape_text(ndim, shape).text, shape_text(ndim, strides).text, (long long)offset,
                (long long)own_low, (long long)own_high);
}

accel_tensor *tensor_view(const accel_tensor *tensor, int ndim, const int64_t *shape,
                          const int64_t *strides, int64_t offset)
{
    int64_t elements;
    int64_t dense[ACCEL_MAX_RANK];
    if (tensor_check_dense(tensor) != ACCEL_OK ||
        shape_check(tensor->dtype, ndim, shape, &elements) != ACCEL_OK)
        return NULL;
    shape_dense_strides(ndim, shape, dense);
    if (!strides || elements == 0)
        strides = dense;
    if ((elements > 0 && check_within(tensor, ndim, shape, strides, offset) != ACCEL_OK) ||
        handle_reserve() != ACCEL_OK)
        return NULL;

    accel_tensor *view = handle_take(ndim);
    view->hold = tensor->hold;
    view->data =
        (char *)tensor->data + (elements ? offset : 0) * (int64_t)dtype_size(tensor->dtype);
    view->device = tensor->device;
    view->elements = elements;
    view->dtype = tensor->dtype;
    view->contiguous = shape_is_contiguous(ndim, shape, strides);
    view->whole = false;
    for (int axis = 0; axis < ndim; axis++) {
        view->shape[axis] = shape[axis];
        /* A stride that is never taken escaped the check above, and must overflow nothing later. */
        view->strides[axis] = shape[axis] == 1 ? dense[axis] : strides[axis];
    }
    hold_retain(view->hold);
    tensor_announce(view, "view");
    return likely(!hold_was_lent(view->hold)) ? view : loan_snapshot(view);
}

accel_tensor *accel_tensor_view(accel_tensor *tensor, int ndim, const int64_t *shape,
                                const int64_t *strides, int64_t offset)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    return tensor_return(__func__, tensor_view(tensor, ndim, shape, strides, offset));
}
