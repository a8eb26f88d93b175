/* Instruction sets. Each source in isa/ is compiled once for each, and defines a table of inner
 * loops, which ISA_BEST() picks between. Ifuncs would break static links and sanitizers. */
#ifndef ACCEL_KERNELS_ISA_H
#define ACCEL_KERNELS_ISA_H

#include <stdatomic.h>

#include "base/util.h"

/* The baseline is SSE2 on x86-64, and NEON on AArch64. */
enum isa { ISA_UNCHOSEN, ISA_BASELINE, ISA_AVX2, ISA_AVX512 };

/* Relaxed, with no partner: the tables are constant, and threads that race choose alike. */
extern _Atomic(enum isa) isa_chosen;

COLD enum isa isa_choose(void);

/* The best that this processor runs and ACCEL_ISA allows. */
static inline enum isa isa_best(void)
{
    enum isa isa = atomic_load_explicit(&isa_chosen, memory_order_relaxed);
    return likely(isa != ISA_UNCHOSEN) ? isa : isa_choose();
}

#if defined(__x86_64__)
#define ISA_TABLES(name) name##_baseline, name##_avx2, name##_avx512
#define ISA_BEST(name)                                                                             \
    (isa_best() == ISA_AVX512 ? &name##_avx512                                                     \
     : isa_best() == ISA_AVX2 ? &name##_avx2                                                       \
                              : &name##_baseline)
#else
#define ISA_TABLES(name) name##_baseline
#define ISA_BEST(name) (&name##_baseline)
#endif

#endif
