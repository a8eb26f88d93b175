/* The inner loops for AVX-512. */
#include "kernels/loops.h"

#if defined(__x86_64__)

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("fma,avx512f,avx512dq,avx512bw,avx512vl"))),    \
                             apply_to = function)
#else
#pragma GCC target("fma,avx512f,avx512dq,avx512bw,avx512vl")
#endif

#define LOOPS loops_avx512
#define VECTOR_BYTES 64
#define LIBMVEC_EXPF "_ZGVeN16v_expf"
#define LIBMVEC_EXP "_ZGVeN8v_exp"
#include "kernels/template_all.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif

#endif
