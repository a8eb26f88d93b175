#include "kernels/isa.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

_Atomic(enum isa) isa_chosen;

static enum isa detect(void)
{
#if defined(__x86_64__)
    const char *limit = getenv("ACCEL_ISA");
    bool allow_avx2 = !limit || strcmp(limit, "baseline") != 0;
    bool allow_avx512 = !limit || strcmp(limit, "avx2") != 0;

    __builtin_cpu_init();
    /* Every processor with these two has F16C too, which not every compiler can ask about. */
    if (allow_avx2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
        return allow_avx512 && has_avx512 ? ISA_AVX512 : ISA_AVX2;
    }
#endif
    return ISA_BASELINE;
}

enum isa isa_choose(void)
{
    enum isa isa = detect();
    atomic_store_explicit(&isa_chosen, isa, memory_order_relaxed);
    return isa;
}
