/* Matrix products. Their gradients multiply by transposed views, which the kernels never copy
 * whole. */
#include "ops/product.h"

static int batch_rank(int ndim)
{
    return ndim > 2 ? ndim - 2 : 0;
}

accel_status matmul_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *a = call->inputs[0], *b = call->inputs[1];
    if (check_same_dtype(a, b) != ACCEL_OK)
        return error_status();
    if (a->ndim == 0 || b->ndim == 0 || a->shape[a->ndim - 1] != b->shape[batch_rank(b->ndim)] ||
        !result_broadcast(result, batch_rank(a->ndim), a->shape, batch_rank(b->ndim), b->shape))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "shapes %s and %s do not multiply as [..., m, k] and [..., k, n]", SHAPE_OF(a),
                    SHAPE_OF(b));
    if (a->ndim > 1)
        result->shape[result->ndim++] = a->shape[a->ndim - 2];
    if (b->ndim > 1)
        result->shape[result->ndim++] = b->shape[b->ndim - 1];
    return ACCEL_OK;
}

accel_status matmul_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_matmul(out, call->inputs[0], call->inputs[1]);
}

static struct op_attributes layout_of(const accel_tensor *b)
{
    return (struct op_attributes){.by_columns =
                                      b && b->ndim == 2 && !b->contiguous && b->strides[0] == 1};
}

accel_tensor *accel_matmul(accel_tensor *a, accel_tensor *b)
{
    struct op_attributes with = layout_of(b);
    return op_run(OP_MATMUL, (accel_tensor *[]){a, b}, &with);
}

accel_tensor *swap_last_axes(accel_tensor *x)
{
    if (!x)
        return NULL;
    int order[ACCEL_MAX_RANK];
    for (int axis = 0; axis < x->ndim; axis++)
        order[axis] = axis < x->ndim - 2 ? axis : 2 * x->ndim - 3 - axis;
    return accel_transpose(x, x->ndim, order);
}

/* Stacks a batch of matrices into one tall one. */
static accel_tensor *stack_rows(accel_tensor *x)
{
    if (!x || x->ndim == 2)
        return x;
    int64_t shape[2] = {1, x->shape[x->ndim - 1]};
    for (int axis = 0; axis < x->ndim - 1; axis++)
        shape[0] *= x->shape[axis];
    return accel_reshape(x, 2, shape);
}

/* The transposed x times y, as one product that sums over the batch too. It lies as the operand did
 * whose gradient it is, so that where a weight was transposed for use, its own gradient is dense.
 */
static accel_tensor *weight_gradient(const struct op_backward *op, accel_tensor *x, accel_tensor *y)
{
    if (op->with.by_columns)
        return swap_last_axes(accel_matmul(swap_last_axes(stack_rows(y)), stack_rows(x)));
    return accel_matmul(swap_last_axes(stack_rows(x)), stack_rows(y));
}

accel_tensor *matmul_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    /* Vectors get back the axes that the product gave them, and so does the result. */
    const unsigned a_is_vector = op->forms[0].ndim == 1, b_is_vector = op->forms[1].ndim == 1;
    const int ndim = g->ndim + (int)(a_is_vector + b_is_vector);
    g = insert_axes(g, (a_is_vector | b_is_vector << 1) << batch_rank(ndim));

    const struct form *form = &op->forms[input];
    if (input == 0) {
        accel_tensor *b = insert_axes(op->inputs[1], b_is_vector << 1);
        return sum_to(accel_matmul(g, swap_last_axes(b)), form);
    }
    accel_tensor *a = insert_axes(op->inputs[0], a_is_vector);
    if (form->ndim > 2)
        return sum_to(accel_matmul(swap_last_axes(a), g), form);
    accel_tensor *total = weight_gradient(op, a, g);
    return b_is_vector ? accel_reshape(total, 1, form->shape) : total;
}

accel_status linear_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0], *weight = call->inputs[1];
    if (check_same_dtype(x, weight) != ACCEL_OK)
        return error_status();
    if (x->ndim == 0 || weight->ndim != 2 || x->shape[x->ndim - 1] != weight->shape[1])
        return fail(ACCEL_INVALID_ARGUMENT,
                    "an input of shape %s and a weight of shape %s are not [..., in] and [out, in]",
                    SHAPE_OF(x), SHAPE_OF(weight));
    result_set_shape(result, x->ndim, x->shape);
    result->shape[x->ndim - 1] = weight->shape[0];
    if (call->input_count < 3)
        return ACCEL_OK;
    const accel_tensor *bias = call->inputs[2];
    if (!shape_equal(bias->ndim, bias->shape, 1, weight->shape))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "a weight of shape %s and a bias of shape %s are not [out, in] and [out]",
                    SHAPE_OF(weight), SHAPE_OF(bias));
    return check_same_dtype(x, bias);
}

accel_status linear_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_matmul_linear(out, call->inputs[0], call->inputs[1],
                                  call->input_count > 2 ? call->inputs[2] : NULL);
}

accel_tensor *accel_linear(accel_tensor *x, accel_tensor *weight, accel_tensor *bias)
{
    struct op_attributes with = layout_of(weight);
    return op_run(OP_LINEAR, (accel_tensor *[]){x, weight, bias}, &with);
}

accel_tensor *linear_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    if (input == 0)
        return accel_matmul(g, op->inputs[1]);
    if (input == 1)
        return weight_gradient(op, g, op->inputs[0]);
    return sum_to(g, &op->forms[input]);
}
