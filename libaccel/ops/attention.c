/* Causal attention. Its gradient computes the weights again, so that a tape need not keep them. */
#include "ops/product.h"

enum { Q, K, V, INPUTS };

static int64_t rows_of(const accel_tensor *x)
{
    return x->shape[x->ndim - 2];
}

static int64_t columns_of(const accel_tensor *x)
{
    return x->shape[x->ndim - 1];
}

static bool broadcast_batches(struct op_result *result, const accel_tensor *q,
                              const accel_tensor *k, const accel_tensor *v)
{
    struct op_result scores;
    return result_broadcast(&scores, q->ndim - 2, q->shape, k->ndim - 2, k->shape) &&
           result_broadcast(result, scores.ndim, scores.shape, v->ndim - 2, v->shape);
}

accel_status attention_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *q = call->inputs[Q], *k = call->inputs[K], *v = call->inputs[V];
    if (check_same_dtype(q, k) != ACCEL_OK || check_same_dtype(q, v) != ACCEL_OK)
        return error_status();
    if (q->ndim < 2 || k->ndim < 2 || v->ndim < 2 || columns_of(q) != columns_of(k) ||
        rows_of(k) != rows_of(v) || !broadcast_batches(result, q, k, v))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "shapes %s, %s and %s are not [..., tq, d], [..., tk, d] and [..., tk, dv]",
                    SHAPE_OF(q), SHAPE_OF(k), SHAPE_OF(v));
    if (rows_of(q) > rows_of(k))
        return fail(ACCEL_INVALID_ARGUMENT, "queries of shape %s outnumber keys of shape %s",
                    SHAPE_OF(q), SHAPE_OF(k));
    result->shape[result->ndim++] = rows_of(q);
    result->shape[result->ndim++] = columns_of(v);
    return ACCEL_OK;
}

accel_status attention_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_attention(out, call->inputs[Q], call->inputs[K], call->inputs[V]);
}

accel_tensor *accel_causal_attention(accel_tensor *q, accel_tensor *k, accel_tensor *v)
{
    return op_run(OP_CAUSAL_ATTENTION, (accel_tensor *[]){q, k, v}, NULL);
}

accel_status causal_softmax_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_attention_weights(out, call->inputs[0]);
}

void attention_gradients(const struct op_backward *op, accel_tensor *g, const bool *needed,
                         accel_tensor **results)
{
    const accel_dtype dtype = g->dtype, wide = dtype_computed(dtype);
    accel_tensor *scale = accel_scalar(g->device, wide, attention_scale(columns_of(op->inputs[Q])));
    accel_tensor *q = accel_mul(in_dtype(op->inputs[Q], wide), scale);
    accel_tensor *k = in_dtype(op->inputs[K], wide);
    g = in_dtype(g, wide);

    accel_tensor *scores = accel_matmul(q, swap_last_axes(k));
    struct op_backward softmax = {.with.axis = -1};
    softmax.output = op_run(OP_CAUSAL_SOFTMAX, &scores, &softmax.with);
    accel_tensor_release(scores);
    if (needed[V])
        results[V] = accel_matmul(swap_last_axes(softmax.output), g);
    if (needed[Q] || needed[K]) {
        accel_tensor *of_weights = accel_matmul(g, swap_last_axes(in_dtype(op->inputs[V], wide)));
        accel_tensor *of_scores = softmax_gradient(&softmax, of_weights, 0);
        if (needed[Q])
            results[Q] = accel_mul(accel_matmul(of_scores, k), scale);
        if (needed[K])
            results[K] = accel_matmul(swap_last_axes(of_scores), q);
    }
    for (int i = 0; i < INPUTS; i++)
        if (needed[i])
            results[i] = in_dtype(sum_to(results[i], &op->forms[i]), dtype);
}
