/* What each element of an op's result must be: by the definition, and in float64. */
#ifndef TESTS_OP_REFERENCES_H
#define TESTS_OP_REFERENCES_H

#include "tests/op_trials.h"

/* Counts the elements read, by which a test limits its work on large results. */
static int64_t reads;

static double input_at(const struct trial *trial, int input, const struct shape *index)
{
    reads++;
    return at(trial->inputs[input], index);
}

#define UNARY(name, expression)                                                                    \
    static double expect_##name(const struct trial *trial, const struct shape *index)              \
    {                                                                                              \
        const double x = input_at(trial, 0, index);                                                \
        return (expression);                                                                       \
    }

#define BINARY(name, expression)                                                                   \
    static double expect_##name(const struct trial *trial, const struct shape *index)              \
    {                                                                                              \
        const double a = input_at(trial, 0, index), b = input_at(trial, 1, index);                 \
        return (expression);                                                                       \
    }

static double power(const struct trial *trial, double a, double b)
{
    if (is_real_dtype(trial->dtype))
        return pow(a, b);
    return a == 0 && b < 0 ? 0 : trunc(pow(a, b));
}

/* clang-format off */
UNARY(same, x)
UNARY(neg, -x)
UNARY(abs, fabs(x))
UNARY(exp, exp(x))
UNARY(log, log(x))
UNARY(sqrt, sqrt(x))
UNARY(relu, x < 0 ? 0 : x)
UNARY(tanh, tanh(x))
UNARY(sigmoid, 1 / (1 + exp(-x)))
UNARY(silu, x / (1 + exp(-x)))
UNARY(gelu, x * (1 + erf(x / sqrt(2))) / 2)
UNARY(gelu_tanh, x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2)
BINARY(add, a + b)
BINARY(sub, a - b)
BINARY(mul, a * b)
BINARY(div, a / b)
BINARY(pow, power(trial, a, b))
BINARY(minimum, isnan(a) || isnan(b) ? NAN : fmin(a, b))
BINARY(maximum, isnan(a) || isnan(b) ? NAN : fmax(a, b))
BINARY(equal, a == b)
BINARY(not_equal, a != b)
BINARY(less, a < b)
BINARY(less_equal, a <= b)
BINARY(greater, a > b)
BINARY(greater_equal, a >= b)
/* clang-format on */

static double expect_where(const struct trial *trial, const struct shape *index)
{
    return input_at(trial, input_at(trial, 0, index) != 0 ? 1 : 2, index);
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

static int64_t term_count(const struct trial *trial)
{
    struct shape part = reduced_part(trial);
    return count_of(&part);
}

/* The n-th of the elements that a reduction takes to this index. */
static double term_at(const struct trial *trial, const struct shape *index, int64_t n)
{
    struct shape first = unreduce(trial, index), part = reduced_part(trial);
    struct shape term = index_of(&part, n);
    for (int axis = 0; axis < term.ndim; axis++)
        term.lengths[axis] += first.lengths[axis];
    return input_at(trial, 0, &term);
}

static double expect_sum(const struct trial *trial, const struct shape *index)
{
    double sum = 0;
    for (int64_t n = term_count(trial); n-- > 0;)
        sum += term_at(trial, index, n);
    return sum;
}

static double expect_mean(const struct trial *trial, const struct shape *index)
{
    return expect_sum(trial, index) / (double)term_count(trial);
}

/* The first NaN, or else the first term that is largest when multiplied by the sign. */
static int64_t find_extreme(const struct trial *trial, const struct shape *index, double sign)
{
    int64_t position = 0;
    double best = -INFINITY;
    for (int64_t n = 0, count = term_count(trial); n < count && !isnan(best); n++) {
        const double term = sign * term_at(trial, index, n);
        if (isnan(term) || term > best) {
            best = term;
            position = n;
        }
    }
    return position;
}

static double expect_argmax(const struct trial *trial, const struct shape *index)
{
    return (double)find_extreme(trial, index, 1);
}

static double expect_argmin(const struct trial *trial, const struct shape *index)
{
    return (double)find_extreme(trial, index, -1);
}

static double expect_max(const struct trial *trial, const struct shape *index)
{
    return term_at(trial, index, find_extreme(trial, index, 1));
}

static double expect_min(const struct trial *trial, const struct shape *index)
{
    return term_at(trial, index, find_extreme(trial, index, -1));
}

static int64_t lane_length(const struct trial *trial)
{
    return accel_tensor_shape(trial->inputs[0])[trial->axis];
}

/* The first input's element at the index, but at position i along the trial's axis. */
static double in_lane(const struct trial *trial, struct shape index, int64_t i)
{
    index.lengths[trial->axis] = i;
    return input_at(trial, 0, &index);
}

/* An infinite total has no shares, so there every result is NaN. */
static double expect_log_softmax(const struct trial *trial, const struct shape *index)
{
    double total = 0;
    for (int64_t i = 0; i < lane_length(trial); i++)
        total += exp(in_lane(trial, *index, i));
    return isinf(total) ? NAN : input_at(trial, 0, index) - log(total);
}

static double expect_softmax(const struct trial *trial, const struct shape *index)
{
    return exp(expect_log_softmax(trial, index));
}

static double expect_cross_entropy(const struct trial *trial, const struct shape *index)
{
    struct shape labelled = *index;
    push(&labelled, (int64_t)input_at(trial, 1, index));
    return -expect_log_softmax(trial, &labelled);
}

/* Times the weight and plus the bias, for an x from which that centre is taken. */
static double normalise(const struct trial *trial, const struct shape *index, double centre)
{
    double squares = 0;
    for (int64_t i = 0; i < lane_length(trial); i++)
        squares += pow(in_lane(trial, *index, i) - centre, 2);
    double y = (input_at(trial, 0, index) - centre) /
               sqrt(squares / (double)lane_length(trial) + trial->epsilon);
    y *= trial->weight ? input_at(trial, trial->weight, index) : 1;
    return y + (trial->bias ? input_at(trial, trial->bias, index) : 0);
}

static double expect_layer_norm(const struct trial *trial, const struct shape *index)
{
    double sum = 0;
    for (int64_t i = 0; i < lane_length(trial); i++)
        sum += in_lane(trial, *index, i);
    return normalise(trial, index, sum / (double)lane_length(trial));
}

static double expect_rms_norm(const struct trial *trial, const struct shape *index)
{
    return normalise(trial, index, 0);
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
        sum += input_at(trial, 0, &in_a) * input_at(trial, 1, &in_b);
    }
    return sum;
}

