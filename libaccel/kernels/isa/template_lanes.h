/* Template: softmax and the norms, on one lane of reals. */
#include "kernels/isa/template_math.h"
#include "kernels/isa/template_scan.h"

static T TYPED(largest)(const T *x, int64_t count)
{
    return TYPED(extreme)(true, x, count);
}

/* The sum of exp(x - shift), whose terms also go to `out` unless that is NULL. */
static double TYPED(sum_exp)(T *out, const T *x, int64_t count, T shift)
{
    double total = 0;
    for (int64_t done = 0; done < count; done += BLOCK, x += BLOCK) {
        const int64_t length = shorter(BLOCK, count - done);
        TYPED(block) block;
        TYPED(pad)(&block, length);
        simd_for (int64_t i = 0; i < length; i++)
            block.at[i] = TYPED(tame)(x[i] - shift);
        TYPED(apply)(TYPED(vector_exp), &block, length);
        T *terms = out ? out + done : block.at;
        simd_for (int64_t i = 0; i < length; i++)
            terms[i] = TYPED(keep_normal)(x[i] - shift, block.at[i]);
        total += TYPED(total)(terms, length);
    }
    return total;
}

static void TYPED(scaled_softmax)(T *out, const T *x, int64_t count, T factor)
{
    const T scale = (T)(factor / TYPED(sum_exp)(out, x, count, TYPED(largest)(x, count)));
    simd_for (int64_t i = 0; i < count; i++)
        out[i] *= scale;
}

static void TYPED(softmax)(const struct lane *lane)
{
    TYPED(scaled_softmax)(lane->data[0], lane->data[1], lane->count, 1);
}

/* Two subtractions, since adding the logarithm to a large maximum would round it away. */
static void TYPED(log_softmax)(const struct lane *lane)
{
    T *out = lane->data[0];
    const T *x = lane->data[1];
    const int64_t count = lane->count;
    const T largest = TYPED(largest)(x, count);
    const T log_total = (T)log(TYPED(sum_exp)(NULL, x, count, largest));
    simd_for (int64_t i = 0; i < count; i++)
        out[i] = (x[i] - largest) - log_total;
}

static void TYPED(softmax_gradient)(const struct lane *lane)
{
    T *out = lane->data[0];
    const T *g = lane->data[1], *y = lane->data[2];
    const int64_t count = lane->count;
    SUM_OVER(total, count, g[i] * y[i])
    const T expected = (T)total;
    simd_for (int64_t i = 0; i < count; i++)
        out[i] = y[i] * (g[i] - expected);
}

static void TYPED(cross_entropy)(const struct lane *lane)
{
    T *loss = lane->data[0];
    const T *x = lane->data[1];
    const T largest = TYPED(largest)(x, lane->count);
    *loss = (T)log(TYPED(sum_exp)(NULL, x, lane->count, largest)) - (x[lane->label] - largest);
}

static void TYPED(cross_entropy_gradient)(const struct lane *lane)
{
    T *out = lane->data[0];
    const T g = *(const T *)lane->data[2];
    TYPED(scaled_softmax)(out, lane->data[1], lane->count, g);
    out[lane->label] -= g;
}

/* A normalised element is (x - centre) * scale. */
typedef struct {
    T centre, scale;
} TYPED(moments);

static TYPED(moments) TYPED(moments_of)(const struct lane *lane)
{
    const T *x = lane->data[1];
    const int64_t count = lane->count;
    const double mean = lane->norm.centres ? TYPED(total)(x, count) / (double)count : 0;
    SUM_OVER(squares, count, (x[i] - mean) * (x[i] - mean))
    return (TYPED(moments)){(T)mean, (T)(1 / sqrt(squares / (double)count + lane->norm.epsilon))};
}

static void TYPED(norm)(const struct lane *lane)
{
    T *out = lane->data[0];
    const T *x = lane->data[1], *weight = lane->data[2], *bias = lane->data[3];
    const int64_t count = lane->count;
    const TYPED(moments) moments = TYPED(moments_of)(lane);
    const T centre = moments.centre, scale = moments.scale;
    if (weight && bias) {
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = (x[i] - centre) * scale * weight[i] + bias[i];
    } else if (weight) {
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = (x[i] - centre) * scale * weight[i];
    } else if (bias) {
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = (x[i] - centre) * scale + bias[i];
    } else {
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = (x[i] - centre) * scale;
    }
}

/* With y the normalised x, and h = g * weight: scale * (h - mean(h) - y * mean(h * y)). Without
 * centring, mean(h) drops out. */
static void TYPED(norm_gradient)(const struct lane *lane)
{
    T *out = lane->data[0];
    const T *x = lane->data[1], *h = lane->data[2], *weight = lane->data[3];
    const int64_t count = lane->count;
    const TYPED(moments) moments = TYPED(moments_of)(lane);
    const T centre = moments.centre, scale = moments.scale;
    if (weight) {
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = h[i] * weight[i];
        h = out;
    }
    SUM_OVER(products, count, h[i] * ((x[i] - centre) * scale))
    const T slope = (T)(products / (double)count);
    const T level = lane->norm.centres ? (T)(TYPED(total)(h, count) / (double)count) : 0;
    simd_for (int64_t i = 0; i < count; i++)
        out[i] = scale * (h[i] - level - (x[i] - centre) * scale * slope);
}

static lane_loop *const TYPED(lanes)[LANE_LIMIT] = {
    [LANE_SOFTMAX] = TYPED(softmax),
    [LANE_LOG_SOFTMAX] = TYPED(log_softmax),
    [LANE_SOFTMAX_GRADIENT] = TYPED(softmax_gradient),
    [LANE_CROSS_ENTROPY] = TYPED(cross_entropy),
    [LANE_CROSS_ENTROPY_GRADIENT] = TYPED(cross_entropy_gradient),
    [LANE_NORM] = TYPED(norm),
    [LANE_NORM_GRADIENT] = TYPED(norm_gradient),
};
