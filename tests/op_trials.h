/* Seeded random arguments for ops: shapes, strides, values and axes. */
#ifndef TESTS_OP_TRIALS_H
#define TESTS_OP_TRIALS_H

#include "tests/op_support.h"

enum { MAX_INPUTS = 4 };

enum size {
    SMALL,  /* no axis is longer than 4 */
    MEDIUM, /* now and then one is long enough for whole vectors, and some left over */
    LARGE   /* enough for several tiles and threads */
};

/* One call's arguments, and the dtype and shape that its result must have. */
struct trial {
    uint64_t random;
    accel_dtype dtype;
    enum size size;
    bool smooth;   /* values are finite and away from zero */
    bool positive; /* and then above it */
    bool distinct; /* no stride repeats an element */

    int input_count;
    accel_tensor *inputs[MAX_INPUTS];
    int weight, bias;     /* which inputs they are, or 0 for none */
    int axis, given_axis; /* the second may count from the end */
    int axis_count, axes[ACCEL_MAX_RANK];
    bool keep_dims, reduced[ACCEL_MAX_RANK];
    int64_t start, stop, step;
    double epsilon;

    accel_dtype result_dtype;
    struct shape result;
};

static bool is_real_dtype(accel_dtype dtype)
{
    return dtype >= ACCEL_FLOAT16 && dtype <= ACCEL_FLOAT64;
}

static void append(struct shape *shape, const struct shape *from, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        shape->lengths[shape->ndim++] = from->lengths[axis];
}

static void push(struct shape *shape, int64_t length)
{
    shape->lengths[shape->ndim++] = length;
}

static int64_t draw(struct trial *trial, int64_t limit)
{
    return (int64_t)random_below(&trial->random, (uint64_t)limit);
}

static double draw_value(struct trial *trial, bool wild)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0, 1};
    if (wild && draw(trial, 8) == 0)
        return specials[draw(trial, 5)];
    return (draw(trial, 2) || trial->positive ? 1 : -1) *
           (0.25 + (double)draw(trial, 1 << 20) / (1 << 19));
}

/* Some 70,000 elements, spread over the axes evenly or not. */
static void enlarge(struct trial *trial, struct shape *shape)
{
    for (int axis = 0; axis < shape->ndim; axis++)
        shape->lengths[axis] += shape->lengths[axis] == 0;
    const int64_t axes[] = {draw(trial, shape->ndim), draw(trial, shape->ndim)};
    shape->lengths[axes[0]] = 150 + draw(trial, 500);
    shape->lengths[axes[1]] = 1;
    shape->lengths[axes[1]] = 70000 / count_of(shape) + 1 + draw(trial, 9);
}

static struct shape draw_sized(struct trial *trial, enum size size, int lowest_rank,
                               int highest_rank)
{
    struct shape shape = {.ndim = lowest_rank + (int)draw(trial, highest_rank - lowest_rank + 1)};
    for (int axis = 0; axis < shape.ndim; axis++)
        shape.lengths[axis] = draw(trial, 16) ? 1 + draw(trial, 4) : 0;
    if (shape.ndim > 0 && size == MEDIUM && draw(trial, 3) == 0)
        shape.lengths[draw(trial, 2) ? shape.ndim - 1 : 0] = 16 + draw(trial, 70);
    if (shape.ndim > 0 && size == LARGE)
        enlarge(trial, &shape);
    return shape;
}

static struct shape draw_shape(struct trial *trial, int lowest_rank, int highest_rank)
{
    return draw_sized(trial, trial->size, lowest_rank + (lowest_rank == 0 && trial->size == LARGE),
                      highest_rank);
}

/* For one axis of a product, whose work grows with several. */
static int64_t draw_length(struct trial *trial)
{
    if (trial->size == LARGE)
        return 1 + draw(trial, draw(trial, 4) ? 150 : 16);
    return draw_sized(trial, trial->size, 1, 1).lengths[0];
}

