/* The inner loops: all the code that depends on the instruction set.
 *
 * They are written once, in the template_*.h files, and each loops_*.c compiles them for one
 * instruction set. A table picks between those, since ifuncs break static links and sanitizers. */
#ifndef ACCEL_KERNELS_LOOPS_H
#define ACCEL_KERNELS_LOOPS_H

#include "kernels/dtypes.h"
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

/* c[rows, columns] = a[rows, depth] b[depth, columns], where c is dense and no size is 0. */
struct product {
    int64_t rows, columns, depth;
    struct matrix {
        const void *data;
        int64_t row_step, column_step;
    } a, b;
    void *c;
};

/* One step's constants, with the bias corrections folded in. */
struct adam_step {
    double beta1, beta2;
    double step_size, epsilon;
    double retained; /* what weight decay leaves of a parameter */
};

struct number_loops {
    row_loop *map[MAP_LIMIT];
    row_loop *sum;                            /* adds data[0] into data[1], whose step may be 0 */
    int64_t (*argmax)(const struct row *row); /* of data[0] */

    /* For DTYPES_REAL only. */
    row_loop *sum_wide;              /* as `sum`, but data[1] is float64 and its step 0 or 1 */
    row_loop *softmax, *log_softmax; /* data[0] from data[1] */
    void (*cross_entropy)(const struct row *row, int64_t label); /* one loss from data[1] */
    void (*multiply)(const struct product *product);
    /* The arrays are the parameter, its two moments and its gradient. */
    void (*adam)(const struct row *row, const struct adam_step *step);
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

extern const struct loops loops_baseline, loops_avx2, loops_avx512;

/* The best that this processor runs and ACCEL_ISA allows. */
const struct loops *loops_best(void);

static inline const struct number_loops *loops_for(accel_dtype dtype)
{
    return loops_best()->number[dtype];
}

#endif
