/* Ops that take axes away. */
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

accel_status reduction_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_reduce(call->op->reduction, out, call->inputs[0], call->with->axes);
}

static accel_tensor *run_reduction(enum op_id id, accel_tensor *x, int axis_count, const int *axes,
                                   bool keep_dims)
{
    struct op_attributes with = {.count = axis_count, .axis_list = axes, .keep_dims = keep_dims};
    return op_run(id, &x, &with);
}

/* Gives something of the result's shape the reduced axes, so that it broadcasts to the input. */
static accel_tensor *with_kept_dims(const struct op_backward *op, accel_tensor *reduced)
{
    return insert_axes(reduced, op->with.keep_dims ? 0 : op->with.axes);
}

accel_tensor *accel_sum(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    return run_reduction(OP_SUM, x, axis_count, axes, keep_dims);
}

accel_tensor *sum_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_broadcast(with_kept_dims(op, g), op->forms[input].ndim, op->forms[input].shape);
}

accel_tensor *accel_mean(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    return run_reduction(OP_MEAN, x, axis_count, axes, keep_dims);
}

accel_tensor *mean_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    const struct form *x = &op->forms[input];
    double terms = 1;
    /* With no terms the gradient is empty, and dividing by 0 would only spoil its derivative. */
    for (int axis = 0; axis < x->ndim; axis++)
        if (op->with.axes >> axis & 1 && x->shape[axis] > 0)
            terms *= (double)x->shape[axis];
    accel_tensor *wide = widened(g);
    return sum_gradient(op, in_dtype(accel_div(wide, constant(wide, terms)), g->dtype), input);
}

accel_status extreme_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0];
    if (reduction_shape(call, result) != ACCEL_OK)
        return error_status();
    for (int axis = 0; axis < x->ndim; axis++)
        if (call->with->axes >> axis & 1 && x->shape[axis] == 0)
            return fail(ACCEL_INVALID_ARGUMENT, "axis %d of shape %s is empty", axis, SHAPE_OF(x));
    if (call->op->reduction.yield == YIELD_POSITION)
        result->dtype = ACCEL_INT64;
    return ACCEL_OK;
}

accel_tensor *accel_max(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    return run_reduction(OP_MAX, x, axis_count, axes, keep_dims);
}

accel_tensor *accel_min(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    return run_reduction(OP_MIN, x, axis_count, axes, keep_dims);
}

/* Nothing equals NaN, so the gradient of such an extreme is 0 / 0 throughout. */
accel_tensor *extreme_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    accel_tensor *x = op->inputs[input];
    int axes[ACCEL_MAX_RANK], count = 0;
    for (int axis = 0; axis < x->ndim; axis++)
        if (op->with.axes >> axis & 1)
            axes[count++] = axis;
    accel_tensor *hits =
        accel_cast(accel_equal(x, with_kept_dims(op, op->output)), dtype_computed(x->dtype));
    accel_tensor *share =
        accel_div(widened(with_kept_dims(op, g)), accel_sum(hits, count, axes, true));
    return in_dtype(accel_mul(hits, share), x->dtype);
}

accel_tensor *accel_argmax(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    return run_reduction(OP_ARGMAX, x, axis_count, axes, keep_dims);
}

accel_tensor *accel_argmin(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    return run_reduction(OP_ARGMIN, x, axis_count, axes, keep_dims);
}
