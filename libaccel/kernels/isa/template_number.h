/* Template: the loops for one element type. It undefines its parameters at the end. */

/* Inlining these two turns `f` into plain arithmetic, which the compiler can then vectorise. */
static ALWAYS_INLINE void TYPED(unary)(const struct row *row, T (*f)(T))
{
    T *out = row->data[0];
    const T *x = row->data[1];
    const int64_t count = row->count, out_step = row->step[0], x_step = row->step[1];
    if (out_step == 1 && x_step == 1) {
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = f(x[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            out[i * out_step] = f(x[i * x_step]);
    }
}

static ALWAYS_INLINE void TYPED(binary)(const struct row *row, T (*f)(T, T))
{
    T *out = row->data[0];
    const T *a = row->data[1], *b = row->data[2];
    const int64_t count = row->count, out_step = row->step[0];
    const int64_t a_step = row->step[1], b_step = row->step[2];
    if (out_step == 1 && a_step == 1 && b_step == 1) {
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = f(a[i], b[i]);
    } else if (out_step == 1 && a_step == 1 && b_step == 0) {
        const T scalar = *b;
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = f(a[i], scalar);
    } else if (out_step == 1 && a_step == 0 && b_step == 1) {
        const T scalar = *a;
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = f(scalar, b[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            out[i * out_step] = f(a[i * a_step], b[i * b_step]);
    }
}

#define UNARY_MAP(name, expression)                                                                \
    static ALWAYS_INLINE T TYPED(name##_one)(T x)                                                  \
    {                                                                                              \
        return (T)(expression);                                                                    \
    }                                                                                              \
    static void TYPED(name)(const struct row *row)                                                 \
    {                                                                                              \
        TYPED(unary)(row, TYPED(name##_one));                                                      \
    }

#define BINARY_MAP(name, expression)                                                               \
    static ALWAYS_INLINE T TYPED(name##_one)(T a, T b)                                             \
    {                                                                                              \
        return (T)(expression);                                                                    \
    }                                                                                              \
    static void TYPED(name)(const struct row *row)                                                 \
    {                                                                                              \
        TYPED(binary)(row, TYPED(name##_one));                                                     \
    }

BINARY_MAP(add, ((WRAPPING)a + (WRAPPING)b))
BINARY_MAP(sub, ((WRAPPING)a - (WRAPPING)b))
BINARY_MAP(mul, ((WRAPPING)a * (WRAPPING)b))
BINARY_MAP(relu_gradient, (b > 0 ? a : 0))
UNARY_MAP(neg, (-(WRAPPING)x))
UNARY_MAP(relu, (x < 0 ? 0 : x)) /* this way round, NaN stays NaN */

static void TYPED(equal)(const struct row *row)
{
    uint8_t *out = row->data[0];
    const T *a = row->data[1], *b = row->data[2];
    const int64_t count = row->count, out_step = row->step[0];
    const int64_t a_step = row->step[1], b_step = row->step[2];
    if (out_step == 1 && a_step == 1 && b_step == 1) {
        simd_for (int64_t i = 0; i < count; i++)
            out[i] = a[i] == b[i];
    } else {
        for (int64_t i = 0; i < count; i++)
            out[i * out_step] = a[i * a_step] == b[i * b_step];
    }
}

#if IS_REAL
#define TOTAL double /* a float32 total would stop growing after 2^24 equal terms */
#else
#define TOTAL WRAPPING
#endif

static TOTAL TYPED(total)(const T *x, int64_t step, int64_t count)
{
    enum { PARTS = 16 };
    TOTAL total = 0;
    int64_t i = 0;
    if (step == 1 && count >= PARTS) {
        TOTAL parts[PARTS] = {0};
        for (; i + PARTS <= count; i += PARTS) {
            unrolled_for (int part = 0; part < PARTS; part++)
                parts[part] += (TOTAL)x[i + part];
        }
        for (int part = 0; part < PARTS; part++)
            total += parts[part];
    }
    for (; i < count; i++)
        total += (TOTAL)x[i * step];
    return total;
}

static void TYPED(sum)(const struct row *row)
{
    T *out = row->data[1];
    if (row->step[1] == 0) {
        *out = (T)((TOTAL)*out + TYPED(total)(row->data[0], row->step[0], row->count));
        return;
    }
    struct row addition = {
        row->count, {out, out, row->data[0]}, {row->step[1], row->step[1], row->step[0]}};
    TYPED(add)(&addition);
}

static int64_t TYPED(argmax)(const struct row *row)
{
    const T *x = row->data[0];
    const int64_t step = row->step[0];
    int64_t best = 0;
    T largest = *x;
    for (int64_t i = 0; i < row->count; i++) {
#if IS_REAL
        if (isnan(x[i * step]))
            return i;
#endif
        if (x[i * step] > largest) {
            largest = x[i * step];
            best = i;
        }
    }
    return best;
}

#if IS_REAL
typedef T TYPED(vector) __attribute__((vector_size(VECTOR_BYTES)));
#define VECTOR TYPED(vector)
#define LANES ((int64_t)(VECTOR_BYTES / sizeof(T)))

BINARY_MAP(div, (a / b))
#include "kernels/isa/template_real.h"
#endif

static const struct number_loops TYPED(loops) = {
    .map[MAP_ADD] = TYPED(add),
    .map[MAP_SUB] = TYPED(sub),
    .map[MAP_MUL] = TYPED(mul),
    .map[MAP_EQUAL] = TYPED(equal),
    .map[MAP_NEG] = TYPED(neg),
    .map[MAP_RELU] = TYPED(relu),
    .map[MAP_RELU_GRADIENT] = TYPED(relu_gradient),
    .sum = TYPED(sum),
    .argmax = TYPED(argmax),
#if IS_REAL
    .map[MAP_DIV] = TYPED(div),
    .map[MAP_EXP] = TYPED(exp),
    .sum_wide = TYPED(sum_wide),
    .softmax = TYPED(softmax),
    .log_softmax = TYPED(log_softmax),
    .cross_entropy = TYPED(cross_entropy),
#endif
};

#undef T
#undef WRAPPING
#undef TYPED
#undef IS_REAL
#undef LIBM
#undef VECTOR_EXP
#undef TOTAL
#undef VECTOR
#undef LANES
