#include "kernels/sequence.h"

#include <math.h>

#include "kernels/convert.h"
#include "kernels/narrow.h"
#include "kernels/parallel.h"

enum { CHUNK = 256 }; /* even, so that no pair of normal values is split */

struct filling {
    accel_tensor *out;
    struct series series;
};

static void fill_range(void *argument, int64_t begin, int64_t end)
{
    const struct filling *filling = argument;
    const struct series series = filling->series;
    double values[CHUNK];
    for (; begin < end; begin += CHUNK) {
        const int64_t count = shorter(CHUNK, end - begin);
        series_make(&series, begin, count, values);
        convert_store(filling->out, begin, values, count);
    }
}

void sequence_fill(accel_tensor *out, struct series series)
{
    parallel_for(out->device, out->elements, 16 * CHUNK, fill_range,
                 &(struct filling){out, series});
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

struct series sequence_uniform(accel_dtype dtype, double low, double high, uint64_t seed)
{
    /* Rounding could otherwise carry a value up to `high` itself. */
    return (struct series){SERIES_UNIFORM, low, high - low, next_below(dtype, high, low), seed};
}

/* The Fisher-Yates shuffle, filling as it goes. The remainder's bias is below count / 2^64. */
void sequence_shuffle(int64_t *order, int64_t count, uint64_t seed)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t other = draw(seed, i) % ((uint64_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

void sequence_permutation(accel_tensor *out, uint64_t seed)
{
    sequence_shuffle(out->data, out->elements, seed);
}
