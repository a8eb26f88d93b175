/* An op is one row of op_table. op_run() does all that ops have in common.
 *
 * To add one, write its shape rule, kernel, gradient and public function in its family's file, and
 * give it an id here and a row in table.c. */
#ifndef ACCEL_OPS_OP_H
#define ACCEL_OPS_OP_H

#include <accel/ops.h>

#include "kernels/dispatch.h"
#include "tape/closure.h"

enum op_id {
    OP_FILL,
    OP_ARANGE,
    OP_RANDOM_UNIFORM,
    OP_RANDOM_NORMAL,
    OP_RANDOM_PERMUTATION,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_POW,
    OP_MINIMUM,
    OP_MAXIMUM,
    OP_NEG,
    OP_ABS,
    OP_SIGN,
    OP_EXP,
    OP_LOG,
    OP_SQRT,
    OP_CAST,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_WHERE,
    OP_RELU,
    OP_RELU_GRADIENT,
    OP_TANH,
    OP_TANH_GRADIENT,
    OP_SIGMOID,
    OP_SIGMOID_GRADIENT,
    OP_SILU,
    OP_SILU_GRADIENT,
    OP_GELU,
    OP_GELU_GRADIENT,
    OP_NORMAL_SHARE,
    OP_GELU_TANH,
    OP_GELU_TANH_GRADIENT,
    OP_SUM,
    OP_MEAN,
    OP_MAX,
    OP_MIN,
    OP_ARGMAX,
    OP_ARGMIN,
    OP_SOFTMAX,
    OP_SOFTMAX_GRADIENT,
    OP_LOG_SOFTMAX,
    OP_CROSS_ENTROPY,
    OP_CROSS_ENTROPY_GRADIENT,
    OP_LAYER_NORM,
    OP_RMS_NORM,
    OP_NORM_GRADIENT,
    OP_MATMUL,
    OP_LINEAR,
    OP_CAUSAL_ATTENTION,
    OP_CAUSAL_SOFTMAX,
    OP_IDENTITY,
    OP_STOP_GRADIENT,
    OP_RESHAPE,
    OP_TRANSPOSE,
    OP_SLICE,
    OP_UNSLICE,
    OP_BROADCAST,
    OP_TO_DEVICE,
    OP_CONCAT,
    OP_GATHER,
    OP_SCATTER_ADD,
    OP_LIMIT
};

enum { OP_MAX_INPUTS = 3 };

struct range {
    int64_t start, stop, step;
};

/* An op's other arguments, as the caller gave them until the shape rule normalises them. */
struct op_attributes {
    accel_dtype dtype;
    int axis;
    bool keep_dims;
    bool has_weight; /* whether a norm's second input is its weight; the next one is its bias */
    int count;       /* of the list below, which is the caller's and gone by the backward pass */
    union {
        const int *axis_list;
        const int64_t *shape;
    };
    union {
        unsigned axes;                 /* a reduction's, one bit each */
        uint8_t order[ACCEL_MAX_RANK]; /* a transposition's */
        struct range range;
        bool by_columns; /* how a product's second operand lay */
        struct norm norm;
        const accel_device *destination;
        struct {
            const accel_device *device;
            double parameters[2];
            union {
                uint64_t seed;
                double step;
            };
        } source;
    };
};

struct op_call {
    const struct op *op;
    size_t input_count;
    accel_tensor *const *inputs;
    struct op_attributes *with; /* NULL for an op that has none */
};

/* What a shape rule decides. It starts as a fresh result of the first input's dtype, on its
 * device. */
struct op_result {
    enum {
        RESULT_FRESH, /* new storage, for the kernel to fill */
        RESULT_VIEW,  /* of the first input, by `strides` and `offset` */
        RESULT_SAME   /* a sharing copy of the first input */
    } kind;
    const accel_device *device;
    accel_dtype dtype;
    int ndim;
    int64_t offset;
    int64_t shape[ACCEL_MAX_RANK];
    int64_t strides[ACCEL_MAX_RANK];
};

/* What a gradient works from. Of the values, only those that its row saves are there. */
struct op_backward {
    size_t input_count;
    accel_tensor *inputs[OP_MAX_INPUTS]; /* an op with more inputs saves none of the later ones */
    accel_tensor *output;
    const struct form *forms; /* of the inputs */
    struct op_attributes with;
};

typedef accel_status op_shape_fn(const struct op_call *call, struct op_result *result);
typedef accel_status op_kernel_fn(const struct op_call *call, accel_tensor *out);

/* The gradient of one input, given the output's. It runs in a scope and is written with ops, so
 * that it has derivatives of its own. It may return `g` itself. */
typedef accel_tensor *op_gradient_fn(const struct op_backward *op, accel_tensor *g, int input);

