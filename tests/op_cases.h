/* One row for each op: how to draw random arguments, how to call it, and what to expect. */
#ifndef TESTS_OP_CASES_H
#define TESTS_OP_CASES_H

#include <inttypes.h>

#include "tests/op_references.h"

/* Drawing. */

static int64_t draw(struct trial *trial, int64_t limit)
{
    return (int64_t)random_below(&trial->random, (uint64_t)limit);
}

static double draw_value(struct trial *trial, bool wild)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0, 1};
    if (wild && draw(trial, 8) == 0)
        return specials[draw(trial, 5)];
    return (draw(trial, 2) ? 1 : -1) * (0.25 + (double)draw(trial, 1 << 20) / (1 << 19));
}

/* Now and then one axis is long enough for whole vectors, and some left over. */
static struct shape draw_shape(struct trial *trial, int lowest_rank, int highest_rank)
{
    struct shape shape = {.ndim = lowest_rank + (int)draw(trial, highest_rank - lowest_rank + 1)};
    for (int axis = 0; axis < shape.ndim; axis++)
        shape.lengths[axis] = draw(trial, 16) ? 1 + draw(trial, 4) : 0;
    if (shape.ndim > 0 && !trial->smooth && draw(trial, 3) == 0)
        shape.lengths[draw(trial, 2) ? shape.ndim - 1 : 0] = 16 + draw(trial, 70);
    return shape;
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
    accel_tensor *storage = accel_tensor_new(cpu, dtype, 1, &count);
    void *data = accel_tensor_mutable_data(storage);
    require(data);
    bool wild = !trial->smooth && draw(trial, 4) == 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t integer = limit ? draw(trial, limit) : draw(trial, 19) - 9;
        if (dtype == ACCEL_FLOAT32)
            ((float *)data)[i] = (float)draw_value(trial, wild);
        else if (dtype == ACCEL_FLOAT64)
            ((double *)data)[i] = draw_value(trial, wild);
        else if (dtype == ACCEL_INT32)
            ((int32_t *)data)[i] = (int32_t)integer;
        else
            ((int64_t *)data)[i] = integer;
    }
    return storage;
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
        int64_t factor = dense ? 1 : factors[draw(trial, 8)];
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

