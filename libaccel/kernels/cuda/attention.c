/* Causal attention on a GPU. As on the host, queries are taken a block at a time, so the scores
 * never take more than that many rows, and no value is read by a query that does not see it. */
#include "kernels/cuda/matmul.h"

enum { OUT, WEIGHTS, SUMS, Q, K, V, OPERANDS };

enum {
    BLOCK_QUERIES = 128,
    /* With more queries, and more keys that they all see, than these, cuBLAS mixes those values. */
    FEW_QUERIES = 8,
    FEW_KEYS = 16
};

/* `count` rows of each matrix, from `first` on. */
static struct array rows_from(struct array matrices, int64_t first, int64_t count)
{
    matrices.data += first * matrices.strides[matrices.ndim - 2] * matrices.element_bytes;
    matrices.shape[matrices.ndim - 2] = count;
    return matrices;
}

static struct array first_columns(struct array matrices, int64_t count)
{
    matrices.shape[matrices.ndim - 1] = count;
    return matrices;
}

/* From here on, the arrays are cut down to one block, whose first query sees `seen` keys. */

static accel_status weigh_keys(const struct gpu_work *work, const struct array *block)
{
    struct array product[] = {block[WEIGHTS], block[Q], block[K]};
    array_transpose(&product[2]);
    const double scale = attention_scale(block[Q].shape[block[Q].ndim - 1]);
    if (queue_products(work, product, scale, false) != ACCEL_OK)
        return error_status();
    return queue_causal_softmax(work, (struct array[]){block[WEIGHTS], block[WEIGHTS]});
}

static accel_status mix_values(const struct gpu_work *work, const struct array *block, int64_t seen)
{
    const struct array *out = &block[OUT], *v = &block[V];
    const int64_t queries = out->shape[out->ndim - 2];
    struct mix_parameters mix = {.out = pointer_to(out),
                                 .weights = pointer_to(&block[WEIGHTS]),
                                 .values = pointer_to(v),
                                 .to = out->dtype,
                                 .from = v->dtype,
                                 .seen = seen,
                                 .value_step = v->strides[v->ndim - 2]};
    if (block[SUMS].data && seen > FEW_KEYS) {
        struct array product[] = {rows_from(block[SUMS], 0, queries),
                                  first_columns(block[WEIGHTS], seen), rows_from(*v, 0, seen)};
        array_make_dense(&product[0]);
        if (queue_products(work, product, 1, false) != ACCEL_OK)
            return error_status();
        mix.sums = pointer_to(&block[SUMS]);
        mix.first = seen;
    }
    const struct array arrays[] = {
        [MIXED_OUT] = *out,
        [MIXED_WEIGHTS] = first_columns(block[WEIGHTS], 1),
        [MIXED_VALUES] = rows_from(*v, 0, 1),
        [MIXED_QUERY] = {.ndim = 2, .shape = {queries, 1}, .strides = {1}}};
    layout_of(&mix.results, GPU_OPERANDS, arrays);
    /* Many queries keep the GPU busy with a thread for each result. */
    const int64_t turns = queries > FEW_QUERIES ? 1 : seen + queries - mix.first;
    mix.teams = teams_for(&mix.results, MIXED_VALUES, turns, mix.value_step);
    return gpu_launch(work, out->dtype == ACCEL_FLOAT64 ? KERNEL_mix_float64 : KERNEL_mix_float32,
                      threads_for(mix.teams, mix.results.count), &mix);
}

static accel_status attend_blocks(const struct gpu_work *work, const struct array *all)
{
    const int64_t queries = all[Q].shape[all[Q].ndim - 2], keys = all[K].shape[all[K].ndim - 2];
    for (int64_t first = 0; first < queries; first += BLOCK_QUERIES) {
        const int64_t count = shorter(BLOCK_QUERIES, queries - first);
        const int64_t seen = keys - queries + first + 1, seen_by_last = seen + count - 1;
        const struct array block[] = {
            [OUT] = rows_from(all[OUT], first, count),
            [WEIGHTS] = first_columns(rows_from(all[WEIGHTS], 0, count), seen_by_last),
            [SUMS] = all[SUMS],
            [Q] = rows_from(all[Q], first, count),
            [K] = rows_from(all[K], 0, seen_by_last),
            [V] = all[V]};
        if (weigh_keys(work, block) != ACCEL_OK || mix_values(work, block, seen) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static accel_status attend(accel_tensor *const *tensors)
{
    struct gpu_work work;
    struct array arrays[OPERANDS];
    if (operands_begin(&work, Q, OPERANDS, (const accel_tensor *const *)tensors, arrays) !=
        ACCEL_OK)
        return error_status();
    return gpu_end(&work, attend_blocks(&work, arrays));
}

/* Room, in full precision, for that many columns for each query of a block. */
static accel_tensor *new_scratch(const accel_tensor *out, int64_t columns)
{
    struct array form;
    array_init(&form, out);
    form.shape[out->ndim - 2] = shorter(BLOCK_QUERIES, out->shape[out->ndim - 2]);
    form.shape[out->ndim - 1] = columns;
    return tensor_new(out->device, dtype_computed(out->dtype), form.ndim, form.shape);
}

static bool prepare(accel_tensor **tensors, const accel_tensor *q, const accel_tensor *k,
                    const accel_tensor *v)
{
    const accel_tensor *out = tensors[OUT];
    const int64_t keys = k->shape[k->ndim - 2];
    /* Rows of weights start where whole packs can. */
    if (!(tensors[WEIGHTS] = new_scratch(out, pieces_of(keys, GPU_PACK) * GPU_PACK)) ||
        !(tensors[Q] = readable_by_blas(q, q->dtype)) ||
        !(tensors[K] = readable_by_blas(k, k->dtype)))
        return false;
    if (q->shape[q->ndim - 2] <= FEW_QUERIES)
        return (tensors[V] = tensor_alias(v)) != NULL;
    return (tensors[V] = readable_by_blas(v, dtype_computed(v->dtype))) &&
           (tensors[SUMS] = new_scratch(out, out->shape[out->ndim - 1]));
}

accel_status gpu_attention(accel_tensor *out, const accel_tensor *q, const accel_tensor *k,
                           const accel_tensor *v)
{
    if (out->elements == 0)
        return ACCEL_OK;
    accel_tensor *tensors[OPERANDS] = {[OUT] = out};
    const accel_status status = prepare(tensors, q, k, v) ? attend(tensors) : error_status();
    for (int i = OUT + 1; i < OPERANDS; i++)
        accel_tensor_release(tensors[i]);
    return status;
}

accel_status gpu_attention_weights(accel_tensor *out, const accel_tensor *scores)
{
    if (out->elements == 0)
        return ACCEL_OK;
    struct gpu_work work;
    struct array arrays[2];
    if (operands_begin(&work, 1, 2, (const accel_tensor *[]){out, scores}, arrays) != ACCEL_OK)
        return error_status();
    return gpu_end(&work, queue_causal_softmax(&work, arrays));
}
