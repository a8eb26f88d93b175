/* The inner loops of elementwise ops, reductions and conversions. */
#ifndef ACCEL_KERNELS_LOOPS_H
#define ACCEL_KERNELS_LOOPS_H

#include "kernels/dtypes.h"
#include "kernels/isa.h"
#include "kernels/walk.h"

/* Loops over a row whose first array is the output. The inputs follow; any may be the output too.
 */
enum map {
    MAP_ADD,
    MAP_SUB,
    MAP_MUL,
    MAP_EQUAL, /* gives bool */
    MAP_NEG,
    MAP_RELU,
    MAP_RELU_GRADIENT, /* the first input where the second is positive, else zero */
    MAP_DIV,           /* this one and those below are for DTYPES_REAL only */
    MAP_EXP,
    MAP_LIMIT
};

struct number_loops {
    row_loop *map[MAP_LIMIT];
    row_loop *sum;                            /* adds data[0] into data[1], whose step may be 0 */
    int64_t (*argmax)(const struct row *row); /* of data[0] */

    /* For DTYPES_REAL only. */
    row_loop *sum_wide;              /* as `sum`, but data[1] is float64 and its step 0 or 1 */
    row_loop *softmax, *log_softmax; /* data[0] from data[1] */
    void (*cross_entropy)(const struct row *row, int64_t label); /* one loss from data[1] */
};

/* Every conversion passes through float64 or int64. Each loop makes data[0] from data[1], and the
 * wide side is dense. */
struct convert_loops {
    row_loop *to_float64, *from_float64;
    row_loop *to_int64, *from_int64; /* for DTYPES_INTEGRAL only */
};

struct loops {
    const struct number_loops *number[DTYPE_LIMIT]; /* for DTYPES_NUMBER */
    struct convert_loops convert[DTYPE_LIMIT];      /* for DTYPES_CONVERTIBLE */
};

extern const struct loops ISA_TABLES(loops);

static inline const struct loops *loops_best(void)
{
    return ISA_BEST(loops);
}

static inline const struct number_loops *loops_for(accel_dtype dtype)
{
    return loops_best()->number[dtype];
}

#endif