/* Two shapes that together broadcast to exactly trial->result. */
static void draw_pair(struct trial *trial, int highest_rank, struct shape *pair)
{
    trial->result = draw_shape(trial, 0, highest_rank);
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

static void draw_unary(struct trial *trial)
{
    trial->result = draw_shape(trial, 0, 4);
    add_numbers(trial, trial->result);
}

static void draw_cast(struct trial *trial)
{
    draw_unary(trial);
    trial->result_dtype = trial->smooth || draw(trial, 2) ? ACCEL_FLOAT64 : ACCEL_FLOAT32;
}

static void draw_binary(struct trial *trial)
{
    struct shape pair[2];
    draw_pair(trial, 4, pair);
    add_numbers(trial, pair[0]);
    add_numbers(trial, pair[1]);
}

static void draw_comparison(struct trial *trial)
{
    draw_binary(trial);
    trial->result_dtype = ACCEL_BOOL;
}

static void finish_reduction(struct trial *trial, const struct shape *shape)
{
    trial->keep_dims = draw(trial, 2);
    for (int axis = 0; axis < shape->ndim; axis++)
        if (!trial->reduced[axis] || trial->keep_dims)
            push(&trial->result, trial->reduced[axis] ? 1 : shape->lengths[axis]);
}

static void draw_reduction(struct trial *trial)
{
    struct shape shape = draw_shape(trial, 0, 4);
    add_numbers(trial, shape);
    draw_order(trial, shape.ndim, trial->axes);
    trial->axis_count = draw(trial, 4) ? (int)draw(trial, shape.ndim + 1) : ACCEL_ALL_AXES;
    for (int i = 0; i < (trial->axis_count < 0 ? shape.ndim : trial->axis_count); i++) {
        trial->reduced[trial->axes[i]] = true;
        trial->axes[i] -= draw(trial, 2) ? shape.ndim : 0;
    }
    finish_reduction(trial, &shape);
}

static void draw_argmax(struct trial *trial)
{
    struct shape shape = draw_axis(trial, false);
    trial->reduced[trial->axis] = true;
    trial->result_dtype = ACCEL_INT64;
    finish_reduction(trial, &shape);
}

static void draw_softmax(struct trial *trial)
{
    trial->result = draw_axis(trial, true);
}

static void draw_cross_entropy(struct trial *trial)
{
    struct shape logits = trial->result = draw_shape(trial, 0, 2);
    int64_t classes = 1 + draw(trial, trial->smooth ? 5 : 300);
    trial->axis = logits.ndim;
    push(&logits, classes);
    add_numbers(trial, logits);
    add_indices(trial, trial->result, classes);
}

static void draw_matmul(struct trial *trial)
{
    struct shape pair[2], sizes = draw_shape(trial, 3, 3);
    bool smooth = trial->smooth;
    trial->smooth = true; /* for a small batch */
    draw_pair(trial, 2, pair);
    trial->smooth = smooth;
    bool a_is_matrix = pair[0].ndim > 0 || draw(trial, 2);
    bool b_is_matrix = pair[1].ndim > 0 || draw(trial, 2);
    append(&pair[0], &sizes, !a_is_matrix, 2);
    append(&pair[1], &sizes, 1, 2 + b_is_matrix);
    append(&trial->result, &sizes, 0, a_is_matrix);
    append(&trial->result, &sizes, 2, 2 + b_is_matrix);
    add_numbers(trial, pair[0]);
    add_numbers(trial, pair[1]);
}

static void draw_transpose(struct trial *trial)
{
    struct shape shape = draw_shape(trial, 0, 4);
    add_numbers(trial, shape);
    draw_order(trial, shape.ndim, trial->axes);
    for (int axis = 0; axis < shape.ndim; axis++)
        push(&trial->result, shape.lengths[trial->axes[axis]]);
}

static void draw_reshape(struct trial *trial)
{
    draw_transpose(trial);
    struct shape *result = &trial->result;
    if (result->ndim > 1 && draw(trial, 2)) {
        result->ndim--;
        result->lengths[0] *= result->lengths[result->ndim];
    }
}

/* Bounds in range: the suite has a table for the others. */
static void draw_slice(struct trial *trial)
{
    trial->result = draw_axis(trial, false);
    int64_t *length = &trial->result.lengths[trial->axis];
    trial->start = draw(trial, *length);
    trial->stop = draw(trial, *length + 1);
    trial->step = (1 + draw(trial, 3)) * (trial->stop >= trial->start ? 1 : -1);
    *length = 0;
    for (int64_t i = trial->start; (trial->stop - i) * trial->step > 0; i += trial->step)
        ++*length;
}

static void draw_broadcast(struct trial *trial)
{
    trial->result = draw_shape(trial, 0, 4);
    add_numbers(trial, draw_part(trial, &trial->result));
}

static void draw_gather(struct trial *trial)
{
    struct shape shape = draw_axis(trial, false);
    bool smooth = trial->smooth;
    trial->smooth = true; /* for few indices */
    struct shape indices = draw_shape(trial, 0, 2);
    trial->smooth = smooth;
    add_indices(trial, indices, shape.lengths[trial->axis]);
    append(&trial->result, &shape, 0, trial->axis);
    append(&trial->result, &indices, 0, indices.ndim);
    append(&trial->result, &shape, trial->axis + 1, shape.ndim);
}

static void draw_scatter(struct trial *trial)
{
    draw_gather(trial);
    add_numbers(trial, trial->result);
    trial->result = shape_of(trial->inputs[0]);
}

/* Calling. */

#define CALL(op, ...)                                                                              \
    static accel_tensor *call_##op(const struct trial *trial)                                      \
    {                                                                                              \
        return accel_##op(trial->inputs[0], ##__VA_ARGS__);                                        \
    }

/* clang-format off */
CALL(add, trial->inputs[1])
CALL(sub, trial->inputs[1])
CALL(mul, trial->inputs[1])
CALL(div, trial->inputs[1])
CALL(equal, trial->inputs[1])
CALL(neg)
CALL(exp)
CALL(relu)
CALL(cast, trial->result_dtype)
CALL(sum, trial->axis_count, trial->axes, trial->keep_dims)
CALL(mean, trial->axis_count, trial->axes, trial->keep_dims)
CALL(argmax, 1, &trial->given_axis, trial->keep_dims)
CALL(softmax, trial->given_axis)
CALL(log_softmax, trial->given_axis)
CALL(cross_entropy, trial->inputs[1])
CALL(matmul, trial->inputs[1])
CALL(identity)
CALL(reshape, trial->result.ndim, trial->result.lengths)
CALL(transpose, trial->result.ndim, trial->axes)
CALL(slice, trial->given_axis, trial->start, trial->stop, trial->step)
CALL(broadcast, trial->result.ndim, trial->result.lengths)
CALL(gather, trial->inputs[1], trial->given_axis)
CALL(scatter_add, trial->inputs[1], trial->inputs[2], trial->given_axis)
/* clang-format on */

enum { TAKES_INTEGERS = 1, DIFFERENTIABLE = 2 };

static const struct op_case {
    const char *name;
    accel_tensor *(*call)(const struct trial *trial);
    void (*draw)(struct trial *trial);
    double (*expect)(const struct trial *trial, const struct shape *index);
    unsigned traits;
} op_cases[] = {
    {"add", call_add, draw_binary, expect_add, TAKES_INTEGERS | DIFFERENTIABLE},
    {"sub", call_sub, draw_binary, expect_sub, TAKES_INTEGERS | DIFFERENTIABLE},
    {"mul", call_mul, draw_binary, expect_mul, TAKES_INTEGERS | DIFFERENTIABLE},
    {"div", call_div, draw_binary, expect_div, DIFFERENTIABLE},
    {"neg", call_neg, draw_unary, expect_neg, TAKES_INTEGERS | DIFFERENTIABLE},
    {"exp", call_exp, draw_unary, expect_exp, DIFFERENTIABLE},
    {"relu", call_relu, draw_unary, expect_relu, TAKES_INTEGERS | DIFFERENTIABLE},
    {"cast", call_cast, draw_cast, expect_same, TAKES_INTEGERS | DIFFERENTIABLE},
    {"sum", call_sum, draw_reduction, expect_sum, TAKES_INTEGERS | DIFFERENTIABLE},
    {"mean", call_mean, draw_reduction, expect_mean, DIFFERENTIABLE},
    {"softmax", call_softmax, draw_softmax, expect_softmax, DIFFERENTIABLE},
    {"log_softmax", call_log_softmax, draw_softmax, expect_log_softmax, DIFFERENTIABLE},
    {"cross_entropy", call_cross_entropy, draw_cross_entropy, expect_cross_entropy, DIFFERENTIABLE},
    {"matmul", call_matmul, draw_matmul, expect_matmul, DIFFERENTIABLE},
    {"identity", call_identity, draw_unary, expect_same, TAKES_INTEGERS | DIFFERENTIABLE},
    {"reshape", call_reshape, draw_reshape, expect_reshape, TAKES_INTEGERS | DIFFERENTIABLE},
    {"transpose", call_transpose, draw_transpose, expect_transpose,
     TAKES_INTEGERS | DIFFERENTIABLE},
    {"slice", call_slice, draw_slice, expect_slice, TAKES_INTEGERS | DIFFERENTIABLE},
    {"broadcast", call_broadcast, draw_broadcast, expect_same, TAKES_INTEGERS | DIFFERENTIABLE},
    {"gather", call_gather, draw_gather, expect_gather, TAKES_INTEGERS | DIFFERENTIABLE},
    {"scatter_add", call_scatter_add, draw_scatter, expect_scatter,
     TAKES_INTEGERS | DIFFERENTIABLE},
    {"equal", call_equal, draw_comparison, expect_equal, TAKES_INTEGERS},
    {"argmax", call_argmax, draw_argmax, expect_argmax, TAKES_INTEGERS},
};

enum { OP_CASES = sizeof op_cases / sizeof *op_cases };

static struct trial draw_trial(const struct op_case *op, accel_dtype dtype, bool smooth, int seed)
{
    struct trial trial = {.random = seed, .dtype = dtype, .smooth = smooth, .result_dtype = dtype};
    op->draw(&trial);
    return trial;
}

#endif
