/* The instruction set that a source in this folder is being compiled for.
 *
 * rules.mk gives each compilation its -m flags. A target attribute would not do: clang then passes
 * wide vectors on the stack, and libmvec expects them in registers.
 *
 * A template_*.h is included once for each element type. It calls the type T, and gives its
 * functions TYPED names. */
#ifndef ACCEL_KERNELS_ISA_TARGET_H
#define ACCEL_KERNELS_ISA_TARGET_H

#include "base/util.h"

/* ISA_TABLE names this compilation's table. LIBMVEC_FLOAT and LIBMVEC_DOUBLE start the names of
 * glibc's functions for vectors of this width. */
#if defined(FOR_avx512)
#define ISA_TABLE(name) name##_avx512
#define VECTOR_BYTES 64
#define LIBMVEC_FLOAT "_ZGVeN16"
#define LIBMVEC_DOUBLE "_ZGVeN8"
#elif defined(FOR_avx2)
#define ISA_TABLE(name) name##_avx2
#define VECTOR_BYTES 32
#define LIBMVEC_FLOAT "_ZGVdN8"
#define LIBMVEC_DOUBLE "_ZGVdN4"
#elif defined(__aarch64__)
#define ISA_TABLE(name) name##_baseline
#define VECTOR_BYTES 16
#define LIBMVEC_FLOAT "_ZGVnN4"
#define LIBMVEC_DOUBLE "_ZGVnN2"
#else
#define ISA_TABLE(name) name##_baseline
#define VECTOR_BYTES 16
#define LIBMVEC_FLOAT "_ZGVbN4"
#define LIBMVEC_DOUBLE "_ZGVbN2"
#endif

/* The loop's iterations are independent, even if an input is the output. */
#define simd_for _Pragma("omp simd") for
/* Lets the small arrays that the loop indexes live in registers. */
#if defined(SANITIZED)
#define unrolled_for for /* checks on every unrolled access take minutes to compile */
#elif defined(__clang__)
#define unrolled_for _Pragma("clang loop unroll(full)") for
#else
#define unrolled_for _Pragma("GCC unroll 16") for
#endif

/* Elements of each size, whatever their dtype and alignment. */
typedef uint8_t bytes1;
typedef uint16_t bytes2 __attribute__((may_alias, aligned(1)));
typedef uint32_t bytes4 __attribute__((may_alias, aligned(1)));
typedef uint64_t bytes8 __attribute__((may_alias, aligned(1)));
typedef unsigned __int128 bytes16 __attribute__((may_alias, aligned(1)));

/* Initialises an array, indexed by size, of the functions name_1 to name_16. */
#define BY_SIZE(name)                                                                              \
    {                                                                                              \
        [1] = name##_1, [2] = name##_2, [4] = name##_4, [8] = name##_8, [16] = name##_16           \
    }

#endif
