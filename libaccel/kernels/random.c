#include "kernels/random.h"

#include <math.h>

#include "tensor/tensor.h"

/* The output function of the SplitMix64 generator. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

/* The seed is scrambled too, so that neighbouring seeds start far apart. */
static uint64_t draw(uint64_t seed, int64_t n)
{
    return scramble(scramble(seed) + ((uint64_t)n + 1) * 0x9e3779b97f4a7c15U);
}

/* In [0, 1). */
static double draw_fraction(uint64_t seed, int64_t n)
{
    return (double)(draw(seed, n) >> 11) * 0x1p-53;
}

static void store(accel_tensor *out, int64_t i, double value)
{
    if (out->dtype == ACCEL_FLOAT32)
        ((float *)out->data)[i] = (float)value;
    else
        ((double *)out->data)[i] = value;
}

void random_uniform(accel_tensor *out, double low, double high, uint64_t seed)
{
    /* Rounding could otherwise carry a value up to `high` itself. */
    double largest =
        out->dtype == ACCEL_FLOAT32 ? nextafterf((float)high, (float)low) : nextafter(high, low);
    for (int64_t i = 0; i < out->elements; i++) {
        double value = low + (high - low) * draw_fraction(seed, i);
        store(out, i, value < largest ? value : largest);
    }
}

/* The Box-Muller transform, which makes two values from two draws. */
void random_normal(accel_tensor *out, double mean, double deviation, uint64_t seed)
{
    for (int64_t i = 0; i < out->elements; i += 2) {
        double radius = deviation * sqrt(-2 * log(1 - draw_fraction(seed, i)));
        double angle = 2 * M_PI * draw_fraction(seed, i + 1);
        store(out, i, mean + radius * cos(angle));
        if (i + 1 < out->elements)
            store(out, i + 1, mean + radius * sin(angle));
    }
}

/* The Fisher-Yates shuffle, filling as it goes. The remainder's bias is below count / 2^64. */
void random_permutation(accel_tensor *out, uint64_t seed)
{
    int64_t *order = out->data;
    for (int64_t i = 0; i < out->elements; i++) {
        uint64_t other = draw(seed, i) % ((uint64_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}
