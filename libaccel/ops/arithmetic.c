/* Arithmetic and casts, element by element. */
#include "ops/common.h"

accel_status unary_shape(const struct op_call *call, struct op_result *result)
{
    result_set_shape(result, call->inputs[0]->ndim, call->inputs[0]->shape);
    return ACCEL_OK;
}

static COLD accel_status refuse_shapes(const accel_tensor *a, const accel_tensor *b)
{
    return fail(ACCEL_INVALID_ARGUMENT, "shapes %s and %s do not broadcast", SHAPE_OF(a),
                SHAPE_OF(b));
}

accel_status binary_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *a = call->inputs[0], *b = call->inputs[1];
    if (!result_broadcast(result, a->ndim, a->shape, b->ndim, b->shape))
        return refuse_shapes(a, b);
    return check_same_dtype(a, b);
}

accel_status unary_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_map_unary(call->op->map, out, call->inputs[0]);
}

accel_status binary_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_map_binary(call->op->map, out, call->inputs[0], call->inputs[1]);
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
    accel_tensor *quotient = accel_div(g, op->inputs[1]);
    if (input == 0)
        return sum_to(quotient, &op->forms[0]);
    return accel_neg(sum_to(accel_mul(quotient, op->output), &op->forms[1]));
}

accel_tensor *accel_pow(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_POW, a, b);
}

/* Where a is 0, the power is flat in a if b is 0, and in b unless that is negative. The formulas
 * would multiply 0 by infinity there, so they get 1 for a instead. */
accel_tensor *pow_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    accel_tensor *a = op->inputs[0], *b = op->inputs[1], *zero = constant(a, 0);
    accel_tensor *a_is_zero = accel_equal(a, zero);
    accel_tensor *b_flattens = input == 0 ? accel_equal(b, zero) : accel_greater_equal(b, zero);
    accel_tensor *flat = accel_where(a_is_zero, b_flattens, a_is_zero);
    accel_tensor *base = accel_where(flat, constant(a, 1), a);
    accel_tensor *slope = input == 0 ? accel_mul(b, accel_pow(base, shifted(b, -1)))
                                     : accel_mul(op->output, accel_log(base));
    return sum_to(accel_mul(g, slope), &op->forms[input]);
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

accel_tensor *accel_abs(accel_tensor *x)
{
    return op_run(OP_ABS, &x, NULL);
}

accel_tensor *abs_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_mul(g, op_run(OP_SIGN, &op->inputs[input], NULL));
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

accel_tensor *accel_log(accel_tensor *x)
{
    return op_run(OP_LOG, &x, NULL);
}

accel_tensor *log_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_div(g, op->inputs[input]);
}

accel_tensor *accel_sqrt(accel_tensor *x)
{
    return op_run(OP_SQRT, &x, NULL);
}

accel_tensor *sqrt_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    return accel_div(g, accel_add(op->output, op->output));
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
    return dispatch_convert(out, call->inputs[0]);
}

accel_tensor *accel_cast(accel_tensor *x, accel_dtype dtype)
{
    return op_run(OP_CAST, &x, &(struct op_attributes){.dtype = dtype});
}

accel_tensor *cast_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_cast(g, op->forms[input].dtype);
}
