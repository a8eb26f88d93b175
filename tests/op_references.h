/* What each element of an op's result must be: by the definition, and in float64. */
#ifndef TESTS_OP_REFERENCES_H
#define TESTS_OP_REFERENCES_H

#include "tests/values.h"

enum { MAX_INPUTS = 3 };

/* One call's arguments, and the dtype and shape that its result must have. */
struct trial {
    uint64_t random;
    accel_dtype dtype;
    bool smooth; /* small shapes, and values that are finite and away from zero */

    int input_count;
    accel_tensor *inputs[MAX_INPUTS];
    int axis, given_axis; /* the second may count from the end */
    int axis_count, axes[ACCEL_MAX_RANK];
    bool keep_dims, reduced[ACCEL_MAX_RANK];
    int64_t start, stop, step;

    accel_dtype result_dtype;
    struct shape result;
};

static void append(struct shape *shape, const struct shape *from, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        shape->lengths[shape->ndim++] = from->lengths[axis];
}

static void push(struct shape *shape, int64_t length)
{
    shape->lengths[shape->ndim++] = length;
}

static double expect_same(const struct trial *trial, const struct shape *index)
{
    return at(trial->inputs[0], index);
}

static double expect_add(const struct trial *trial, const struct shape *index)
{
    return at(trial->inputs[0], index) + at(trial->inputs[1], index);
}

static double expect_sub(const struct trial *trial, const struct shape *index)
{
    return at(trial->inputs[0], index) - at(trial->inputs[1], index);
}

static double expect_mul(const struct trial *trial, const struct shape *index)
{
    return at(trial->inputs[0], index) * at(trial->inputs[1], index);
}

static double expect_div(const struct trial *trial, const struct shape *index)
{
    return at(trial->inputs[0], index) / at(trial->inputs[1], index);
}

static double expect_equal(const struct trial *trial, const struct shape *index)
{
    return at(trial->inputs[0], index) == at(trial->inputs[1], index);
}

static double expect_neg(const struct trial *trial, const struct shape *index)
{
    return -at(trial->inputs[0], index);
}

static double expect_exp(const struct trial *trial, const struct shape *index)
{
    return exp(at(trial->inputs[0], index));
}

static double expect_relu(const struct trial *trial, const struct shape *index)
{
    return at(trial->inputs[0], index) < 0 ? 0 : at(trial->inputs[0], index);
}

/* The first of the input's elements that a reduction takes to this index. */
static struct shape unreduce(const struct trial *trial, const struct shape *index)
{
    struct shape first = {.ndim = accel_tensor_ndim(trial->inputs[0])};
    for (int axis = 0, taken = 0; axis < first.ndim; axis++)
        if (!trial->reduced[axis] || trial->keep_dims)
            first.lengths[axis] = index->lengths[taken++];
    return first;
}

static struct shape reduced_part(const struct trial *trial)
{
    struct shape part = shape_of(trial->inputs[0]);
    for (int axis = 0; axis < part.ndim; axis++)
        if (!trial->reduced[axis])
            part.lengths[axis] = 1;
    return part;
}

static double expect_sum(const struct trial *trial, const struct shape *index)
{
    struct shape first = unreduce(trial, index), part = reduced_part(trial);
    double sum = 0;
    for (int64_t i = 0; i < count_of(&part); i++) {
        struct shape term = index_of(&part, i);
        for (int axis = 0; axis < term.ndim; axis++)
            term.lengths[axis] += first.lengths[axis];
        sum += at(trial->inputs[0], &term);
    }
    return sum;
}

static double expect_mean(const struct trial *trial, const struct shape *index)
{
    struct shape part = reduced_part(trial);
    return expect_sum(trial, index) / (double)count_of(&part);
}

static int64_t lane_length(const struct trial *trial)
{
    return accel_tensor_shape(trial->inputs[0])[trial->axis];
}

/* The first input's element at the index, but at position i along the trial's axis. */
static double in_lane(const struct trial *trial, struct shape index, int64_t i)
{
    index.lengths[trial->axis] = i;
    return at(trial->inputs[0], &index);
}

