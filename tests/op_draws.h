/* Draws the arguments of each kind of op, and works out the result's dtype and shape. */
#ifndef TESTS_OP_DRAWS_H
#define TESTS_OP_DRAWS_H

#include "tests/op_trials.h"

static void draw_unary(struct trial *trial)
{
    trial->result = draw_shape(trial, 0, 4);
    add_numbers(trial, trial->result);
}

static void draw_cast(struct trial *trial)
{
    draw_unary(trial);
    trial->result_dtype =
        trial->smooth ? ACCEL_FLOAT64 : number_dtype((int)draw(trial, REAL_DTYPES));
}

static void draw_binary(struct trial *trial)
{
    struct shape pair[2];
    draw_pair(trial, draw_shape(trial, 0, 4), pair);
    add_numbers(trial, pair[0]);
    add_numbers(trial, pair[1]);
}

static void draw_comparison(struct trial *trial)
{
    draw_binary(trial);
    trial->result_dtype = ACCEL_BOOL;
}

static void draw_where(struct trial *trial)
{
    struct shape pair[2];
    draw_pair(trial, draw_shape(trial, 0, 4), pair);
    const struct shape shapes[] = {pair[0], pair[1], draw_part(trial, &trial->result)};
    const int64_t first = draw(trial, 3);
    add_input(trial, ACCEL_BOOL, shapes[first], 2);
    add_numbers(trial, shapes[(first + 1) % 3]);
    add_numbers(trial, shapes[(first + 2) % 3]);
}

static void draw_axes(struct trial *trial, bool may_be_empty)
{
    struct shape shape = draw_shape(trial, 0, 4);
    draw_order(trial, shape.ndim, trial->axes);
    trial->axis_count = draw(trial, 4) ? (int)draw(trial, shape.ndim + 1) : ACCEL_ALL_AXES;
    for (int i = 0; i < (trial->axis_count < 0 ? shape.ndim : trial->axis_count); i++) {
        trial->reduced[trial->axes[i]] = true;
        shape.lengths[trial->axes[i]] += !may_be_empty && shape.lengths[trial->axes[i]] == 0;
        trial->axes[i] -= draw(trial, 2) ? shape.ndim : 0;
    }
    add_numbers(trial, shape);
    trial->keep_dims = draw(trial, 2);
    for (int axis = 0; axis < shape.ndim; axis++)
        if (!trial->reduced[axis] || trial->keep_dims)
            push(&trial->result, trial->reduced[axis] ? 1 : shape.lengths[axis]);
}

static void draw_reduction(struct trial *trial)
{
    draw_axes(trial, true);
}

/* Where extremes tie there is no slope. */
static void draw_extreme(struct trial *trial)
{
    trial->distinct = trial->smooth;
    draw_axes(trial, false);
}

static void draw_position(struct trial *trial)
{
    draw_axes(trial, false);
    trial->result_dtype = ACCEL_INT64;
}

static void draw_softmax(struct trial *trial)
{
    trial->result = draw_axis(trial, true);
}

static void draw_cross_entropy(struct trial *trial)
{
    struct shape logits = draw_shape(trial, 1, 3);
    trial->axis = logits.ndim - 1;
    logits.lengths[trial->axis] += logits.lengths[trial->axis] == 0;
    append(&trial->result, &logits, 0, trial->axis);
    add_numbers(trial, logits);
    add_indices(trial, trial->result, logits.lengths[trial->axis]);
}

/* Half the time, adds a vector as long as the result's last axis. Gives its number, or else 0. */
static int maybe_add_vector(struct trial *trial)
{
    if (draw(trial, 2))
        return 0;
    add_numbers(trial, (struct shape){1, {trial->result.lengths[trial->result.ndim - 1]}});
    return trial->input_count - 1;
}

static void draw_rms_norm(struct trial *trial)
{
    trial->result = draw_shape(trial, 1, 3);
    trial->axis = trial->result.ndim - 1;
    /* With little epsilon, a lane of nearly equal values is too steep for finite differences. */
    trial->epsilon = trial->smooth || draw(trial, 2) ? 0.25 : 1e-5;
    add_numbers(trial, trial->result);
    trial->weight = maybe_add_vector(trial);
}

