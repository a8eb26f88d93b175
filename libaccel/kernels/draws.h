/* The values of sequences, each from its number alone, for the host and for GPUs. */
#ifndef ACCEL_KERNELS_DRAWS_H
#define ACCEL_KERNELS_DRAWS_H

#include <math.h>

#include "base/util.h"

enum series_kind { SERIES_STEPS, SERIES_UNIFORM, SERIES_NORMAL };

/* Steps, fractions or standard normal values, times `scale`, plus `offset`. */
struct series {
    enum series_kind kind;
    double offset, scale;
    double largest; /* of uniform values */
    uint64_t seed;
};

/* The output function of the SplitMix64 generator. */
static ALWAYS_INLINE uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

/* The seed is scrambled too, so that neighbouring seeds start far apart. */
static ALWAYS_INLINE uint64_t draw(uint64_t seed, int64_t n)
{
    return scramble(scramble(seed) + ((uint64_t)n + 1) * 0x9e3779b97f4a7c15U);
}

/* In [0, 1). */
static ALWAYS_INLINE double draw_fraction(uint64_t seed, int64_t n)
{
    return (double)(draw(seed, n) >> 11) * 0x1p-53;
}

static ALWAYS_INLINE double series_step(const struct series *steps, int64_t n)
{
    return steps->offset + steps->scale * (double)n;
}

static ALWAYS_INLINE double series_uniform(const struct series *range, int64_t n)
{
    const double value = range->offset + range->scale * draw_fraction(range->seed, n);
    return value < range->largest ? value : range->largest;
}

/* The Box-Muller transform, which makes values n and n + 1, for an even n, from two draws. */
static ALWAYS_INLINE void series_normal(const struct series *bell, int64_t n, double *pair)
{
    const double radius = bell->scale * sqrt(-2 * log(1 - draw_fraction(bell->seed, n)));
    const double angle = 2 * M_PI * draw_fraction(bell->seed, n + 1);
    pair[0] = bell->offset + radius * cos(angle);
    pair[1] = bell->offset + radius * sin(angle);
}

/* Makes values [first, first + count), from an even `first`. It may write one more if that count is
 * odd. */
static ALWAYS_INLINE void series_make(const struct series *series, int64_t first, int64_t count,
                                      double *values)
{
    if (series->kind == SERIES_STEPS) {
        for (int64_t i = 0; i < count; i++)
            values[i] = series_step(series, first + i);
    } else if (series->kind == SERIES_UNIFORM) {
        for (int64_t i = 0; i < count; i++)
            values[i] = series_uniform(series, first + i);
    } else {
        for (int64_t i = 0; i < count; i += 2)
            series_normal(series, first + i, values + i);
    }
}

#endif
