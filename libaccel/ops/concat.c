/* Joining tensors along an axis. */
#include "ops/common.h"

static bool agree_off_axis(const accel_tensor *a, const accel_tensor *b, int axis)
{
    bool agree = a->ndim == b->ndim;
    for (int other = 0; agree && other < a->ndim; other++)
        agree = other == axis || a->shape[other] == b->shape[other];
    return agree;
}

accel_status concat_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *first = call->inputs[0];
    if (check_axis(first, &call->with->axis) != ACCEL_OK)
        return error_status();
    const int axis = call->with->axis;
    result_set_shape(result, first->ndim, first->shape);
    for (size_t i = 1; i < call->input_count; i++) {
        const accel_tensor *next = call->inputs[i];
        if (check_same_dtype(first, next) != ACCEL_OK)
            return error_status();
        if (!agree_off_axis(first, next, axis))
            return fail(ACCEL_INVALID_ARGUMENT,
                        "shapes %s and %s (input %zu) do not join along axis %d", SHAPE_OF(first),
                        SHAPE_OF(next), i, axis);
        if (__builtin_add_overflow(result->shape[axis], next->shape[axis], &result->shape[axis]))
            return fail(ACCEL_INVALID_ARGUMENT, "with shape %s (input %zu), axis %d is too long",
                        SHAPE_OF(next), i, axis);
    }
    return ACCEL_OK;
}

accel_status concat_kernel(const struct op_call *call, accel_tensor *out)
{
    const int axis = call->with->axis;
    struct array place;
    array_init(&place, out);
    for (size_t i = 0; i < call->input_count; i++) {
        place.shape[axis] = call->inputs[i]->shape[axis];
        if (dispatch_convert_part(out, &place, call->inputs[i]) != ACCEL_OK)
            return error_status();
        place.data += place.shape[axis] * place.strides[axis] * place.element_bytes;
    }
    return ACCEL_OK;
}

accel_tensor *accel_concat(size_t count, accel_tensor *const *inputs, int axis)
{
    if (count == 0) {
        report(__func__, fail(ACCEL_INVALID_ARGUMENT, "there is nothing to join"));
        return NULL;
    }
    if (REPORT_IF_NULL(inputs))
        return NULL;
    return op_run_list(OP_CONCAT, count, inputs, &(struct op_attributes){.axis = axis});
}

void concat_gradients(const struct op_backward *op, accel_tensor *g, const bool *needed,
                      accel_tensor **results)
{
    int64_t start = 0;
    for (size_t i = 0; i < op->input_count; i++) {
        const int64_t stop = start + op->forms[i].shape[op->with.axis];
        if (needed[i])
            results[i] = accel_slice(g, op->with.axis, start, stop, 1);
        start = stop;
    }
}
