/* One row for each op: how to call it, how to draw its arguments, and what to expect. */
#ifndef TESTS_OP_CASES_H
#define TESTS_OP_CASES_H

#include "tests/op_draws.h"
#include "tests/op_references.h"

static accel_tensor *optional(const struct trial *trial, int input)
{
    return input ? trial->inputs[input] : NULL;
}

static accel_tensor *call_concat(const struct trial *trial)
{
    return accel_concat((size_t)trial->input_count, trial->inputs, trial->given_axis);
}

#define CALL(op, ...)                                                                              \
    static accel_tensor *call_##op(const struct trial *trial)                                      \
    {                                                                                              \
        return accel_##op(trial->inputs[0], ##__VA_ARGS__);                                        \
    }

/* clang-format off */
CALL(add, trial->inputs[1])
CALL(sub, trial->inputs[1])
CALL(mul, trial->inputs[1])
CALL(minimum, trial->inputs[1])
CALL(maximum, trial->inputs[1])
CALL(div, trial->inputs[1])
CALL(pow, trial->inputs[1])
CALL(neg)
CALL(abs)
CALL(relu)
CALL(exp)
CALL(tanh)
CALL(sigmoid)
CALL(silu)
CALL(gelu)
CALL(gelu_tanh)
CALL(log)
CALL(sqrt)
CALL(equal, trial->inputs[1])
CALL(not_equal, trial->inputs[1])
CALL(less, trial->inputs[1])
CALL(less_equal, trial->inputs[1])
CALL(greater, trial->inputs[1])
CALL(greater_equal, trial->inputs[1])
CALL(where, trial->inputs[1], trial->inputs[2])
CALL(cast, trial->result_dtype)
CALL(sum, trial->axis_count, trial->axes, trial->keep_dims)
CALL(mean, trial->axis_count, trial->axes, trial->keep_dims)
CALL(max, trial->axis_count, trial->axes, trial->keep_dims)
CALL(min, trial->axis_count, trial->axes, trial->keep_dims)
CALL(argmax, trial->axis_count, trial->axes, trial->keep_dims)
CALL(argmin, trial->axis_count, trial->axes, trial->keep_dims)
CALL(softmax, trial->given_axis)
CALL(log_softmax, trial->given_axis)
CALL(cross_entropy, trial->inputs[1])
CALL(layer_norm, optional(trial, trial->weight), optional(trial, trial->bias), trial->epsilon)
CALL(rms_norm, optional(trial, trial->weight), trial->epsilon)
CALL(matmul, trial->inputs[1])
CALL(linear, trial->inputs[1], optional(trial, trial->bias))
CALL(causal_attention, trial->inputs[1], trial->inputs[2])
CALL(identity)
CALL(stop_gradient)
CALL(reshape, trial->result.ndim, trial->result.lengths)
CALL(transpose, trial->result.ndim, trial->axes)
CALL(slice, trial->given_axis, trial->start, trial->stop, trial->step)
CALL(broadcast, trial->result.ndim, trial->result.lengths)
CALL(gather, trial->inputs[1], trial->given_axis)
CALL(scatter_add, trial->inputs[1], trial->inputs[2], trial->given_axis)
/* clang-format on */

enum {
    INTEGRAL = 1, /* it takes them as well as reals */
    SLOPED = 2,   /* it has a gradient */
    POSITIVE = 4, /* and is smooth only for positive inputs */
    CANCELS = 8   /* rounding errors may be large beside the result */
};

#define OP(name) #name, call_##name

