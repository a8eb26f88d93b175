/* The inner loops for AVX2 with FMA.
 *
 * rules.mk gives this file its -m flags. A target attribute would not do: clang then passes wide
 * vectors on the stack, and libmvec expects them in registers. */
#include "kernels/loops.h"

#if defined(__AVX2__)
#define LOOPS loops_avx2
#define VECTOR_BYTES 32
#define LIBMVEC_EXPF "_ZGVdN8v_expf"
#define LIBMVEC_EXP "_ZGVdN4v_exp"
#include "kernels/template_all.h"
#endif
