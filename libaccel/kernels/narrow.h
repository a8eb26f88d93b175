/* The floating-point formats narrower than float32, one element at a time. There are no branches
 * here that a compiler cannot turn into selects, so loops over these vectorise.
 *
 * Widening is exact. Narrowing rounds to nearest, with ties to even. What is too large becomes
 * infinite, or NaN in float8_e4m3fn, which has no infinity. */
#ifndef ACCEL_KERNELS_NARROW_H
#define ACCEL_KERNELS_NARROW_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum { FLOAT_FRACTION_BITS = 23, FLOAT_BIAS = 127, FLOAT_INFINITY_BITS = 0x7f800000 };

static ALWAYS_INLINE uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static ALWAYS_INLINE float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static ALWAYS_INLINE float power_of_two(int exponent)
{
    return float_from_bits((uint32_t)(exponent + FLOAT_BIAS) << FLOAT_FRACTION_BITS);
}

/* Drops the lowest bits, rounding to nearest and ties to even. */
static ALWAYS_INLINE uint32_t round_off(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

/* For a format with fewer exponent bits than float32. Codes from `first_special` on, sign apart,
 * are not finite. */
static ALWAYS_INLINE float widen_format(uint32_t code, int exponent_bits, int fraction_bits,
                                        uint32_t first_special)
{
    const int bias = (1 << (exponent_bits - 1)) - 1, width = exponent_bits + fraction_bits;
    const uint32_t magnitude = code & ((1U << width) - 1);
    const uint32_t aligned = magnitude << (FLOAT_FRACTION_BITS - fraction_bits);
    const float subnormal = (float)(int32_t)magnitude * power_of_two(1 - bias - fraction_bits);
    uint32_t bits = aligned + ((uint32_t)(FLOAT_BIAS - bias) << FLOAT_FRACTION_BITS);
    bits = magnitude < 1U << fraction_bits ? float_bits(subnormal) : bits;
    bits = magnitude >= first_special ? aligned | FLOAT_INFINITY_BITS : bits;
    return float_from_bits(bits | code >> width << 31);
}

static ALWAYS_INLINE uint32_t narrow_format(float value, int exponent_bits, int fraction_bits,
                                            uint32_t first_special)
{
    const int bias = (1 << (exponent_bits - 1)) - 1, width = exponent_bits + fraction_bits;
    const uint32_t magnitude = float_bits(fabsf(value));
    /* The last bit of this sum is worth the smallest subnormal, so the addition does the rounding.
     */
    const float anchor = power_of_two(1 - bias - fraction_bits + FLOAT_FRACTION_BITS);
    const uint32_t subnormal = float_bits(fabsf(value) + anchor) - float_bits(anchor);
    uint32_t code = round_off(magnitude - ((uint32_t)(FLOAT_BIAS - bias) << FLOAT_FRACTION_BITS),
                              FLOAT_FRACTION_BITS - fraction_bits);
    code = code < first_special ? code : first_special;
    code = magnitude < float_bits(power_of_two(1 - bias)) ? subnormal : code;
    code = magnitude > FLOAT_INFINITY_BITS ? (1U << width) - 1 : code;
    return code | float_bits(value) >> 31 << width;
}

static ALWAYS_INLINE float float16_widen(uint16_t code)
{
    return widen_format(code, 5, 10, 0x7c00);
}

static ALWAYS_INLINE uint16_t float16_narrow(float value)
{
    return (uint16_t)narrow_format(value, 5, 10, 0x7c00);
}

static ALWAYS_INLINE float bfloat16_widen(uint16_t code)
{
    return float_from_bits((uint32_t)code << 16);
}

static ALWAYS_INLINE uint16_t bfloat16_narrow(float value)
{
    const uint32_t bits = float_bits(value), quiet = 0x40;
    return (uint16_t)(isnan(value) ? bits >> 16 | quiet : round_off(bits, 16));
}

static ALWAYS_INLINE float float8_e5m2_widen(uint8_t code)
{
    return widen_format(code, 5, 2, 0x7c);
}

static ALWAYS_INLINE uint8_t float8_e5m2_narrow(float value)
{
    return (uint8_t)narrow_format(value, 5, 2, 0x7c);
}

static ALWAYS_INLINE float float8_e4m3fn_widen(uint8_t code)
{
    return widen_format(code, 4, 3, 0x7f);
}

static ALWAYS_INLINE uint8_t float8_e4m3fn_narrow(float value)
{
    return (uint8_t)narrow_format(value, 4, 3, 0x7f);
}

/* A float32 that narrows as `value` itself would. Rounding to nearest twice could make a tie out of
 * what was none, so this truncates, and sets the last bit if anything was lost. */
static ALWAYS_INLINE float round_to_odd(double value)
{
    const float nearest = (float)value;
    const uint32_t truncated = float_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return float_from_bits(truncated | ((double)nearest != value));
}

/* Clears the 11 bits that float64 might not hold, and sets the next if any of them was set. */
static ALWAYS_INLINE uint64_t make_odd(uint64_t x)
{
    const uint64_t low = 0x7ff;
    return (x | ((x & low) + low)) & ~low;
}

#define EXACT_BELOW ((int64_t)1 << 53)

/* As round_to_odd(), for integers on their way through float64. */
static ALWAYS_INLINE double signed_to_odd(int64_t x)
{
    return (double)(x > -EXACT_BELOW && x < EXACT_BELOW ? x : (int64_t)make_odd((uint64_t)x));
}

static ALWAYS_INLINE double unsigned_to_odd(uint64_t x)
{
    return (double)(x < EXACT_BELOW ? x : make_odd(x));
}

/* C leaves a conversion undefined unless the value fits. */
#define SATURATE(Type, x, low, high)                                                               \
    (isnan(x) ? 0 : (x) <= (double)(low) ? (low) : (x) >= (double)(high) ? (high) : (Type)(x))

#endif
