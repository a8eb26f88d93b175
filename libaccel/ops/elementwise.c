/* Ops that treat each element alone. */
#include "kernels/convert.h"
#include "ops/common.h"

accel_status unary_shape(const struct op_call *call, struct op_result *result)
{
    result_set_shape(result, call->inputs[0]->ndim, call->inputs[0]->shape);
    return ACCEL_OK;
}

accel_status binary_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *a = call->inputs[0], *b = call->inputs[1];
    if (check_same_dtype(a, b) != ACCEL_OK)
        return error_status();
    if (!result_broadcast(result, a->ndim, a->shape, b->ndim, b->shape))
        return fail(ACCEL_INVALID_ARGUMENT, "shapes %s and %s do not broadcast", SHAPE_OF(a),
                    SHAPE_OF(b));
    return ACCEL_OK;
}

accel_status comparison_shape(const struct op_call *call, struct op_result *result)
{
    result->dtype = ACCEL_BOOL;
    return binary_shape(call, result);
}

accel_status map_kernel(const struct op_call *call, accel_tensor *out)
{
    const accel_tensor *tensors[1 + OP_MAX_INPUTS] = {out};
    for (int i = 0; i < call->op->input_count; i++)
        tensors[1 + i] = call->inputs[i];
    row_loop *loop = loops_for(call->inputs[0]->dtype)->map[call->op->map];
    walk_tensors(loop, 1 + call->op->input_count, tensors);
    return ACCEL_OK;
}

static accel_tensor *run_binary(enum op_id id, accel_tensor *a, accel_tensor *b)
{
    return op_run(id, (accel_tensor *[]){a, b}, NULL);
}

accel_tensor *accel_add(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_ADD, a, b);
}

accel_tensor *add_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return sum_to(g, &op->forms[input]);
}

accel_tensor *accel_sub(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_SUB, a, b);
}

accel_tensor *sub_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    accel_tensor *sum = sum_to(g, &op->forms[input]);
    return input == 0 ? sum : accel_neg(sum);
}

accel_tensor *accel_mul(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_MUL, a, b);
}

accel_tensor *mul_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return sum_to(accel_mul(g, op->inputs[1 - input]), &op->forms[input]);
}

accel_tensor *accel_div(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_DIV, a, b);
}

accel_tensor *div_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    accel_tensor *scaled = accel_div(g, op->inputs[1]);
    if (input == 0)
        return sum_to(scaled, &op->forms[0]);
    return accel_neg(sum_to(accel_mul(scaled, op->output), &op->forms[1]));
}

accel_tensor *accel_equal(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_EQUAL, a, b);
}

accel_tensor *accel_neg(accel_tensor *x)
{
    return op_run(OP_NEG, &x, NULL);
}

accel_tensor *neg_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)op, (void)input;
    return accel_neg(g);
}

accel_tensor *accel_exp(accel_tensor *x)
{
    return op_run(OP_EXP, &x, NULL);
}

accel_tensor *exp_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    return accel_mul(g, op->output);
}

accel_tensor *accel_relu(accel_tensor *x)
{
    return op_run(OP_RELU, &x, NULL);
}

/* The output is positive where the input is, and the next op is likely to save it anyway. */
accel_tensor *relu_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    return run_binary(OP_RELU_GRADIENT, g, op->output);
}

accel_tensor *relu_second_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    if (input == 0)
        return run_binary(OP_RELU_GRADIENT, g, op->inputs[1]);
    return zeros_of(g->device, &op->forms[1]);
}

accel_status cast_shape(const struct op_call *call, struct op_result *result)
{
    if (check_dtype("the result", call->with->dtype, DTYPES_CONVERTIBLE) != ACCEL_OK)
        return error_status();
    const accel_tensor *x = call->inputs[0];
    if (x->dtype == call->with->dtype && x->contiguous && !tensor_is_aliased(x))
        result->kind = RESULT_SAME;
    result->dtype = call->with->dtype;
    return unary_shape(call, result);
}

accel_status cast_kernel(const struct op_call *call, accel_tensor *out)
{
    convert(out, call->inputs[0]);
    return ACCEL_OK;
}

accel_tensor *accel_cast(accel_tensor *x, accel_dtype dtype)
{
    return op_run(OP_CAST, &x, &(struct op_attributes){.dtype = dtype});
}

accel_tensor *cast_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_cast(g, op->forms[input].dtype);
}
