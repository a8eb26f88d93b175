/* An op is one row of op_table. op_run() does all that ops have in common.
 *
 * To add one, write its shape rule, kernel, gradient and public function in its family's file, and
 * give it an id here and a row in table.c. */
#ifndef ACCEL_OPS_OP_H
#define ACCEL_OPS_OP_H

#include <accel/ops.h>

#include "kernels/loops.h"
#include "tape/closure.h"

enum op_id {
    OP_FILL,
    OP_RANDOM_UNIFORM,
    OP_RANDOM_NORMAL,
    OP_RANDOM_PERMUTATION,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_EQUAL,
    OP_NEG,
    OP_EXP,
    OP_RELU,
    OP_RELU_GRADIENT,
    OP_CAST,
    OP_SUM,
    OP_MEAN,
    OP_ARGMAX,
    OP_SOFTMAX,
    OP_LOG_SOFTMAX,
    OP_CROSS_ENTROPY,
    OP_ONE_HOT,
    OP_MATMUL,
    OP_LINEAR,
    OP_CAUSAL_ATTENTION,
    OP_CAUSAL_SOFTMAX,
    OP_IDENTITY,
    OP_RESHAPE,
    OP_TRANSPOSE,
    OP_SLICE,
    OP_UNSLICE,
    OP_BROADCAST,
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
    int count; /* of the list that follows, which is the caller's and so gone by the backward pass
                */
    union {
        const int *axis_list;
        const int64_t *shape;
    };
    union {
        unsigned axes;                 /* a reduction's, one bit each */
        uint8_t order[ACCEL_MAX_RANK]; /* a transposition's */
        struct range range;
        struct {
            const accel_device *device;
            double parameters[2];
            uint64_t seed;
        } source;
    };
};

struct op_call {
    const struct op *op;
    size_t input_count;
    accel_tensor *const *inputs;
    struct op_attributes *with; /* NULL for an op that has none */
};

/* What a shape rule decides. It starts as a fresh result of the first input's dtype. */
struct op_result {
    enum {
        RESULT_FRESH, /* new storage, for the kernel to fill */
        RESULT_VIEW,  /* of the first input, by `strides` and `offset` */
        RESULT_SAME   /* a sharing copy of the first input */
    } kind;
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
    op_gradients_fn *gradients;   /* instead of `gradient` */
    enum map map;                 /* for map_kernel() */
    int optional_inputs;          /* how many of the last inputs may be NULL, and so not count */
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

op_shape_fn given_shape, uniform_shape, normal_shape; /* source.c */
op_kernel_fn fill_kernel, uniform_kernel, normal_kernel, permutation_kernel;

op_shape_fn unary_shape, binary_shape, comparison_shape, cast_shape; /* elementwise.c */
op_kernel_fn map_kernel, cast_kernel;
op_gradient_fn add_gradient, sub_gradient, mul_gradient, div_gradient, neg_gradient, exp_gradient,
    relu_gradient, relu_second_gradient, cast_gradient;

op_shape_fn reduction_shape, argmax_shape; /* reduction.c */
op_kernel_fn sum_kernel, mean_kernel, argmax_kernel;
op_gradient_fn sum_gradient, mean_gradient;

op_shape_fn softmax_shape, cross_entropy_shape, one_hot_shape; /* softmax.c */
op_kernel_fn softmax_kernel, log_softmax_kernel, cross_entropy_kernel, one_hot_kernel;
op_gradient_fn softmax_gradient, log_softmax_gradient, cross_entropy_gradient;

op_shape_fn matmul_shape, linear_shape; /* product.c */
op_kernel_fn matmul_kernel, linear_kernel;
op_gradient_fn matmul_gradient, linear_gradient;

op_shape_fn attention_shape; /* attention.c */
op_kernel_fn attention_kernel, causal_softmax_kernel;
op_gradients_fn attention_gradients;

op_shape_fn identity_shape, reshape_shape, transpose_shape, slice_shape,
    broadcast_shape; /* view.c */
op_kernel_fn reshape_kernel, unslice_kernel;
op_gradient_fn identity_gradient, reshape_gradient, transpose_gradient, slice_gradient,
    unslice_gradient;

op_shape_fn gather_shape, scatter_shape; /* gather.c */
op_kernel_fn gather_kernel, scatter_add_kernel;
op_gradient_fn gather_gradient, scatter_add_gradient;

#endif
