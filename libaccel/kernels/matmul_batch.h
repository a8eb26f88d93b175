/* A batch of matrices in several tensors at once, whose members threads can take in any order. */
#ifndef ACCEL_KERNELS_MATMUL_BATCH_H
#define ACCEL_KERNELS_MATMUL_BATCH_H

#include "kernels/product.h"
#include "kernels/walk.h"

/* Multiplications that make a grain of a parallel loop. */
#define MULTIPLICATIONS_PER_GRAIN 500000.0

/* What a product costs, in multiplications. Reading b takes as long as several rows' worth. */
static inline double product_cost(int64_t rows, int64_t columns, int64_t depth)
{
    enum { ROWS_PER_READING = 8, PER_CALL = 4000 };
    return (double)(rows + ROWS_PER_READING) * (double)columns * (double)(depth + 1) + PER_CALL;
}

static inline int64_t grain_for(double cost_of_each)
{
    return (int64_t)(MULTIPLICATIONS_PER_GRAIN / cost_of_each) + 1;
}

static inline int64_t divide_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit;
}

/* Takes the last two axes off, which leaves the batch. */
static inline struct matrix take_matrix(struct array *array, accel_dtype dtype)
{
    array->ndim -= 2;
    return (struct matrix){array->data, array->strides[array->ndim],
                           array->strides[array->ndim + 1], dtype};
}

static inline int64_t batch_size(const struct walk *batch)
{
    int64_t size = 1;
    for (int axis = 0; axis < batch->axis_count; axis++)
        size *= batch->axes[axis].length;
    return size;
}

/* Moves each array's matrix from the batch's first member to this one. */
static inline void batch_select(const struct walk *batch, int64_t member, int count,
                                struct matrix *const *matrices)
{
    if (member == 0)
        return;
    struct walk there = *batch;
    walk_seek(&there, member);
    for (int i = 0; i < count; i++)
        matrices[i]->data = there.row.data[i];
}

#endif
