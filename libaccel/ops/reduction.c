/* Ops that take axes away. */
#include "kernels/reduce.h"
#include "ops/common.h"

static void set_reduced_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0];
    result->ndim = 0;
    for (int axis = 0; axis < x->ndim; axis++) {
        bool reduced = call->with->axes >> axis & 1;
        if (!reduced || call->with->keep_dims)
            result->shape[result->ndim++] = reduced ? 1 : x->shape[axis];
    }
}

accel_status reduction_shape(const struct op_call *call, struct op_result *result)
{
    struct op_attributes *with = call->with;
    if (with->count == ACCEL_ALL_AXES) {
        with->axes = (1U << call->inputs[0]->ndim) - 1;
    } else {
        uint8_t axes[ACCEL_MAX_RANK];
        if (check_axes(call->inputs[0], with->count, with->axis_list, axes) != ACCEL_OK)
            return error_status();
        for (int i = 0; i < with->count; i++)
            with->axes |= 1U << axes[i];
    }
    set_reduced_shape(call, result);
    return ACCEL_OK;
}

accel_status sum_kernel(const struct op_call *call, accel_tensor *out)
{
    return reduce_sum(out, call->inputs[0], call->with->axes);
}

accel_tensor *accel_sum(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    struct op_attributes with = {.count = axis_count, .axis_list = axes, .keep_dims = keep_dims};
    return op_run(OP_SUM, &x, &with);
}

accel_tensor *sum_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    const struct form *x = &op->forms[input];
    return accel_broadcast(insert_axes(g, op->with.keep_dims ? 0 : op->with.axes), x->ndim,
                           x->shape);
}

/* How many elements go into each mean. */
static double count_terms(int ndim, const int64_t *shape, unsigned axes)
{
    double terms = 1;
    for (int axis = 0; axis < ndim; axis++)
        if (axes >> axis & 1)
            terms *= (double)shape[axis];
    return terms;
}

accel_status mean_kernel(const struct op_call *call, accel_tensor *out)
{
    const accel_tensor *x = call->inputs[0];
    accel_status status = reduce_sum(out, x, call->with->axes);
    if (status == ACCEL_OK)
        reduce_divide(out, count_terms(x->ndim, x->shape, call->with->axes));
    return status;
}

accel_tensor *accel_mean(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    struct op_attributes with = {.count = axis_count, .axis_list = axes, .keep_dims = keep_dims};
    return op_run(OP_MEAN, &x, &with);
}

accel_tensor *mean_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    const struct form *x = &op->forms[input];
    /* With no terms the gradient is empty, and dividing by 0 would only spoil its own derivative.
     */
    double terms = count_terms(x->ndim, x->shape, op->with.axes);
    accel_tensor *divisor = accel_scalar(g->device, g->dtype, terms > 0 ? terms : 1);
    return sum_gradient(op, accel_div(g, divisor), input);
}

accel_status argmax_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0];
    struct op_attributes *with = call->with;
    if (check_axis(x, &with->axis) != ACCEL_OK)
        return error_status();
    if (x->shape[with->axis] == 0)
        return fail(ACCEL_INVALID_ARGUMENT, "axis %d of shape %s is empty", with->axis,
                    SHAPE_OF(x));
    with->axes = 1U << with->axis;
    result->dtype = ACCEL_INT64;
    set_reduced_shape(call, result);
    return ACCEL_OK;
}

accel_status argmax_kernel(const struct op_call *call, accel_tensor *out)
{
    reduce_argmax(out, call->inputs[0], call->with->axis);
    return ACCEL_OK;
}

accel_tensor *accel_argmax(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    int axis = axis_count == 1 && axes ? *axes : ACCEL_MAX_RANK;
    return op_run(OP_ARGMAX, &x, &(struct op_attributes){.axis = axis, .keep_dims = keep_dims});
}