static void draw_layer_norm(struct trial *trial)
{
    draw_rms_norm(trial);
    trial->bias = maybe_add_vector(trial);
}

static void draw_matmul(struct trial *trial)
{
    struct shape pair[2], sizes = {0};
    while (sizes.ndim < 3)
        push(&sizes, draw_length(trial));
    draw_pair(trial, draw_sized(trial, SMALL, 0, 2), pair);
    bool a_is_matrix = pair[0].ndim > 0 || draw(trial, 2);
    bool b_is_matrix = pair[1].ndim > 0 || draw(trial, 2);
    append(&pair[0], &sizes, !a_is_matrix, 2);
    append(&pair[1], &sizes, 1, 2 + b_is_matrix);
    append(&trial->result, &sizes, 0, a_is_matrix);
    append(&trial->result, &sizes, 2, 2 + b_is_matrix);
    add_numbers(trial, pair[0]);
    add_numbers(trial, pair[1]);
}

static void draw_linear(struct trial *trial)
{
    struct shape x = draw_sized(trial, SMALL, 0, 1), weight = {0};
    if (x.ndim > 0 || draw(trial, 2))
        push(&x, draw_length(trial));
    while (weight.ndim < 2)
        push(&weight, draw_length(trial));
    trial->axis = x.ndim;
    trial->result = x;
    push(&trial->result, weight.lengths[0]);
    push(&x, weight.lengths[1]);
    add_numbers(trial, x);
    add_numbers(trial, weight);
    trial->bias = maybe_add_vector(trial);
}

static void add_matrices(struct trial *trial, struct shape batch, int64_t rows, int64_t columns)
{
    push(&batch, rows);
    push(&batch, columns);
    add_numbers(trial, batch);
}

static void draw_attention(struct trial *trial)
{
    struct shape pair[2];
    draw_pair(trial, draw_sized(trial, SMALL, 0, trial->size == SMALL ? 2 : 1), pair);
    const struct shape batches[] = {pair[0], pair[1], draw_part(trial, &trial->result)};
    const int64_t first = draw(trial, 3), queries = draw_length(trial);
    const int64_t keys = queries + (draw(trial, 2) ? draw_length(trial) : 0);
    const int64_t depth = draw_length(trial), value_depth = draw_length(trial);
    add_matrices(trial, batches[first], queries, depth);
    add_matrices(trial, batches[(first + 1) % 3], keys, depth);
    add_matrices(trial, batches[(first + 2) % 3], keys, value_depth);
    push(&trial->result, queries);
    push(&trial->result, value_depth);
}

static void draw_transpose(struct trial *trial)
{
    struct shape shape = draw_shape(trial, 0, 4);
    add_numbers(trial, shape);
    draw_order(trial, shape.ndim, trial->axes);
    for (int axis = 0; axis < shape.ndim; axis++)
        push(&trial->result, shape.lengths[trial->axes[axis]]);
}

/* Reorders the lengths, and may then join two or split one. */
static void draw_reshape(struct trial *trial)
{
    draw_transpose(trial);
    struct shape *result = &trial->result;
    if (draw(trial, 2))
        *result = shape_of(trial->inputs[0]);
    if (result->ndim > 1 && draw(trial, 2)) {
        result->ndim--;
        result->lengths[draw(trial, result->ndim)] *= result->lengths[result->ndim];
    } else if (result->ndim > 0 && result->lengths[result->ndim - 1] % 2 == 0) {
        result->lengths[result->ndim - 1] /= 2;
        push(result, 2);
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

static void draw_concat(struct trial *trial)
{
    struct shape shape = trial->result = draw_axis(trial, true);
    for (int64_t more = draw(trial, MAX_INPUTS); more > 0; more--) {
        shape.lengths[trial->axis] = draw(trial, 4);
        trial->result.lengths[trial->axis] += shape.lengths[trial->axis];
        add_numbers(trial, shape);
    }
}

static void draw_gather(struct trial *trial)
{
    struct shape shape = draw_axis(trial, false), indices = draw_sized(trial, SMALL, 0, 2);
    if (trial->size == LARGE)
        indices = (struct shape){1, {shape.lengths[trial->axis] + 1}};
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

#endif
