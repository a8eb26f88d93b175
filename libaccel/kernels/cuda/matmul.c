#include "kernels/cuda/matmul.h"

#include "kernels/cuda/blas.h"
#include "tensor/hook.h"

enum { C, A, B, BIAS, OPERANDS };

static bool is_readable(const accel_tensor *x)
{
    const int last = x->ndim - 1;
    if (x->elements == 0)
        return true;
    return last == 0 ? blas_takes(1, x->shape[0], 0, x->strides[0])
                     : blas_takes(x->shape[last - 1], x->shape[last], x->strides[last - 1],
                                  x->strides[last]);
}

accel_tensor *readable_by_blas(const accel_tensor *x, accel_dtype dtype)
{
    if (x->dtype == dtype && is_readable(x))
        return tensor_alias(x);
    accel_tensor *copy = tensor_new(x->device, dtype, x->ndim, x->shape);
    hook_note_copy(copy, x->dtype == dtype ? "strides" : "dtype");
    return release_unless(copy && gpu_convert(copy, x) == ACCEL_OK, copy);
}

void array_transpose(struct array *matrices)
{
    const int row = matrices->ndim - 2, column = row + 1;
    const int64_t rows = matrices->shape[row], row_step = matrices->strides[row];
    matrices->shape[row] = matrices->shape[column];
    matrices->strides[row] = matrices->strides[column];
    matrices->shape[column] = rows;
    matrices->strides[column] = row_step;
}

/* Takes the last two axes off, which leaves the batch. */
static struct blas_matrices take_matrices(struct array *array)
{
    array->ndim -= 2;
    return (struct blas_matrices){pointer_to(array), array->dtype, array->strides[array->ndim],
                                  array->strides[array->ndim + 1], 0};
}

/* Members that share b, and whose rows follow each other evenly, are one taller product. */
static void stack_members(struct blas_product *product, struct gpu_axis *fastest)
{
    const int64_t rows = product->rows, *steps = fastest->strides;
    const int64_t a_step = rows > 1 ? product->a.row_step : steps[A];
    const int64_t c_step = rows > 1 ? product->c.row_step : steps[C];
    if (steps[B] != 0 || steps[A] != rows * a_step || steps[C] != rows * c_step ||
        !blas_takes(rows * fastest->length, product->depth, a_step, product->a.column_step))
        return;
    product->a.row_step = a_step;
    product->c.row_step = c_step;
    product->rows *= fastest->length;
    fastest->length = 1;
}

/* One call takes one axis of the batch, so it gets the longest that runs forwards. */
static void take_longest_axis(struct blas_product *product, struct gpu_layout *batch)
{
    struct gpu_axis only = {.length = 1}, *longest = &only;
    for (struct gpu_axis *axis = batch->axes; axis < batch->axes + batch->ndim; axis++)
        if (axis->length > longest->length && axis->strides[A] >= 0 && axis->strides[B] >= 0)
            longest = axis;
    product->batch = longest->length;
    product->c.batch_step = longest->strides[C];
    product->a.batch_step = longest->strides[A];
    product->b.batch_step = longest->strides[B];
    longest->length = 1;
}

/* Moves to member `n` of what is left of the batch. False if there are not that many. */
static bool select_member(struct blas_product *product, const struct gpu_layout *batch, int64_t n)
{
    struct blas_matrices *matrices[] = {[C] = &product->c, [A] = &product->a, [B] = &product->b};
    for (const struct gpu_axis *axis = batch->axes; axis < batch->axes + batch->ndim; axis++) {
        for (int i = 0; i < BIAS; i++)
            matrices[i]->data +=
                (CUdeviceptr)(n % axis->length * axis->strides[i]) * dtype_size(matrices[i]->dtype);
        n /= axis->length;
    }
    return n == 0;
}

accel_status queue_products(const struct gpu_work *work, const struct array *arrays, double scale,
                            bool adds)
{
    struct array batches[] = {arrays[C], arrays[A], arrays[B]};
    struct blas_product product = {.rows = arrays[C].shape[arrays[C].ndim - 2],
                                   .columns = arrays[C].shape[arrays[C].ndim - 1],
                                   .depth = arrays[A].shape[arrays[A].ndim - 1],
                                   .scale = scale,
                                   .adds = adds,
                                   .c = take_matrices(&batches[C]),
                                   .a = take_matrices(&batches[A]),
                                   .b = take_matrices(&batches[B])};
    if (product.depth == 0)
        return adds ? ACCEL_OK : queue_repeat(work, &arrays[C], &(double){0});
    struct gpu_layout batch;
    layout_of(&batch, ARRAY_LENGTH(batches), batches);
    if (batch.ndim > 0)
        stack_members(&product, batch.axes);
    take_longest_axis(&product, &batch);
    for (int64_t n = 0;; n++) {
        struct blas_product member = product;
        if (!select_member(&member, &batch, n))
            return ACCEL_OK;
        if (blas_multiply(work, &member) != ACCEL_OK)
            return error_status();
    }
}

/* Gives vectors, and their results, the axes that make them matrices. */
static void make_matrices(struct array *arrays)
{
    if (arrays[B].ndim == 1) {
        array_splice(&arrays[B], 1, 0, 1);
        array_splice(&arrays[C], arrays[C].ndim, 0, 1);
    }
    if (arrays[A].ndim == 1) {
        array_splice(&arrays[A], 0, 0, 1);
        array_splice(&arrays[C], arrays[C].ndim - 1, 0, 1);
    }
}

static accel_status multiply_readable(const accel_tensor *const *tensors, bool transposes_b)
{
    struct gpu_work work;
    struct array arrays[OPERANDS];
    if (operands_begin(&work, 1, OPERANDS, tensors, arrays) != ACCEL_OK)
        return error_status();
    const bool has_bias = tensors[BIAS] != NULL;
    if (has_bias && queue_convert(&work, (struct array[]){arrays[C], arrays[BIAS]}) != ACCEL_OK)
        return gpu_end(&work, error_status());
    if (transposes_b)
        array_transpose(&arrays[B]);
    make_matrices(arrays);
    return gpu_end(&work, queue_products(&work, arrays, 1, has_bias));
}

static accel_status multiply(accel_tensor *out, const accel_tensor *a, const accel_tensor *b,
                             bool transposes_b, const accel_tensor *bias)
{
    if (out->elements == 0)
        return ACCEL_OK;
    accel_tensor *left = readable_by_blas(a, a->dtype);
    accel_tensor *right = left ? readable_by_blas(b, b->dtype) : NULL;
    const accel_status status =
        right ? multiply_readable((const accel_tensor *[]){out, left, right, bias}, transposes_b)
              : error_status();
    accel_tensor_release(right);
    accel_tensor_release(left);
    return status;
}

accel_status gpu_matmul(accel_tensor *out, const accel_tensor *a, const accel_tensor *b)
{
    return multiply(out, a, b, false, NULL);
}

accel_status gpu_matmul_linear(accel_tensor *out, const accel_tensor *x, const accel_tensor *weight,
                               const accel_tensor *bias)
{
    return multiply(out, x, weight, true, bias);
}
