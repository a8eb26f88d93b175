/* Softmax, and the ops built on it. */
#include "ops/common.h"

accel_status softmax_shape(const struct op_call *call, struct op_result *result)
{
    if (check_axis(call->inputs[0], &call->with->axis) != ACCEL_OK)
        return error_status();
    return unary_shape(call, result);
}

accel_status softmax_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_lanes_run(&(struct lanes){call->op->lane_function,
                                              {out, call->inputs[0], optional_input(call, 1)},
                                              .axis = call->with->axis});
}

accel_tensor *accel_softmax(accel_tensor *x, int axis)
{
    return op_run(OP_SOFTMAX, &x, &(struct op_attributes){.axis = axis});
}

accel_tensor *softmax_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    if (!backward_is_recorded(op, g))
        return op_run(OP_SOFTMAX_GRADIENT, (accel_tensor *[]){g, op->output},
                      &(struct op_attributes){.axis = op->with.axis});
    accel_tensor *expected = accel_sum(accel_mul(g, op->output), 1, &op->with.axis, true);
    return accel_mul(op->output, accel_sub(g, expected));
}

accel_tensor *accel_log_softmax(accel_tensor *x, int axis)
{
    return op_run(OP_LOG_SOFTMAX, &x, &(struct op_attributes){.axis = axis});
}

accel_tensor *log_softmax_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    accel_tensor *wide = widened(g), *total = accel_sum(wide, 1, &op->with.axis, true);
    return in_dtype(accel_sub(wide, accel_mul(accel_exp(widened(op->output)), total)), g->dtype);
}

accel_status cross_entropy_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *logits = call->inputs[0], *labels = call->inputs[1];
    if (check_dtype("the labels", labels->dtype, DTYPES_INDEX) != ACCEL_OK)
        return error_status();
    if (!shape_equal(logits->ndim - 1, logits->shape, labels->ndim, labels->shape))
        return fail(
            ACCEL_INVALID_ARGUMENT,
            "logits of shape %s must have the labels' shape, %s, and then an axis of classes",
            SHAPE_OF(logits), SHAPE_OF(labels));
    result_set_shape(result, labels->ndim, labels->shape);
    return ACCEL_OK;
}

accel_status cross_entropy_kernel(const struct op_call *call, accel_tensor *out)
{
    const accel_tensor *logits = call->inputs[0];
    return dispatch_lanes_run(&(struct lanes){call->op->lane_function,
                                              {out, logits, optional_input(call, 2)},
                                              logits->ndim - 1,
                                              .labels = call->inputs[1]});
}

accel_tensor *accel_cross_entropy(accel_tensor *logits, accel_tensor *labels)
{
    return op_run(OP_CROSS_ENTROPY, (accel_tensor *[]){logits, labels}, NULL);
}

accel_tensor *cross_entropy_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    accel_tensor *logits = op->inputs[input], *labels = op->inputs[1];
    if (!backward_is_recorded(op, g))
        return op_run(OP_CROSS_ENTROPY_GRADIENT, (accel_tensor *[]){logits, labels, g}, NULL);
    const unsigned last = 1U << g->ndim;
    labels = are_together(labels, g) ? labels : accel_to_device(labels, g->device);
    if (!labels)
        return NULL;
    accel_tensor *classes =
        accel_arange(g->device, labels->dtype, 0, (double)logits->shape[g->ndim], 1);
    accel_tensor *truth = accel_cast(accel_equal(classes, insert_axes(labels, last)), g->dtype);
    return accel_mul(accel_sub(accel_softmax(logits, -1), truth), insert_axes(g, last));
}
