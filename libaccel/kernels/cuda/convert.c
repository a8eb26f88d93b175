/* Copies, casts, fills and sequences on a GPU. */
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/operands.h"
#include "tensor/copy.h"

accel_status queue_convert(const struct gpu_work *work, const struct array *arrays)
{
    const struct array *out = &arrays[0], *x = &arrays[1];
    if (out->dtype == x->dtype) {
        struct move_parameters move = {.data = {pointer_to(out), pointer_to(x)},
                                       .size = (int)out->element_bytes};
        layout_of(&move.rows.packs, 2, arrays);
        return gpu_move(work, &move);
    }
    struct cast_parameters cast = {.out = pointer_to(out),
                                   .x = pointer_to(x),
                                   .to = out->dtype,
                                   .from = x->dtype,
                                   .to_size = (int)out->element_bytes,
                                   .from_size = (int)x->element_bytes};
    rows_of(&cast.rows, 2, arrays);
    return gpu_launch(work, KERNEL_cast, cast.rows.packs.count, &cast);
}

accel_status gpu_convert_part(accel_tensor *out, const struct array *part, const accel_tensor *x)
{
    if (x->elements == 0 || out->elements == 0)
        return ACCEL_OK;
    struct gpu_work work;
    struct array arrays[2];
    if (operands_begin(&work, 1, 2, (const accel_tensor *[]){out, x}, arrays) != ACCEL_OK)
        return error_status();
    char *first = arrays[0].data + (part->data - (char *)out->data);
    arrays[0] = *part;
    arrays[0].data = first;
    return gpu_end(&work, queue_convert(&work, arrays));
}

accel_status gpu_convert(accel_tensor *out, const accel_tensor *x)
{
    struct array whole;
    array_init(&whole, out);
    if (out->contiguous && x->elements == out->elements) {
        whole.ndim = x->ndim;
        memcpy(whole.shape, x->shape, x->ndim * sizeof *x->shape);
        array_make_dense(&whole);
    }
    return gpu_convert_part(out, &whole, x);
}

accel_status queue_repeat(const struct gpu_work *work, const struct array *out, const void *element)
{
    struct move_parameters move = {.data = {pointer_to(out)}, .size = (int)out->element_bytes};
    memcpy(move.element, element, (size_t)move.size);
    layout_of(&move.rows.packs, 1, out);
    return gpu_move(work, &move);
}

typedef accel_status queue_fill_fn(const struct gpu_work *work, const struct array *out,
                                   const void *with);

/* For work that writes all of `out`, and reads no tensor. */
static accel_status fill(accel_tensor *out, queue_fill_fn *queue, const void *with)
{
    if (out->elements == 0)
        return ACCEL_OK;
    struct gpu_work work;
    struct array array;
    if (operands_begin(&work, 1, 1, (const accel_tensor *[]){out}, &array) != ACCEL_OK)
        return error_status();
    return gpu_end(&work, queue(&work, &array, with));
}

accel_status gpu_convert_repeat(accel_tensor *out, const void *element)
{
    return fill(out, queue_repeat, element);
}

accel_status gpu_convert_fill(accel_tensor *out, double value)
{
    _Alignas(double) char element[sizeof(double)];
    convert_run((struct run){element, 1, out->dtype}, (struct run){&value, 1, ACCEL_FLOAT64}, 1);
    return gpu_convert_repeat(out, element);
}

static accel_status queue_series(const struct gpu_work *work, const struct array *out,
                                 const void *parameters)
{
    struct series_parameters placed = *(const struct series_parameters *)parameters;
    placed.out = pointer_to(out);
    return gpu_launch(work, KERNEL_series, pieces_of(placed.count, 2), &placed);
}

accel_status gpu_sequence_fill(accel_tensor *out, struct series series)
{
    const struct series_parameters parameters = {0, out->dtype, (int)dtype_size(out->dtype),
                                                 out->elements, series};
    return fill(out, queue_series, &parameters);
}

/* Each step of a shuffle needs the one before, so the host does it. */
accel_status gpu_sequence_permutation(accel_tensor *out, uint64_t seed)
{
    int64_t *order = reallocarray(NULL, (size_t)out->elements + 1, sizeof *order);
    if (!order)
        return fail_no_memory();
    sequence_shuffle(order, out->elements, seed);
    const accel_status status = tensor_load(out, order, NULL);
    free(order);
    return status;
}