static const struct op_case {
    const char *name;
    accel_tensor *(*call)(const struct trial *trial);
    void (*draw)(struct trial *trial);
    double (*expect)(const struct trial *trial, const struct shape *index);
    unsigned traits;
} op_cases[] = {
    {OP(add), draw_binary, expect_add, INTEGRAL | SLOPED},
    {OP(sub), draw_binary, expect_sub, INTEGRAL | SLOPED},
    {OP(mul), draw_binary, expect_mul, INTEGRAL | SLOPED},
    {OP(minimum), draw_binary, expect_minimum, INTEGRAL | SLOPED},
    {OP(maximum), draw_binary, expect_maximum, INTEGRAL | SLOPED},
    {OP(div), draw_binary, expect_div, SLOPED},
    {OP(pow), draw_binary, expect_pow, INTEGRAL | SLOPED | POSITIVE},
    {OP(neg), draw_unary, expect_neg, INTEGRAL | SLOPED},
    {OP(abs), draw_unary, expect_abs, INTEGRAL | SLOPED},
    {OP(relu), draw_unary, expect_relu, INTEGRAL | SLOPED},
    {OP(exp), draw_unary, expect_exp, SLOPED},
    {OP(tanh), draw_unary, expect_tanh, SLOPED},
    {OP(sigmoid), draw_unary, expect_sigmoid, SLOPED},
    {OP(silu), draw_unary, expect_silu, SLOPED},
    {OP(gelu), draw_unary, expect_gelu, SLOPED},
    {OP(gelu_tanh), draw_unary, expect_gelu_tanh, SLOPED},
    {OP(log), draw_unary, expect_log, SLOPED | POSITIVE},
    {OP(sqrt), draw_unary, expect_sqrt, SLOPED | POSITIVE},
    {OP(equal), draw_comparison, expect_equal, INTEGRAL},
    {OP(not_equal), draw_comparison, expect_not_equal, INTEGRAL},
    {OP(less), draw_comparison, expect_less, INTEGRAL},
    {OP(less_equal), draw_comparison, expect_less_equal, INTEGRAL},
    {OP(greater), draw_comparison, expect_greater, INTEGRAL},
    {OP(greater_equal), draw_comparison, expect_greater_equal, INTEGRAL},
    {OP(where), draw_where, expect_where, INTEGRAL | SLOPED},
    {OP(cast), draw_cast, expect_same, INTEGRAL | SLOPED},
    {OP(sum), draw_reduction, expect_sum, INTEGRAL | SLOPED},
    {OP(mean), draw_reduction, expect_mean, SLOPED},
    {OP(max), draw_extreme, expect_max, INTEGRAL | SLOPED},
    {OP(min), draw_extreme, expect_min, INTEGRAL | SLOPED},
    {OP(argmax), draw_position, expect_argmax, INTEGRAL},
    {OP(argmin), draw_position, expect_argmin, INTEGRAL},
    {OP(softmax), draw_softmax, expect_softmax, SLOPED},
    {OP(log_softmax), draw_softmax, expect_log_softmax, SLOPED},
    {OP(cross_entropy), draw_cross_entropy, expect_cross_entropy, SLOPED},
    {OP(layer_norm), draw_layer_norm, expect_layer_norm, SLOPED | CANCELS},
    {OP(rms_norm), draw_rms_norm, expect_rms_norm, SLOPED},
    {OP(matmul), draw_matmul, expect_matmul, SLOPED | CANCELS},
    {OP(linear), draw_linear, expect_linear, SLOPED | CANCELS},
    {OP(causal_attention), draw_attention, expect_causal_attention, SLOPED | CANCELS},
    {OP(identity), draw_unary, expect_same, INTEGRAL | SLOPED},
    {OP(stop_gradient), draw_unary, expect_same, INTEGRAL},
    {OP(reshape), draw_reshape, expect_reshape, INTEGRAL | SLOPED},
    {OP(transpose), draw_transpose, expect_transpose, INTEGRAL | SLOPED},
    {OP(slice), draw_slice, expect_slice, INTEGRAL | SLOPED},
    {OP(broadcast), draw_broadcast, expect_same, INTEGRAL | SLOPED},
    {OP(concat), draw_concat, expect_concat, INTEGRAL | SLOPED},
    {OP(gather), draw_gather, expect_gather, INTEGRAL | SLOPED},
    {OP(scatter_add), draw_scatter, expect_scatter_add, INTEGRAL | SLOPED},
};

enum { OP_CASES = sizeof op_cases / sizeof *op_cases };

static struct trial draw_trial(const struct op_case *op, accel_dtype dtype, enum size size,
                               bool smooth, int seed)
{
    struct trial trial = {.random = (uint64_t)seed,
                          .dtype = dtype,
                          .size = size,
                          .smooth = smooth,
                          .positive = smooth && op->traits & POSITIVE,
                          .result_dtype = dtype};
    op->draw(&trial);
    return trial;
}

#endif
