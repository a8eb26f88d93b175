/* Ops that take indices. Each is the other's gradient. */
#include "ops/common.h"

accel_status gather_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0], *indices = call->inputs[1];
    if (check_dtype("the indices", indices->dtype, DTYPES_INDEX) != ACCEL_OK ||
        check_axis(x, &call->with->axis) != ACCEL_OK)
        return error_status();
    if (x->ndim - 1 + indices->ndim > ACCEL_MAX_RANK)
        return fail(ACCEL_INVALID_ARGUMENT, "indexing shape %s with shape %s gives a rank above %d",
                    SHAPE_OF(x), SHAPE_OF(indices), ACCEL_MAX_RANK);
    result->ndim = picked_shape(x, indices, call->with->axis, result->shape);
    return ACCEL_OK;
}

accel_status gather_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_index_gather(out, call->inputs[0], call->inputs[1], call->with->axis);
}

accel_tensor *accel_gather(accel_tensor *x, accel_tensor *indices, int axis)
{
    return op_run(OP_GATHER, (accel_tensor *[]){x, indices}, &(struct op_attributes){.axis = axis});
}

accel_tensor *gather_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_scatter_add(zeros_of(g->device, &op->forms[input]), op->inputs[1], g,
                             op->with.axis);
}

accel_status gather_accumulate(const struct op_backward *op, const accel_tensor *g,
                               accel_tensor *total)
{
    return dispatch_index_scatter(SCATTER_ADD, total, op->inputs[1], g, op->with.axis);
}

accel_status scatter_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0], *updates = call->inputs[2];
    if (check_same_dtype(x, updates) != ACCEL_OK || gather_shape(call, result) != ACCEL_OK)
        return error_status();
    if (!shape_equal(updates->ndim, updates->shape, result->ndim, result->shape))
        return fail(ACCEL_INVALID_ARGUMENT, "the updates have shape %s, but the indices pick %s",
                    SHAPE_OF(updates), SHAPE_OF(result));
    return unary_shape(call, result);
}

accel_status scatter_add_kernel(const struct op_call *call, accel_tensor *out)
{
    if (dispatch_convert(out, call->inputs[0]) != ACCEL_OK)
        return error_status();
    return dispatch_index_scatter(SCATTER_ADD, out, call->inputs[1], call->inputs[2],
                                  call->with->axis);
}

accel_tensor *accel_scatter_add(accel_tensor *x, accel_tensor *indices, accel_tensor *updates,
                                int axis)
{
    struct op_attributes with = {.axis = axis};
    return op_run(OP_SCATTER_ADD, (accel_tensor *[]){x, indices, updates}, &with);
}

accel_tensor *scatter_add_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return input == 0 ? g : accel_gather(g, op->inputs[1], op->with.axis);
}
