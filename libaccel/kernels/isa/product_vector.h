/* What products need of vectors, and cannot say alike for every type and instruction set. */
#ifndef ACCEL_KERNELS_ISA_PRODUCT_VECTOR_H
#define ACCEL_KERNELS_ISA_PRODUCT_VECTOR_H

#include "kernels/dtypes.h"
#include "kernels/isa/target.h"
#include "kernels/narrow.h"

#if VECTOR_BYTES > 16
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

typedef float vector_float32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vector_float64 __attribute__((vector_size(VECTOR_BYTES)));

/* Lanes i, i + 1, ... of two vectors of n lanes, in turns. */
#define ZIP_2(i, n) (i), (i) + (n)
#define ZIP_4(i, n) ZIP_2(i, n), ZIP_2((i) + 1, n)
#define ZIP_8(i, n) ZIP_4(i, n), ZIP_4((i) + 2, n)
#define ZIP_16(i, n) ZIP_8(i, n), ZIP_8((i) + 4, n)

#if VECTOR_BYTES == 64
#define ZIP_float32(half) ZIP_16(8 * (half), 16)
#define ZIP_float64(half) ZIP_8(4 * (half), 8)
#elif VECTOR_BYTES == 32
#define ZIP_float32(half) ZIP_8(4 * (half), 8)
#define ZIP_float64(half) ZIP_4(2 * (half), 4)
#else
#define ZIP_float32(half) ZIP_4(2 * (half), 4)
#define ZIP_float64(half) ZIP_2(half, 2)
#endif

/* AVX2 takes two instructions over that, but one to do it within each 16 bytes, and one to join the
 * lower or the upper 16 bytes of two vectors. */
#define ZIP_WITHIN_float32(half) ZIP_4(2 * (half), 8), ZIP_4(2 * (half) + 4, 8)
#define ZIP_WITHIN_float64(half) ZIP_2(half, 4), ZIP_2((half) + 2, 4)
#define JOIN_float32(half) RUN_4(4 * (half)), RUN_4(4 * (half) + 8)
#define JOIN_float64(half) RUN_2(2 * (half)), RUN_2(2 * (half) + 4)
#define RUN_2(i) (i), (i) + 1
#define RUN_4(i) RUN_2(i), RUN_2((i) + 2)

#if defined(__clang__)
#define SHUFFLE(how, a, b, half) __builtin_shufflevector(a, b, TYPED(how)(half))
#else
typedef int32_t picks_float32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t picks_float64 __attribute__((vector_size(VECTOR_BYTES)));
#define SHUFFLE(how, a, b, half) __builtin_shuffle(a, b, (TYPED(picks)){TYPED(how)(half)})
#endif

/* Interleaves the lower (0) or upper (1) halves of two vectors. */
#define ZIP(a, b, half) SHUFFLE(ZIP, a, b, half)

static ALWAYS_INLINE vector_float32 load_float16(const uint16_t *codes)
{
#if VECTOR_BYTES == 64
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)codes));
#elif VECTOR_BYTES == 32
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)codes));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(codes)));
#else
    /* Scaling puts the exponent right, and normalises what is subnormal. */
    typedef int32_t words __attribute__((vector_size(VECTOR_BYTES)));
    const words code = {(int16_t)codes[0], (int16_t)codes[1], (int16_t)codes[2], (int16_t)codes[3]};
    const words magnitude = code & 0x7fff;
    const words finite = (words)((vector_float32)(magnitude << 13) * 0x1p112F);
    return (vector_float32)(finite | ((magnitude >= 0x7c00) & FLOAT_INFINITY_BITS) |
                            (code & INT32_MIN));
#endif
}

static ALWAYS_INLINE vector_float32 load_bfloat16(const uint16_t *codes)
{
    typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
#if VECTOR_BYTES == 64
    const words code = (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)codes));
#elif VECTOR_BYTES == 32
    const words code = (words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)codes));
#else
    typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2)));
    halves narrow;
    memcpy(&narrow, codes, sizeof narrow);
    const words code = __builtin_convertvector(narrow, words);
#endif
    return (vector_float32)(code << 16);
}

/* The rest take the dtype in which the elements are stored, which is a constant where it matters.
 */

static ALWAYS_INLINE int64_t stored_bytes(accel_dtype dtype)
{
    return dtype == ACCEL_FLOAT64 ? 8 : dtype == ACCEL_FLOAT32 ? 4 : 2;
}

static ALWAYS_INLINE vector_float32 load_float32(accel_dtype dtype, const void *data, int64_t index)
{
    if (dtype == ACCEL_FLOAT16)
        return load_float16((const uint16_t *)data + index);
    if (dtype == ACCEL_BFLOAT16)
        return load_bfloat16((const uint16_t *)data + index);
    vector_float32 vector;
    memcpy(&vector, (const float *)data + index, sizeof vector);
    return vector;
}

static ALWAYS_INLINE vector_float64 load_float64(accel_dtype dtype, const void *data, int64_t index)
{
    (void)dtype;
    vector_float64 vector;
    memcpy(&vector, (const double *)data + index, sizeof vector);
    return vector;
}

static ALWAYS_INLINE float element_float32(accel_dtype dtype, const void *data, int64_t index)
{
    if (dtype == ACCEL_FLOAT32)
        return ((const float *)data)[index];
    const uint16_t code = ((const uint16_t *)data)[index];
    return dtype == ACCEL_FLOAT16 ? float16_widen(code) : bfloat16_widen(code);
}

static ALWAYS_INLINE double element_float64(accel_dtype dtype, const void *data, int64_t index)
{
    (void)dtype;
    return ((const double *)data)[index];
}

/* Calls function(dtype, ...) with a constant for the dtype, which has a copy compiled for each. */
#define SPECIALISED_float64(function, dtype, ...) function(ACCEL_FLOAT64, __VA_ARGS__)
#define SPECIALISED_float32(function, dtype, ...)                                                  \
    ((dtype) == ACCEL_FLOAT32   ? function(ACCEL_FLOAT32, __VA_ARGS__)                             \
     : (dtype) == ACCEL_FLOAT16 ? function(ACCEL_FLOAT16, __VA_ARGS__)                             \
                                : function(ACCEL_BFLOAT16, __VA_ARGS__))

static inline void narrow_row(accel_dtype dtype, uint16_t *codes, const float *values,
                              int64_t count)
{
    if (dtype == ACCEL_FLOAT16) {
        simd_for (int64_t i = 0; i < count; i++)
            codes[i] = float16_narrow(values[i]);
    } else {
        simd_for (int64_t i = 0; i < count; i++)
            codes[i] = bfloat16_narrow(values[i]);
    }
}

#endif
