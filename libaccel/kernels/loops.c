/* Picks the instruction set. */
#include "kernels/loops.h"

#include <stdlib.h>
#include <string.h>

static const struct loops *choose(void)
{
#if defined(__x86_64__)
    const char *limit = getenv("ACCEL_ISA");
    bool allow_avx2 = !limit || strcmp(limit, "baseline") != 0;
    bool allow_avx512 = !limit || strcmp(limit, "avx2") != 0;

    __builtin_cpu_init();
    if (allow_avx2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
        return allow_avx512 && has_avx512 ? &loops_avx512 : &loops_avx2;
    }
#endif
    return &loops_baseline;
}

const struct loops *loops_best(void)
{
    /* Relaxed, with no partner: the tables are constant, and threads that race choose alike. */
    static _Atomic(const struct loops *) chosen;
    const struct loops *loops = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (unlikely(!loops)) {
        loops = choose();
        atomic_store_explicit(&chosen, loops, memory_order_relaxed);
    }
    return loops;
}
