/* Defines the table LOOPS, with vectors of VECTOR_BYTES. LIBMVEC_EXPF and LIBMVEC_EXP name glibc's
 * x86-64 functions for that width.
 *
 * The other templates are included once for each element type. They call it T, give their functions
 * TYPED names, and do arithmetic in WRAPPING, where overflow is defined. */
#include <float.h>
#include <math.h>
#include <string.h>

/* The loop's iterations are independent, even if an input is the output. */
#define simd_for _Pragma("omp simd") for
/* Lets the small arrays that the loop indexes live in registers. */
#define unrolled_for _Pragma("GCC unroll 16") for

static ALWAYS_INLINE int64_t shorter(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

#include "kernels/template_convert.h"

#define T float
#define WRAPPING float
#define TYPED(name) name##_float32
#define IS_REAL 1
#define LIBM(name) name##f
#define VECTOR_EXP LIBMVEC_EXPF
#define SMALLEST_NORMAL FLT_MIN
#include "kernels/template_number.h"

#define T double
#define WRAPPING double
#define TYPED(name) name##_float64
#define IS_REAL 1
#define LIBM(name) name
#define VECTOR_EXP LIBMVEC_EXP
#define SMALLEST_NORMAL DBL_MIN
#include "kernels/template_number.h"

#define T int32_t
#define WRAPPING uint32_t
#define TYPED(name) name##_int32
#define IS_REAL 0
#include "kernels/template_number.h"

#define T int64_t
#define WRAPPING uint64_t
#define TYPED(name) name##_int64
#define IS_REAL 0
#include "kernels/template_number.h"

const struct loops LOOPS = {
    .number[ACCEL_FLOAT32] = &loops_float32,
    .number[ACCEL_FLOAT64] = &loops_float64,
    .number[ACCEL_INT32] = &loops_int32,
    .number[ACCEL_INT64] = &loops_int64,

    .convert[ACCEL_BOOL] = INTEGRAL_CONVERSIONS(boolean),
    .convert[ACCEL_INT8] = INTEGRAL_CONVERSIONS(int8),
    .convert[ACCEL_INT16] = INTEGRAL_CONVERSIONS(int16),
    .convert[ACCEL_INT32] = INTEGRAL_CONVERSIONS(int32),
    .convert[ACCEL_INT64] = INTEGRAL_CONVERSIONS(int64),
    .convert[ACCEL_UINT8] = INTEGRAL_CONVERSIONS(uint8),
    .convert[ACCEL_UINT16] = INTEGRAL_CONVERSIONS(uint16),
    .convert[ACCEL_UINT32] = INTEGRAL_CONVERSIONS(uint32),
    .convert[ACCEL_UINT64] = INTEGRAL_CONVERSIONS(uint64),
    .convert[ACCEL_FLOAT32] = {widen_float32, narrow_float32, NULL, NULL},
    .convert[ACCEL_FLOAT64] = {copy_float64, copy_float64, NULL, NULL},
};