static double expect_argmax(const struct trial *trial, const struct shape *index)
{
    struct shape first = unreduce(trial, index);
    int64_t best = 0;
    for (int64_t i = 1; i < lane_length(trial) && !isnan(in_lane(trial, first, best)); i++)
        if (!(in_lane(trial, first, i) <= in_lane(trial, first, best)))
            best = i;
    return (double)best;
}

/* An infinite total has no shares, so there every result is NaN. */
static double expect_log_softmax(const struct trial *trial, const struct shape *index)
{
    double total = 0;
    for (int64_t i = 0; i < lane_length(trial); i++)
        total += exp(in_lane(trial, *index, i));
    return isinf(total) ? NAN : at(trial->inputs[0], index) - log(total);
}

static double expect_softmax(const struct trial *trial, const struct shape *index)
{
    return exp(expect_log_softmax(trial, index));
}

static double expect_cross_entropy(const struct trial *trial, const struct shape *index)
{
    struct shape labelled = *index;
    push(&labelled, (int64_t)at(trial->inputs[1], index));
    return -expect_log_softmax(trial, &labelled);
}

static double expect_matmul(const struct trial *trial, const struct shape *index)
{
    const accel_tensor *a = trial->inputs[0], *b = trial->inputs[1];
    int has_row = accel_tensor_ndim(a) > 1, has_column = accel_tensor_ndim(b) > 1;
    struct shape in_a = {0}, in_b = {0};
    append(&in_a, index, 0, index->ndim - has_column);
    append(&in_b, index, 0, index->ndim - has_column - has_row);
    int64_t *a_k = &in_a.lengths[in_a.ndim++], *b_k = &in_b.lengths[in_b.ndim++];
    append(&in_b, index, index->ndim - has_column, index->ndim);
    double sum = 0;
    for (int64_t k = 0; k < accel_tensor_shape(a)[accel_tensor_ndim(a) - 1]; k++) {
        *a_k = *b_k = k;
        sum += at(a, &in_a) * at(b, &in_b);
    }
    return sum;
}

static double expect_reshape(const struct trial *trial, const struct shape *index)
{
    int64_t flat = 0;
    for (int axis = 0; axis < index->ndim; axis++)
        flat = flat * trial->result.lengths[axis] + index->lengths[axis];
    return flat_at(trial->inputs[0], flat);
}

static double expect_transpose(const struct trial *trial, const struct shape *index)
{
    struct shape source = *index;
    for (int axis = 0; axis < index->ndim; axis++)
        source.lengths[trial->axes[axis]] = index->lengths[axis];
    return at(trial->inputs[0], &source);
}

static double expect_slice(const struct trial *trial, const struct shape *index)
{
    return in_lane(trial, *index, trial->start + index->lengths[trial->axis] * trial->step);
}

static double expect_gather(const struct trial *trial, const struct shape *index)
{
    int after = trial->axis + accel_tensor_ndim(trial->inputs[1]);
    struct shape pick = {0}, source = {0};
    append(&pick, index, trial->axis, after);
    append(&source, index, 0, trial->axis);
    push(&source, (int64_t)at(trial->inputs[1], &pick));
    append(&source, index, after, index->ndim);
    return at(trial->inputs[0], &source);
}

static double expect_scatter(const struct trial *trial, const struct shape *index)
{
    struct shape picks = shape_of(trial->inputs[1]);
    double sum = at(trial->inputs[0], index);
    for (int64_t i = 0; i < count_of(&picks); i++) {
        struct shape pick = index_of(&picks, i), update = {0};
        append(&update, index, 0, trial->axis);
        append(&update, &pick, 0, pick.ndim);
        append(&update, index, trial->axis + 1, index->ndim);
        if ((int64_t)at(trial->inputs[1], &pick) == index->lengths[trial->axis])
            sum += at(trial->inputs[2], &update);
    }
    return sum;
}

#endif
