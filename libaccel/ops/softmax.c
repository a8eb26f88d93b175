/* Softmax, and the ops built on it. */
#include "kernels/index.h"
#include "kernels/reduce.h"
#include "ops/common.h"

accel_status softmax_shape(const struct op_call *call, struct op_result *result)
{
    if (check_axis(call->inputs[0], &call->with->axis) != ACCEL_OK)
        return error_status();
    return unary_shape(call, result);
}

accel_status softmax_kernel(const struct op_call *call, accel_tensor *out)
{
    reduce_lanes(loops_for(out->dtype)->softmax, out, call->inputs[0], call->with->axis);
    return ACCEL_OK;
}

accel_tensor *accel_softmax(accel_tensor *x, int axis)
{
    return op_run(OP_SOFTMAX, &x, &(struct op_attributes){.axis = axis});
}

accel_tensor *softmax_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    accel_tensor *expected = accel_sum(accel_mul(g, op->output), 1, &op->with.axis, true);
    return accel_mul(op->output, accel_sub(g, expected));
}

accel_status log_softmax_kernel(const struct op_call *call, accel_tensor *out)
{
    reduce_lanes(loops_for(out->dtype)->log_softmax, out, call->inputs[0], call->with->axis);
    return ACCEL_OK;
}

accel_tensor *accel_log_softmax(accel_tensor *x, int axis)
{
    return op_run(OP_LOG_SOFTMAX, &x, &(struct op_attributes){.axis = axis});
}

accel_tensor *log_softmax_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    return accel_sub(g, accel_mul(accel_exp(op->output), accel_sum(g, 1, &op->with.axis, true)));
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
    return reduce_cross_entropy(out, call->inputs[0], call->inputs[1]);
}

accel_tensor *accel_cross_entropy(accel_tensor *logits, accel_tensor *labels)
{
    return op_run(OP_CROSS_ENTROPY, (accel_tensor *[]){logits, labels}, NULL);
}

accel_status one_hot_shape(const struct op_call *call, struct op_result *result)
{
    result->dtype = call->with->dtype;
    return given_shape(call, result);
}

accel_status one_hot_kernel(const struct op_call *call, accel_tensor *out)
{
    return index_one_hot(out, call->inputs[0]);
}

accel_tensor *cross_entropy_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    const struct form *logits = &op->forms[input];
    struct op_attributes like = {.dtype = g->dtype, .count = logits->ndim, .shape = logits->shape};
    accel_tensor *truth = op_run(OP_ONE_HOT, &op->inputs[1], &like);
    accel_tensor *excess = accel_sub(accel_softmax(op->inputs[0], -1), truth);
    return accel_mul(excess, insert_axes(g, 1U << g->ndim));
}
