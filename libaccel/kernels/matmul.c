#include "kernels/matmul.h"

#include "kernels/convert.h"
#include "kernels/onednn.h"
#include "kernels/walk.h"

/* Below this many multiplications, oneDNN's set-up costs more than it saves. */
#define SMALLEST_FOR_ONEDNN 32768.0

static void multiply(accel_dtype dtype, const struct product *product)
{
    double work = (double)product->rows * (double)product->columns * (double)product->depth;
    if (dtype == ACCEL_FLOAT32 && work >= SMALLEST_FOR_ONEDNN && onednn_multiply(product))
        return;
    ISA_BEST(product_loops)->multiply[dtype](product);
}

/* Takes the last two axes off, which leaves the batch. */
static struct matrix take_matrix(struct array *array)
{
    array->ndim -= 2;
    return (struct matrix){.row_step = array->strides[array->ndim],
                           .column_step = array->strides[array->ndim + 1]};
}

void matmul(accel_tensor *out, const accel_tensor *a, const accel_tensor *b)
{
    if (a->elements == 0 || b->elements == 0) {
        convert_fill(out, 0);
        return;
    }
    struct array arrays[3];
    struct array *left = &arrays[1], *right = &arrays[2];
    array_init(&arrays[0], out);
    array_init(left, a);
    array_init(right, b);
    arrays[0].ndim -= (a->ndim > 1) + (b->ndim > 1);
    if (a->ndim == 1)
        array_splice(left, 0, 0, 1);
    if (b->ndim == 1)
        array_splice(right, 1, 0, 1);

    struct product product = {.rows = left->shape[left->ndim - 2],
                              .columns = right->shape[right->ndim - 1],
                              .depth = left->shape[left->ndim - 1]};
    product.a = take_matrix(left);
    product.b = take_matrix(right);
    if (right->ndim == 0 && a->contiguous) {
        /* A dense batch against one matrix is a single, taller product. */
        product.rows = a->elements / product.depth;
        product.a.row_step = product.depth;
        arrays[0].ndim = left->ndim = 0;
    }

    struct walk walk;
    for (bool more = walk_elements(&walk, 3, arrays); more; more = walk_next(&walk)) {
        product.c = walk.row.data[0];
        product.a.data = walk.row.data[1];
        product.b.data = walk.row.data[2];
        multiply(out->dtype, &product);
    }
}