/* The same for all the needed inputs at once, where they share work. The results are distinct. */
typedef void op_gradients_fn(const struct op_backward *op, accel_tensor *g, const bool *needed,
                             accel_tensor **results);

/* A shortcut past the first input's gradient; see closure_accumulate_fn. */
typedef accel_status op_accumulate_fn(const struct op_backward *op, const accel_tensor *g,
                                      accel_tensor *total);

enum {
    SAVE_A = 1,
    SAVE_B = 2,
    SAVE_C = 4,
    SAVE_OUTPUT = 1 << OP_MAX_INPUTS
}; /* bit i is input i */

struct op {
    const char *name;
    int input_count;
    unsigned dtypes; /* that the first input, or a source's result, may have */
    op_shape_fn *shape;
    op_kernel_fn *kernel;         /* NULL if the result is never fresh */
    op_gradient_fn *gradient;     /* NULL if there is none */
    uint8_t saves[OP_MAX_INPUTS]; /* what each input's gradient needs */
    bool takes_indices;           /* as its second input, which may be on any device */
    int optional_inputs;          /* how many of the last inputs may be NULL, and so not count */
    op_gradients_fn *gradients;   /* instead of `gradient` */
    op_accumulate_fn *accumulate; /* may be NULL */
    union {                       /* for the kernels that several ops share */
        enum map map;
        enum lane_function lane_function;
        struct reduction reduction;
    };
};

extern const struct op op_table[OP_LIMIT];

/* A whole public function: checks, computes, records, and reports under the op's name. */
accel_tensor *op_run(enum op_id id, accel_tensor *const *inputs, struct op_attributes *with);

/* The same with any number of inputs, none of which may be NULL. */
accel_tensor *op_run_list(enum op_id id, size_t count, accel_tensor *const *inputs,
                          struct op_attributes *with);

/* Gives the recording tapes a call that has made `out`. */
accel_status op_record(const struct op_call *call, accel_tensor *out);

/* The families. */

/* source.c */
op_shape_fn given_shape, arange_shape, uniform_shape, normal_shape;
op_kernel_fn fill_kernel, arange_kernel, uniform_kernel, normal_kernel, permutation_kernel;

/* arithmetic.c */
op_shape_fn unary_shape, binary_shape, cast_shape;
op_kernel_fn unary_kernel, binary_kernel, cast_kernel;
op_gradient_fn add_gradient, sub_gradient, mul_gradient, div_gradient, pow_gradient, neg_gradient,
    abs_gradient, exp_gradient, log_gradient, sqrt_gradient, cast_gradient;

/* comparison.c */
op_shape_fn comparison_shape, where_shape;
op_kernel_fn swapped_kernel, where_kernel;
op_gradient_fn where_gradient, minimum_gradient, maximum_gradient;

/* activation.c */
op_gradient_fn relu_gradient, relu_second_gradient, tanh_gradient, sigmoid_gradient, silu_gradient,
    gelu_gradient, normal_share_gradient, gelu_tanh_gradient;

/* reduction.c */
op_shape_fn reduction_shape, extreme_shape;
op_kernel_fn reduction_kernel;
op_gradient_fn sum_gradient, mean_gradient, extreme_gradient;

/* softmax.c */
op_shape_fn softmax_shape, cross_entropy_shape;
op_kernel_fn softmax_kernel, cross_entropy_kernel;
op_gradient_fn softmax_gradient, log_softmax_gradient, cross_entropy_gradient;

/* norm.c */
op_shape_fn norm_shape;
op_kernel_fn norm_kernel, norm_gradient_kernel;
op_gradient_fn norm_gradient;

/* product.c */
op_shape_fn matmul_shape, linear_shape;
op_kernel_fn matmul_kernel, linear_kernel;
op_gradient_fn matmul_gradient, linear_gradient;

/* attention.c */
op_shape_fn attention_shape;
op_kernel_fn attention_kernel, causal_softmax_kernel;
op_gradients_fn attention_gradients;

/* view.c */
op_shape_fn identity_shape, reshape_shape, transpose_shape, slice_shape, broadcast_shape;
op_kernel_fn reshape_kernel, unslice_kernel;
op_gradient_fn identity_gradient, reshape_gradient, transpose_gradient, slice_gradient,
    unslice_gradient;
op_accumulate_fn slice_accumulate;

/* transfer.c */
op_shape_fn to_device_shape;
op_kernel_fn to_device_kernel;
op_gradient_fn to_device_gradient;

/* concat.c */
op_shape_fn concat_shape;
op_kernel_fn concat_kernel;
op_gradients_fn concat_gradients;

/* gather.c */
op_shape_fn gather_shape, scatter_shape;
op_kernel_fn gather_kernel, scatter_add_kernel;
op_gradient_fn gather_gradient, scatter_add_gradient;
op_accumulate_fn gather_accumulate;

#endif