static void draw_order(struct trial *trial, int count, int *order)
{
    for (int i = 0; i < count; i++) {
        int other = (int)draw(trial, i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

/* Integers lie in [0, limit), or either side of zero for a limit of 0. */
static accel_tensor *draw_storage(struct trial *trial, accel_dtype dtype, int64_t count,
                                  int64_t limit)
{
    accel_tensor *storage = accel_tensor_new(cpu, ACCEL_FLOAT64, 1, &count);
    double *data = accel_tensor_mutable_data(storage);
    require(data);
    const bool wild = !trial->smooth && draw(trial, 4) == 0;
    for (int64_t i = 0; i < count; i++) {
        if (is_real_dtype(dtype))
            data[i] = draw_value(trial, wild && (trial->size < LARGE || draw(trial, 4000) == 0));
        else
            data[i] = (double)(limit ? draw(trial, limit) : draw(trial, 19) - 9);
    }
    return accel_to_device(accel_cast(storage, dtype), test_device());
}

/* Half are row-major. The rest have their axes in any order, reversed, gapped or repeated. */
static void add_input(struct trial *trial, accel_dtype dtype, struct shape shape, int64_t limit)
{
    static const int64_t factors[] = {1, 1, 1, 1, 2, -1, -2, 0};
    bool dense = draw(trial, 2);
    int order[ACCEL_MAX_RANK];
    draw_order(trial, shape.ndim, order);
    int64_t strides[ACCEL_MAX_RANK], span = 1, offset = 0;
    for (int i = shape.ndim - 1; i >= 0; i--) {
        int axis = dense ? i : order[i];
        int64_t factor = dense ? 1 : factors[draw(trial, trial->distinct ? 7 : 8)];
        int64_t length = shape.lengths[axis] ? shape.lengths[axis] : 1;
        strides[axis] = span * factor;
        offset += factor < 0 ? -strides[axis] * (length - 1) : 0;
        span *= factor ? length * imaxabs(factor) : 1;
    }
    accel_tensor *storage = draw_storage(trial, dtype, span, limit);
    accel_tensor *input = accel_tensor_view(storage, shape.ndim, shape.lengths, strides, offset);
    require(input);
    trial->inputs[trial->input_count++] = input;
}

static void add_numbers(struct trial *trial, struct shape shape)
{
    add_input(trial, trial->dtype, shape, 0);
}

static void add_indices(struct trial *trial, struct shape shape, int64_t limit)
{
    add_input(trial, draw(trial, 2) ? ACCEL_INT32 : ACCEL_INT64, shape, limit);
}

/* A shape that broadcasts to `whole`. */
static struct shape draw_part(struct trial *trial, const struct shape *whole)
{
    struct shape part = {0};
    append(&part, whole, draw(trial, 2) ? 0 : (int)draw(trial, whole->ndim + 1), whole->ndim);
    for (int axis = 0; axis < part.ndim; axis++)
        if (draw(trial, 4) == 0)
            part.lengths[axis] = 1;
    return part;
}

/* Two shapes that together broadcast to exactly `whole`, which the result then is. */
static void draw_pair(struct trial *trial, struct shape whole, struct shape *pair)
{
    trial->result = whole;
    struct shape part = draw_part(trial, &trial->result), rest = trial->result;
    for (int axis = 0, added = rest.ndim - part.ndim; axis < part.ndim; axis++)
        if (part.lengths[axis] != 1 && draw(trial, 4) == 0)
            rest.lengths[added + axis] = 1;
    int64_t first = draw(trial, 2);
    pair[first] = part;
    pair[1 - first] = rest;
}

static struct shape draw_axis(struct trial *trial, bool may_be_empty)
{
    struct shape shape = draw_shape(trial, 1, 3);
    trial->axis = (int)draw(trial, shape.ndim);
    trial->given_axis = trial->axis - (draw(trial, 2) ? shape.ndim : 0);
    if (!may_be_empty && shape.lengths[trial->axis] == 0)
        shape.lengths[trial->axis] = 1;
    add_numbers(trial, shape);
    return shape;
}

#endif
