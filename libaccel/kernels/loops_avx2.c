/* The inner loops for AVX2 with FMA. */
#include "kernels/loops.h"

#if defined(__x86_64__)

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define LOOPS loops_avx2
#define VECTOR_BYTES 32
#define LIBMVEC_EXPF "_ZGVdN8v_expf"
#define LIBMVEC_EXP "_ZGVdN4v_exp"
#include "kernels/template_all.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif

#endif
