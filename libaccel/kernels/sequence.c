#include "kernels/sequence.h"

#include <math.h>

#include "kernels/convert.h"
#include "kernels/narrow.h"
#include "kernels/parallel.h"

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

enum { CHUNK = 256 }; /* even, so that no pair of normal values is split */

struct sequence {
    accel_tensor *out;
    /* Makes values [first, first + count), and may write one more if that count is odd. */
    void (*make)(const struct sequence *sequence, int64_t first, int64_t count, double *values);
    double offset, scale, largest;
    uint64_t seed;
};

static void make_range(void *argument, int64_t begin, int64_t end)
{
    const struct sequence *sequence = argument;
    double values[CHUNK];
    for (; begin < end; begin += CHUNK) {
        const int64_t count = shorter(CHUNK, end - begin);
        sequence->make(sequence, begin, count, values);
        convert_store(sequence->out, begin, values, count);
    }
}

static void make_all(struct sequence sequence)
{
    parallel_for(sequence.out->device, sequence.out->elements, 16 * CHUNK, make_range, &sequence);
}

static void make_steps(const struct sequence *steps, int64_t first, int64_t count, double *values)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = steps->offset + steps->scale * (double)(first + i);
}

void sequence_steps(accel_tensor *out, double start, double step)
{
    make_all((struct sequence){out, make_steps, .offset = start, .scale = step});
}

static void make_uniform(const struct sequence *range, int64_t first, int64_t count, double *values)
{
    for (int64_t i = 0; i < count; i++) {
        double value = range->offset + range->scale * draw_fraction(range->seed, first + i);
        values[i] = value < range->largest ? value : range->largest;
    }
}

/* The dtype's next value from `high` towards `low`, once both are rounded to it. */
static double next_below(accel_dtype dtype, double high, double low)
{
    if (dtype == ACCEL_FLOAT64)
        return nextafter(high, low);
    if (dtype == ACCEL_FLOAT32)
        return nextafterf((float)high, (float)low);
    high = convert_round(dtype, high);
    if (high == convert_round(dtype, low))
        return high;
    /* A code is a sign and a magnitude, and -0 is the zero to step down from. */
    const float from = high == 0 ? -0.0F : (float)high;
    const int step = high > 0 ? -1 : 1;
    return dtype == ACCEL_FLOAT16 ? float16_widen((uint16_t)(float16_narrow(from) + step))
                                  : bfloat16_widen((uint16_t)(bfloat16_narrow(from) + step));
}

void sequence_uniform(accel_tensor *out, double low, double high, uint64_t seed)
{
    /* Rounding could otherwise carry a value up to `high` itself. */
    const double largest = next_below(out->dtype, high, low);
    make_all((struct sequence){out, make_uniform, low, high - low, largest, seed});
}

/* The Box-Muller transform, which makes two values from two draws. */
static void make_normal(const struct sequence *bell, int64_t first, int64_t count, double *values)
{
    for (int64_t i = 0; i < count; i += 2) {
        double radius = bell->scale * sqrt(-2 * log(1 - draw_fraction(bell->seed, first + i)));
        double angle = 2 * M_PI * draw_fraction(bell->seed, first + i + 1);
        values[i] = bell->offset + radius * cos(angle);
        values[i + 1] = bell->offset + radius * sin(angle);
    }
}

void sequence_normal(accel_tensor *out, double mean, double deviation, uint64_t seed)
{
    make_all((struct sequence){out, make_normal, .offset = mean, .scale = deviation, .seed = seed});
}

/* The Fisher-Yates shuffle, filling as it goes. The remainder's bias is below count / 2^64. */
void sequence_permutation(accel_tensor *out, uint64_t seed)
{
    int64_t *order = out->data;
    for (int64_t i = 0; i < out->elements; i++) {
        uint64_t other = draw(seed, i) % ((uint64_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}
