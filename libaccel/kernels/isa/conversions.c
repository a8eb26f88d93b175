#include "kernels/conversions.h"

#include <math.h>
#include <string.h>

#include "kernels/isa/target.h"
#include "kernels/narrow.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types. */

#define MOVES(size)                                                                                \
    static void copy_##size(void *out, int64_t out_step, const void *x, int64_t x_step,            \
                            int64_t count)                                                         \
    {                                                                                              \
        bytes##size *to = out;                                                                     \
        const bytes##size *from = x;                                                               \
        if (out_step == 1 && x_step == 1) {                                                        \
            memcpy(out, x, (size_t)count *size);                                                   \
        } else if (out_step == 1 && x_step == 0) {                                                 \
            const bytes##size element = *from;                                                     \
            simd_for (int64_t i = 0; i < count; i++)                                               \
                to[i] = element;                                                                   \
        } else {                                                                                   \
            _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) to[i * out_step] =         \
                from[i * x_step];                                                                  \
        }                                                                                          \
    }                                                                                              \
    static void pick_##size(void *out, const void *x, int64_t x_step, const int64_t *indices,      \
                            int64_t count)                                                         \
    {                                                                                              \
        for (int64_t i = 0; i < count; i++)                                                        \
            ((bytes##size *)out)[i] = ((const bytes##size *)x)[indices[i] * x_step];               \
    }

/* Defines a loop that stores `expression`, in which x is the input. */
#define CONVERSION(name, To, From, expression)                                                     \
    static void name(void *out, const void *in, int64_t count)                                     \
    {                                                                                              \
        simd_for (int64_t i = 0; i < count; i++) {                                                 \
            const From x = ((const From *)in)[i];                                                  \
            ((To *)out)[i] = (To)(expression);                                                     \
        }                                                                                          \
    }

#define VIA_FLOAT64(name, Type, low, high)                                                         \
    CONVERSION(name##_to_float64, double, Type, x)                                                 \
    CONVERSION(name##_from_float64, Type, double, SATURATE(Type, x, low, high))

#define INTEGER(name, Type, low, high)                                                             \
    VIA_FLOAT64(name, Type, low, high)                                                             \
    CONVERSION(name##_to_int64, int64_t, Type, x)                                                  \
    CONVERSION(name##_from_int64, Type, int64_t, x)

/* One that float32 holds exactly. */
#define SMALL_INTEGER(name, Type, low, high)                                                       \
    INTEGER(name, Type, low, high)                                                                 \
    CONVERSION(name##_to_float32, float, Type, x)

#define NARROW(name, Code)                                                                         \
    CONVERSION(name##_to_float32, float, Code, name##_widen(x))                                    \
    CONVERSION(name##_from_float32, Code, float, name##_narrow(x))                                 \
    CONVERSION(name##_to_float64, double, Code, name##_widen(x))                                   \
    CONVERSION(name##_from_float64, Code, double, name##_narrow(round_to_odd(x)))

/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
MOVES(1)
MOVES(2)
MOVES(4)
MOVES(8)
MOVES(16)

SMALL_INTEGER(int8, int8_t, INT8_MIN, INT8_MAX)
SMALL_INTEGER(int16, int16_t, INT16_MIN, INT16_MAX)
INTEGER(int32, int32_t, INT32_MIN, INT32_MAX)
VIA_FLOAT64(int64, int64_t, INT64_MIN, INT64_MAX)
SMALL_INTEGER(uint8, uint8_t, 0, UINT8_MAX)
SMALL_INTEGER(uint16, uint16_t, 0, UINT16_MAX)
INTEGER(uint32, uint32_t, 0, UINT32_MAX)
INTEGER(uint64, uint64_t, 0, UINT64_MAX)

/* A bool is read as a byte, since its holder may have written any. */
CONVERSION(boolean_to_float32, float, uint8_t, x != 0)
CONVERSION(boolean_to_float64, double, uint8_t, x != 0)
CONVERSION(boolean_from_float64, uint8_t, double, x != 0)
CONVERSION(boolean_to_int64, int64_t, uint8_t, x != 0)
CONVERSION(boolean_from_int64, uint8_t, int64_t, x != 0)

NARROW(float16, uint16_t)
NARROW(bfloat16, uint16_t)
NARROW(float8_e4m3fn, uint8_t)
NARROW(float8_e5m2, uint8_t)
CONVERSION(float32_to_float64, double, float, x)
CONVERSION(float32_from_float64, float, double, x)
/* clang-format on */

typedef uint32_t quad __attribute__((vector_size(16), may_alias, aligned(1)));

/* Compilers make one shuffle of each of these initialisers. */
static ALWAYS_INLINE void interleave(quad *a, quad *b)
{
    const quad x = *a, y = *b;
    *a = (quad){x[0], y[0], x[1], y[1]};
    *b = (quad){x[2], y[2], x[3], y[3]};
}

static void turn(void *out, int64_t out_pitch, const void *x, int64_t x_pitch, int64_t rows,
                 int64_t columns)
{
    for (int64_t column = 0; column < columns; column += 4) {
        for (int64_t row = 0; row < rows; row += 4) {
            quad square[4];
            unrolled_for (int i = 0; i < 4; i++)
                square[i] = *(const quad *)((const bytes4 *)x + (column + i) * x_pitch + row);
            interleave(&square[0], &square[2]);
            interleave(&square[1], &square[3]);
            interleave(&square[0], &square[1]);
            interleave(&square[2], &square[3]);
            unrolled_for (int i = 0; i < 4; i++)
                *(quad *)((bytes4 *)out + (row + i) * out_pitch + column) = square[i];
        }
    }
}

CONVERSION(int64_to_odd, double, int64_t, signed_to_odd(x))
CONVERSION(uint64_to_odd, double, uint64_t, unsigned_to_odd(x))

#define BOTH_WAYS(name, HUB, hub) .to[HUB] = name##_to_##hub, .from[HUB] = name##_from_##hub
#define FLOAT64_ROUTES(name) BOTH_WAYS(name, HUB_FLOAT64, float64)
#define NARROW_ROUTES(name) FLOAT64_ROUTES(name), BOTH_WAYS(name, HUB_FLOAT32, float32)
#define INTEGER_ROUTES(name) FLOAT64_ROUTES(name), BOTH_WAYS(name, HUB_INT64, int64)
#define SMALL_ROUTES(name) INTEGER_ROUTES(name), .to[HUB_FLOAT32] = name##_to_float32

const struct conversion_loops ISA_TABLE(conversion_loops) = {
    .copy = BY_SIZE(copy),
    .pick = BY_SIZE(pick),
    .turn = turn,
    .of[ACCEL_BOOL] = {SMALL_ROUTES(boolean)},
    .of[ACCEL_INT8] = {SMALL_ROUTES(int8)},
    .of[ACCEL_INT16] = {SMALL_ROUTES(int16)},
    .of[ACCEL_INT32] = {INTEGER_ROUTES(int32)},
    .of[ACCEL_INT64] = {FLOAT64_ROUTES(int64), .to_odd_float64 = int64_to_odd},
    .of[ACCEL_UINT8] = {SMALL_ROUTES(uint8)},
    .of[ACCEL_UINT16] = {SMALL_ROUTES(uint16)},
    .of[ACCEL_UINT32] = {INTEGER_ROUTES(uint32)},
    .of[ACCEL_UINT64] = {INTEGER_ROUTES(uint64), .to_odd_float64 = uint64_to_odd},
    .of[ACCEL_FLOAT8_E4M3FN] = {NARROW_ROUTES(float8_e4m3fn)},
    .of[ACCEL_FLOAT8_E5M2] = {NARROW_ROUTES(float8_e5m2)},
    .of[ACCEL_FLOAT16] = {NARROW_ROUTES(float16)},
    .of[ACCEL_BFLOAT16] = {NARROW_ROUTES(bfloat16)},
    .of[ACCEL_FLOAT32] = {FLOAT64_ROUTES(float32)},
};
