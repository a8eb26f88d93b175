/* Queries are taken a block at a time, so the scores never take more than that many rows. Keys and
 * values are read where they lie. */
#include "kernels/attention.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/lanes.h"
#include "kernels/matmul_batch.h"
#include "kernels/parallel.h"

enum { OUT, Q, K, V, OPERANDS };
enum { BLOCK_QUERIES = 8 * PRODUCT_ROW_UNIT };

/* Queries at consecutive positions, the first of which sees `seen` keys. */
struct block {
    int64_t queries, seen;
    int64_t key_length, value_length;
    struct matrix out, q, k, v;
};

/* The blocks of every member of the batch are the items of a parallel loop. */
struct job {
    struct block whole; /* of the first member */
    struct walk batch;
    int64_t blocks;      /* in each member */
    atomic_bool starved; /* relaxed: the end of the loop orders it */
};

/* A thread's memory for a block, in the dtype of the arithmetic. */
struct workspace {
    struct matrix weights, sums;
    void *scratch;
};

double attention_scale(int64_t length)
{
    return length > 0 ? 1 / sqrt((double)length) : 1;
}

static void softmax_row(accel_dtype dtype, void *out, void *scores, int64_t count)
{
    lane_loop_for(LANE_SOFTMAX, dtype)(&(struct lane){.count = count, .data = {out, scores}});
}

static void multiply(const struct product *product, const struct workspace *work)
{
    product_run(product, product_method(product), work->scratch);
}

static void weigh_keys(const struct block *block, const struct workspace *work)
{
    multiply(&(struct product){.rows = block->queries,
                               .columns = block->seen + block->queries - 1,
                               .depth = block->key_length,
                               .scale = attention_scale(block->key_length),
                               .a = block->q,
                               .b = matrix_transposed(block->k),
                               .c = work->weights},
             work);
    for (int64_t i = 0; i < block->queries; i++) {
        void *row = matrix_from(work->weights, i, 0).data;
        softmax_row(work->weights.dtype, row, row, block->seen + i);
    }
}

/* First the values that the whole block sees, and then each query's later ones. Weights of zero for
 * those that it does not see would let a NaN or an infinity among them through. */
static void mix_values(const struct block *block, const struct workspace *work)
{
    struct product product = {.rows = block->queries,
                              .columns = block->value_length,
                              .depth = block->seen,
                              .scale = 1,
                              .a = work->weights,
                              .b = block->v,
                              .c = block->queries > 1 ? work->sums : block->out};
    multiply(&product, work);
    if (block->queries == 1)
        return;
    product.rows = 1;
    product.b = matrix_from(block->v, block->seen, 0);
    for (int64_t i = 0; i < block->queries; i++) {
        product.depth = i;
        product.a = matrix_from(work->weights, i, block->seen);
        product.bias = matrix_from(work->sums, i, 0);
        product.bias.row_step = 0;
        product.c = matrix_from(block->out, i, 0);
        multiply(&product, work);
    }
}

static int64_t block_length(int64_t queries_left)
{
    return shorter(queries_left, BLOCK_QUERIES);
}

static struct block block_of(const struct job *job, int64_t item)
{
    struct block block = job->whole;
    batch_select(
        &job->batch, item / job->blocks, OPERANDS,
        (struct matrix *[]){[OUT] = &block.out, [Q] = &block.q, [K] = &block.k, [V] = &block.v});
    const int64_t first = item % job->blocks * BLOCK_QUERIES;
    block.queries = block_length(block.queries - first);
    block.seen += first;
    block.q = matrix_from(block.q, first, 0);
    block.out = matrix_from(block.out, first, 0);
    return block;
}

/* The caller frees the weights' data, which is NULL if there is no memory. */
static struct workspace new_workspace(const struct block *whole)
{
    const accel_dtype dtype = dtype_computed(whole->out.dtype);
    const int64_t keys = whole->seen + whole->queries - 1, width = keys + whole->value_length;
    struct workspace work = {.weights = {NULL, width, 1, dtype}, .scratch = product_scratch()};
    if (work.scratch)
        work.weights.data = reallocarray(NULL, (size_t)width,
                                         (size_t)block_length(whole->queries) * dtype_size(dtype));
    if (work.weights.data)
        work.sums = matrix_from(work.weights, 0, keys);
    return work;
}

static void attend_blocks(void *argument, int64_t begin, int64_t end)
{
    struct job *job = argument;
    const struct workspace work = new_workspace(&job->whole);
    if (!work.weights.data) {
        atomic_store_explicit(&job->starved, true, memory_order_relaxed);
        return;
    }
    for (int64_t item = begin; item < end; item++) {
        const struct block block = block_of(job, item);
        weigh_keys(&block, &work);
        mix_values(&block, &work);
    }
    free(work.weights.data);
}

accel_status attention(accel_tensor *out, const accel_tensor *q, const accel_tensor *k,
                       const accel_tensor *v)
{
    if (out->elements == 0)
        return ACCEL_OK;
    const accel_tensor *tensors[] = {[OUT] = out, [Q] = q, [K] = k, [V] = v};
    struct array arrays[OPERANDS];
    for (int i = 0; i < OPERANDS; i++)
        array_init(&arrays[i], tensors[i]);
    const int64_t queries = q->shape[q->ndim - 2], keys = k->shape[k->ndim - 2];

    struct job job;
    job.whole = (struct block){.queries = queries,
                               .seen = keys - queries + 1,
                               .key_length = k->shape[k->ndim - 1],
                               .value_length = v->shape[v->ndim - 1],
                               .out = take_matrix(&arrays[OUT], out->dtype),
                               .q = take_matrix(&arrays[Q], out->dtype),
                               .k = take_matrix(&arrays[K], out->dtype),
                               .v = take_matrix(&arrays[V], out->dtype)};
    walk_elements(&job.batch, OPERANDS, arrays);
    job.blocks = divide_up(queries, BLOCK_QUERIES);
    atomic_init(&job.starved, false);

    const double cost = product_cost(block_length(queries), keys, job.whole.key_length) +
                        product_cost(block_length(queries), job.whole.value_length, keys);
    parallel_for(out->device, batch_size(&job.batch) * job.blocks, grain_for(cost), attend_blocks,
                 &job);
    return atomic_load_explicit(&job.starved, memory_order_relaxed) ? fail_no_memory() : ACCEL_OK;
}

struct weighing {
    struct matrix out, scores; /* with a row for each query of the whole batch */
    int64_t queries, keys;
};

static void weigh_rows(void *argument, int64_t begin, int64_t end)
{
    const struct weighing *job = argument;
    for (int64_t row = begin; row < end; row++) {
        const int64_t unseen = job->queries - 1 - row % job->queries, seen = job->keys - unseen;
        softmax_row(job->out.dtype, matrix_from(job->out, row, 0).data,
                    matrix_from(job->scores, row, 0).data, seen);
        memset(matrix_from(job->out, row, seen).data, 0,
               (size_t)unseen * dtype_size(job->out.dtype));
    }
}

void attention_weights(accel_tensor *out, const accel_tensor *scores)
{
    enum { ELEMENTS_PER_GRAIN = 8192 };
    if (out->elements == 0)
        return;
    const int64_t keys = out->shape[out->ndim - 1];
    struct weighing job = {.out = {out->data, keys, 1, out->dtype},
                           .scores = {scores->data, keys, 1, out->dtype},
                           .queries = out->shape[out->ndim - 2],
                           .keys = keys};
    parallel_for(out->device, out->elements / keys, divide_up(ELEMENTS_PER_GRAIN, keys), weigh_rows,
                 &job);
}
