/* Kernels that treat each element alone. */
#ifndef ACCEL_KERNELS_MAP_H
#define ACCEL_KERNELS_MAP_H

#include <math.h>

#include "kernels/conversions.h"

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

/* All have any strides. The inputs have one dtype, and broadcast to the shape of `out`, which may
 * be one of them but otherwise overlaps none. */
void map_unary(enum map map, accel_tensor *out, const accel_tensor *x);
void map_binary(enum map map, accel_tensor *out, const accel_tensor *a, const accel_tensor *b);

/* a where the bool condition is true, and b elsewhere, for any dtype but variant. */
void map_where(accel_tensor *out, const accel_tensor *condition, const accel_tensor *a,
               const accel_tensor *b);

/* Makes data[0] from the arrays that follow. All are dense, and none is of half precision. */
typedef void map_loop(void *const *data, int64_t count);

struct map_loops {
    map_loop *const *of[DTYPE_LIMIT]; /* by enum map */
    map_loop *where[SIZE_LIMIT];
};

extern const struct map_loops ISA_TABLES(map_loops);

static inline map_loop *map_loop_for(enum map map, accel_dtype dtype)
{
    return ISA_BEST(map_loops)->of[dtype_computed(dtype)][map];
}

#endif