static double expect_linear(const struct trial *trial, const struct shape *index)
{
    double sum = trial->bias ? input_at(trial, trial->bias, index) : 0;
    for (int64_t k = 0; k < lane_length(trial); k++)
        sum += in_lane(trial, *index, k) *
               input_at(trial, 1, &(struct shape){2, {index->lengths[trial->axis], k}});
    return sum;
}

/* An element of the input's matrix in the batch that the index is of. */
static double in_matrix(const struct trial *trial, int input, struct shape index, int64_t row,
                        int64_t column)
{
    index.lengths[index.ndim - 2] = row;
    index.lengths[index.ndim - 1] = column;
    return input_at(trial, input, &index);
}

static double expect_causal_attention(const struct trial *trial, const struct shape *index)
{
    const struct shape q = shape_of(trial->inputs[0]), k = shape_of(trial->inputs[1]);
    const int64_t query = index->lengths[index->ndim - 2], depth = q.lengths[q.ndim - 1];
    const int64_t position = k.lengths[k.ndim - 2] - q.lengths[q.ndim - 2] + query;
    double total = 0, sum = 0;
    for (int64_t key = 0; key <= position; key++) {
        double score = 0;
        for (int64_t i = 0; i < depth; i++)
            score += in_matrix(trial, 0, *index, query, i) * in_matrix(trial, 1, *index, key, i) /
                     sqrt((double)depth);
        total += exp(score);
        sum += exp(score) * in_matrix(trial, 2, *index, key, index->lengths[index->ndim - 1]);
    }
    return sum / total;
}

static double expect_reshape(const struct trial *trial, const struct shape *index)
{
    int64_t flat = 0;
    for (int axis = 0; axis < index->ndim; axis++)
        flat = flat * trial->result.lengths[axis] + index->lengths[axis];
    const struct shape shape = shape_of(trial->inputs[0]), source = index_of(&shape, flat);
    return input_at(trial, 0, &source);
}

static double expect_transpose(const struct trial *trial, const struct shape *index)
{
    struct shape source = *index;
    for (int axis = 0; axis < index->ndim; axis++)
        source.lengths[trial->axes[axis]] = index->lengths[axis];
    return input_at(trial, 0, &source);
}

static double expect_slice(const struct trial *trial, const struct shape *index)
{
    return in_lane(trial, *index, trial->start + index->lengths[trial->axis] * trial->step);
}

static double expect_concat(const struct trial *trial, const struct shape *index)
{
    struct shape source = *index;
    int input = 0;
    while (source.lengths[trial->axis] >= accel_tensor_shape(trial->inputs[input])[trial->axis])
        source.lengths[trial->axis] -= accel_tensor_shape(trial->inputs[input++])[trial->axis];
    return input_at(trial, input, &source);
}

static double expect_gather(const struct trial *trial, const struct shape *index)
{
    int after = trial->axis + accel_tensor_ndim(trial->inputs[1]);
    struct shape pick = {0}, source = {0};
    append(&pick, index, trial->axis, after);
    append(&source, index, 0, trial->axis);
    push(&source, (int64_t)input_at(trial, 1, &pick));
    append(&source, index, after, index->ndim);
    return input_at(trial, 0, &source);
}

static double expect_scatter_add(const struct trial *trial, const struct shape *index)
{
    struct shape picks = shape_of(trial->inputs[1]);
    double sum = input_at(trial, 0, index);
    for (int64_t i = 0; i < count_of(&picks); i++) {
        struct shape pick = index_of(&picks, i), update = {0};
        append(&update, index, 0, trial->axis);
        append(&update, &pick, 0, pick.ndim);
        append(&update, index, trial->axis + 1, index->ndim);
        if ((int64_t)input_at(trial, 1, &pick) == index->lengths[trial->axis])
            sum += input_at(trial, 2, &update);
    }
    return sum;
}

#endif
