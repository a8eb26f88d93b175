/* The inner loops for every processor: SSE2 on x86-64, NEON on AArch64. */
#include "kernels/loops.h"

#define LOOPS loops_baseline
#define VECTOR_BYTES 16
#define LIBMVEC_EXPF "_ZGVbN4v_expf"
#define LIBMVEC_EXP "_ZGVbN2v_exp"
#include "kernels/template_all.h"
