#include "kernels/reduce.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/convert.h"
#include "kernels/index.h"
#include "kernels/loops.h"
#include "tensor/shape.h"

/* Every addition to a float32 total rounds it, and equal terms all round it the same way. Up to
 * here that costs a few parts in a million, which is worth twice the speed. */
enum { MOST_FLOAT32_TERMS = 256 };

/* Describes `out` with the rank of `x`, so that it broadcasts along the reduced axes. */
static void init_reduced(struct array *array, const accel_tensor *out, const accel_tensor *x,
                         unsigned axes)
{
    array_init(array, out);
    array->ndim = x->ndim;
    for (int axis = 0; axis < x->ndim; axis++)
        array->shape[axis] = axes >> axis & 1 ? 1 : x->shape[axis];
    shape_dense_strides(array->ndim, array->shape, array->strides);
}

/* `arrays` describes the input and `out`, whose place a float64 scratch array takes. */
static accel_status sum_in_float64(accel_tensor *out, struct array *arrays)
{
    double *totals = calloc((size_t)out->elements, sizeof *totals);
    if (!totals)
        return fail_no_memory();
    arrays[1].data = (char *)totals;
    arrays[1].element_bytes = sizeof *totals;
    walk_arrays(loops_for(out->dtype)->sum_wide, 2, arrays);
    convert_store(out, 0, totals, out->elements);
    free(totals);
    return ACCEL_OK;
}

accel_status reduce_sum(accel_tensor *out, const accel_tensor *x, unsigned axes)
{
    if (out->elements == 0)
        return ACCEL_OK;
    struct array arrays[2];
    array_init(&arrays[0], x);
    init_reduced(&arrays[1], out, x, axes);
    if (x->dtype == ACCEL_FLOAT32 && x->elements / out->elements > MOST_FLOAT32_TERMS)
        return sum_in_float64(out, arrays);
    memset(out->data, 0, (size_t)(out->elements * arrays[1].element_bytes));
    walk_arrays(loops_for(x->dtype)->sum, 2, arrays);
    return ACCEL_OK;
}

void reduce_divide(accel_tensor *sums, double terms)
{
    float narrow = (float)terms;
    void *divisor = sums->dtype == ACCEL_FLOAT32 ? (void *)&narrow : &terms;
    struct row row = {sums->elements, {sums->data, sums->data, divisor}, {1, 1, 0}};
    loops_for(sums->dtype)->map[MAP_DIV](&row);
}

void reduce_argmax(accel_tensor *out, const accel_tensor *x, int axis)
{
    int64_t (*argmax)(const struct row *) = loops_for(x->dtype)->argmax;
    struct array lanes;
    array_init(&lanes, x);
    struct row lane = {.count = lanes.shape[axis], .step = {lanes.strides[axis]}};
    array_splice(&lanes, axis, 1, 0);

    int64_t *next = out->data;
    struct walk walk;
    for (bool more = walk_elements(&walk, 1, &lanes); more; more = walk_next(&walk)) {
        lane.data[0] = walk.row.data[0];
        *next++ = argmax(&lane);
    }
}

void reduce_lanes(row_loop *loop, accel_tensor *out, const accel_tensor *x, int axis)
{
    if (out->elements == 0)
        return;
    struct array lanes[2];
    array_init(&lanes[0], out);
    array_init(&lanes[1], x);
    struct row lane = {.count = x->shape[axis],
                       .step = {lanes[0].strides[axis], lanes[1].strides[axis]}};
    array_splice(&lanes[0], axis, 1, 0);
    array_splice(&lanes[1], axis, 1, 0);

    struct walk walk;
    for (bool more = walk_elements(&walk, 2, lanes); more; more = walk_next(&walk)) {
        memcpy(lane.data, walk.row.data, sizeof lane.data);
        loop(&lane);
    }
}

accel_status reduce_cross_entropy(accel_tensor *out, const accel_tensor *logits,
                                  const accel_tensor *labels)
{
    const struct number_loops *loops = loops_for(logits->dtype);
    int axis = logits->ndim - 1;
    struct array arrays[3];
    array_init(&arrays[0], out);
    array_init(&arrays[1], logits);
    array_init(&arrays[2], labels);
    struct row lane = {.count = logits->shape[axis], .step = {0, arrays[1].strides[axis]}};
    array_splice(&arrays[1], axis, 1, 0);

    struct walk walk;
    for (bool more = walk_elements(&walk, 3, arrays); more; more = walk_next(&walk)) {
        int64_t label;
        accel_status status = index_read(walk.row.data[2], labels->dtype, logits, axis, &label);
        if (status != ACCEL_OK)
            return status;
        memcpy(lane.data, walk.row.data, sizeof lane.data);
        loops->cross_entropy(&lane, label);
    }
    return ACCEL_OK;
}
