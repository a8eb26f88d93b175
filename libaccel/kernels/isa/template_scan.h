/* Template: the total and the extremes of dense numbers. */

#ifndef ACCEL_KERNELS_ISA_TEMPLATE_SCAN_H
#define ACCEL_KERNELS_ISA_TEMPLATE_SCAN_H

enum { PARTS = 32 }; /* partial results, so that no vector operation waits for the one before */

/* Declares `total`: the sum of `term`, in which i is an index below `count`. */
#define SUM_OVER(total, count, term)                                                               \
    TOTAL total = 0;                                                                               \
    {                                                                                              \
        int64_t done = 0;                                                                          \
        if ((count) >= PARTS) {                                                                    \
            TOTAL parts[PARTS] = {0};                                                              \
            for (; done + PARTS <= (count); done += PARTS) {                                       \
                _Pragma("GCC unroll 32") for (int part = 0; part < PARTS; part++)                  \
                {                                                                                  \
                    const int64_t i = done + part;                                                 \
                    parts[part] += (TOTAL)(term);                                                  \
                }                                                                                  \
            }                                                                                      \
            unrolled_for (int part = 0; part < PARTS / 4; part++)                                  \
                (total) += (parts[part] + parts[part + PARTS / 4]) +                               \
                           (parts[part + PARTS / 2] + parts[part + PARTS / 4 * 3]);                \
        }                                                                                          \
        for (int64_t i = done; i < (count); i++)                                                   \
            (total) += (TOTAL)(term);                                                              \
    }

#endif

#include "kernels/template_formulas.h"

static inline TOTAL TYPED(total)(const T *x, int64_t count)
{
    SUM_OVER(total, count, x[i])
    return total;
}

/* Of at least one number. */
static ALWAYS_INLINE T TYPED(extreme)(bool largest, const T *x, int64_t count)
{
    T parts[PARTS];
    if (count >= PARTS) {
        /* Starting with the last few does no harm if some of them come up again. */
        simd_for (int part = 0; part < PARTS; part++)
            parts[part] = x[count - PARTS + part];
        for (int64_t done = 0; done + PARTS < count; done += PARTS) {
            simd_for (int part = 0; part < PARTS; part++)
                parts[part] = TYPED(pick)(largest, parts[part], x[done + part]);
        }
        simd_for (int part = 0; part < PARTS / 2; part++)
            parts[part] = TYPED(pick)(largest, parts[part], parts[part + PARTS / 2]);
        simd_for (int part = 0; part < PARTS / 4; part++)
            parts[part] = TYPED(pick)(largest, parts[part], parts[part + PARTS / 4]);
        x = parts;
        count = PARTS / 4;
    }
    T extreme = x[0];
    for (int64_t i = 1; i < count; i++)
        extreme = TYPED(pick)(largest, extreme, x[i]);
    return extreme;
}
