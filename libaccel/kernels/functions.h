/* What the kernels can compute, on any device. CUDA sources include this too. */
#ifndef ACCEL_KERNELS_FUNCTIONS_H
#define ACCEL_KERNELS_FUNCTIONS_H

#include <math.h>
#include <stdbool.h>

/* A MAP_*_GRADIENT takes the gradient of the function's output, and then that output, or from
 * MAP_SILU_GRADIENT on the function's input. */
enum map {
    /* For DTYPES_NUMBER. */
    MAP_ADD,
    MAP_SUB,
    MAP_MUL,
    MAP_MINIMUM,
    MAP_MAXIMUM,
    MAP_EQUAL, /* these four give bool */
    MAP_NOT_EQUAL,
    MAP_LESS,
    MAP_LESS_EQUAL,
    MAP_NEG,
    MAP_ABS,
    MAP_RELU,

    /* For DTYPES_REAL. */
    MAP_DIV,
    MAP_SIGN,
    MAP_RELU_GRADIENT,
    MAP_TANH_GRADIENT,
    MAP_SIGMOID_GRADIENT,
    MAP_SQRT,
    MAP_FIRST_COSTLY,
    MAP_POW = MAP_FIRST_COSTLY, /* for integers too */
    MAP_EXP,
    MAP_LOG,
    MAP_TANH,
    MAP_SIGMOID,
    MAP_SILU,
    MAP_NORMAL_SHARE, /* of the standard normal distribution, below x */
    MAP_GELU,
    MAP_GELU_TANH,
    MAP_SILU_GRADIENT,
    MAP_GELU_GRADIENT,
    MAP_GELU_TANH_GRADIENT,
    MAP_LIMIT
};

/* GELU's approximation is x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x^3). */
#define GELU_LINEAR (M_2_SQRTPI * M_SQRT2)
#define GELU_CUBIC (0.044715 * GELU_LINEAR)
#define NORMAL_PEAK (M_2_SQRTPI * M_SQRT1_2 / 2) /* the standard normal density at 0 */

enum fold { FOLD_SUM, FOLD_LARGEST, FOLD_SMALLEST, FOLD_LIMIT };

/* What is wanted of a fold. A mean is of FOLD_SUM for reals, and a position of the others. */
enum yield { YIELD_VALUE, YIELD_MEAN, YIELD_POSITION };

struct reduction {
    enum fold fold;
    enum yield yield;
};

/* The operands follow each name, with the output first. g is the gradient of the function's output
 * y. A weight or bias may be NULL. Those in brackets have one element for each lane. */
enum lane_function {
    LANE_SOFTMAX,                /* y, x, which may be the same */
    LANE_LOG_SOFTMAX,            /* y, x */
    LANE_SOFTMAX_GRADIENT,       /* dx, g, y */
    LANE_CROSS_ENTROPY,          /* (y), x */
    LANE_CROSS_ENTROPY_GRADIENT, /* dx, x, (g) */
    LANE_NORM,                   /* y, x, weight, bias */
    LANE_NORM_GRADIENT,          /* dx, x, g, weight */
    LANE_LIMIT
};

struct norm {
    double epsilon;
    bool centres; /* layer norm does, and RMS norm does not */
};

enum scatter { SCATTER_ADD, SCATTER_SUB, SCATTER_ASSIGN };

/* Each one's value is how many moments it keeps. With p the parameter and g its gradient:
 *
 *     descent    g += decay * p
 *                p -= gradient_rate * g
 *     momentum   g += decay * p
 *                mean = kept[0] * mean + gain[0] * g
 *                p -= gradient_rate * g + mean_rate * mean
 *     Adam       mean = kept[0] * mean + gain[0] * g
 *                square = kept[1] * square + gain[1] * g * g
 *                p = (1 - decay) * p - mean_rate * mean / (sqrt(square) + epsilon) */
enum update_rule { UPDATE_DESCENT, UPDATE_MOMENTUM, UPDATE_ADAM };

enum { UPDATE_MAX_MOMENTS = UPDATE_ADAM };

struct update_constants {
    double kept[UPDATE_MAX_MOMENTS], gain[UPDATE_MAX_MOMENTS];
    double decay, gradient_rate, mean_rate, epsilon;
};

#endif
