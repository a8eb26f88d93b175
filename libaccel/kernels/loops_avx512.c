/* The inner loops for AVX-512.
 *
 * rules.mk gives this file its -m flags. A target attribute would not do: clang then passes wide
 * vectors on the stack, and libmvec expects them in registers. */
#include "kernels/loops.h"

#if defined(__AVX512F__)
#define LOOPS loops_avx512
#define VECTOR_BYTES 64
#define LIBMVEC_EXPF "_ZGVeN16v_expf"
#define LIBMVEC_EXP "_ZGVeN8v_exp"
#include "kernels/template_all.h"
#endif
