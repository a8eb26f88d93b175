/* Comparing, and choosing between two elements. */
#include "ops/common.h"

accel_status comparison_shape(const struct op_call *call, struct op_result *result)
{
    result->dtype = ACCEL_BOOL;
    return binary_shape(call, result);
}

accel_status swapped_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_map_binary(call->op->map, out, call->inputs[1], call->inputs[0]);
}

accel_tensor *accel_equal(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_EQUAL, a, b);
}

accel_tensor *accel_not_equal(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_NOT_EQUAL, a, b);
}

accel_tensor *accel_less(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_LESS, a, b);
}

accel_tensor *accel_less_equal(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_LESS_EQUAL, a, b);
}

accel_tensor *accel_greater(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_GREATER, a, b);
}

accel_tensor *accel_greater_equal(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_GREATER_EQUAL, a, b);
}

accel_status where_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *condition = call->inputs[0], *a = call->inputs[1], *b = call->inputs[2];
    if (check_dtype("the condition", condition->dtype, 1 << ACCEL_BOOL) != ACCEL_OK ||
        check_dtype("the choices", a->dtype, DTYPES_DENSE) != ACCEL_OK ||
        check_same_dtype(a, b) != ACCEL_OK)
        return error_status();
    struct op_result choices;
    if (!result_broadcast(&choices, a->ndim, a->shape, b->ndim, b->shape) ||
        !result_broadcast(result, condition->ndim, condition->shape, choices.ndim, choices.shape))
        return fail(ACCEL_INVALID_ARGUMENT, "shapes %s, %s and %s do not broadcast",
                    SHAPE_OF(condition), SHAPE_OF(a), SHAPE_OF(b));
    result->dtype = a->dtype;
    return ACCEL_OK;
}

accel_status where_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_map_where(out, call->inputs[0], call->inputs[1], call->inputs[2]);
}

accel_tensor *accel_where(accel_tensor *condition, accel_tensor *a, accel_tensor *b)
{
    return op_run(OP_WHERE, (accel_tensor *[]){condition, a, b}, NULL);
}

accel_tensor *where_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    accel_tensor *zero = accel_tensor_zeros(g->device, g->dtype, 0, NULL);
    accel_tensor *chosen =
        input == 1 ? accel_where(op->inputs[0], g, zero) : accel_where(op->inputs[0], zero, g);
    return sum_to(chosen, &op->forms[input]);
}

/* The gradient of an operand that `lost` to the other in those places. */
static accel_tensor *contest_gradient(const struct op_backward *op, accel_tensor *g, int input,
                                      accel_tensor *lost)
{
    accel_tensor *tied = accel_equal(op->inputs[0], op->inputs[1]);
    accel_tensor *share = accel_where(lost, constant(g, 0), accel_where(tied, scaled(g, 0.5), g));
    return sum_to(share, &op->forms[input]);
}

accel_tensor *accel_minimum(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_MINIMUM, a, b);
}

accel_tensor *minimum_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return contest_gradient(op, g, input, accel_greater(op->inputs[input], op->inputs[1 - input]));
}

accel_tensor *accel_maximum(accel_tensor *a, accel_tensor *b)
{
    return run_binary(OP_MAXIMUM, a, b);
}

accel_tensor *maximum_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return contest_gradient(op, g, input, accel_less(op->inputs[input], op->inputs[1 - input]));
}
