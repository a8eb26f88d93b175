/* Sets of dtypes, one bit for each. */
#ifndef ACCEL_KERNELS_DTYPES_H
#define ACCEL_KERNELS_DTYPES_H

#include <accel/tensor.h>

enum {
    DTYPE_LIMIT = ACCEL_VARIANT + 1, /* the length of an array indexed by dtype */

    DTYPES_FLOAT8 = 1 << ACCEL_FLOAT8_E4M3FN | 1 << ACCEL_FLOAT8_E5M2,
    DTYPES_HALF = 1 << ACCEL_FLOAT16 | 1 << ACCEL_BFLOAT16, /* which compute in float32 */
    DTYPES_FULL = 1 << ACCEL_FLOAT32 | 1 << ACCEL_FLOAT64,
    DTYPES_REAL = DTYPES_FULL | DTYPES_HALF,
    DTYPES_INDEX = 1 << ACCEL_INT32 | 1 << ACCEL_INT64,
    DTYPES_NUMBER = DTYPES_REAL | DTYPES_INDEX,
    DTYPES_INTEGRAL = (1 << (ACCEL_UINT64 + 1)) - (1 << ACCEL_BOOL), /* bool too */
    DTYPES_CONVERTIBLE = DTYPES_INTEGRAL | DTYPES_REAL | DTYPES_FLOAT8,
    DTYPES_DENSE = (1 << ACCEL_VARIANT) - (1 << ACCEL_BOOL),
    DTYPES_ALL = DTYPES_DENSE | 1 << ACCEL_VARIANT
};

/* `dtype` may be any number that a caller passed. */
static inline bool dtype_in(accel_dtype dtype, unsigned set)
{
    return (unsigned)dtype < DTYPE_LIMIT && (set >> dtype & 1);
}

/* The dtype in which arithmetic on this one is done. */
static inline accel_dtype dtype_computed(accel_dtype dtype)
{
    return dtype_in(dtype, DTYPES_HALF) ? ACCEL_FLOAT32 : dtype;
}

#endif
