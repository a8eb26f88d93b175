/* The templates do arithmetic in WRAPPING, where overflow is defined. */
#include "kernels/loops.h"

#include <math.h>
#include <string.h>

#include "kernels/isa/target.h"
#include "kernels/isa/template_convert.h"

#define T float
#define WRAPPING float
#define TYPED(name) name##_float32
#define IS_REAL 1
#define LIBM(name) name##f
#define VECTOR_EXP LIBMVEC_FLOAT "v_expf"
#include "kernels/isa/template_number.h"

#define T double
#define WRAPPING double
#define TYPED(name) name##_float64
#define IS_REAL 1
#define LIBM(name) name
#define VECTOR_EXP LIBMVEC_DOUBLE "v_exp"
#include "kernels/isa/template_number.h"

#define T int32_t
#define WRAPPING uint32_t
#define TYPED(name) name##_int32
#define IS_REAL 0
#include "kernels/isa/template_number.h"

#define T int64_t
#define WRAPPING uint64_t
#define TYPED(name) name##_int64
#define IS_REAL 0
#include "kernels/isa/template_number.h"

const struct loops ISA_TABLE(loops) = {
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
