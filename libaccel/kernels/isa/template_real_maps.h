/* Template: the part of template_maps.h that is for reals alone. */
#include <string.h>

#include "kernels/isa/template_math.h"

BINARY_MAP(div, T, (a / b))
BINARY_MAP(relu_gradient, T, (b <= 0 ? 0 : a))
BINARY_MAP(tanh_gradient, T, (a * (1 - b * b)))
BINARY_MAP(sigmoid_gradient, T, (a * b * (1 - b)))
UNARY_MAP(abs, LIBM(fabs)(x))
UNARY_MAP(sign, (x > 0 ? 1 : x < 0 ? -1 : 0))
UNARY_MAP(sqrt, LIBM(sqrt)(x))

/* The last few elements go through the vector function too, as in a block. */
static ALWAYS_INLINE void TYPED(apply_directly)(VECTOR (*f)(VECTOR), T *out, const T *x,
                                                int64_t count)
{
    int64_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        VECTOR values;
        memcpy(&values, x + done, sizeof values);
        values = f(values);
        memcpy(out + done, &values, sizeof values);
    }
    if (done < count) {
        VECTOR values = (VECTOR){0} + 1;
        memcpy(&values, x + done, (size_t)(count - done) * sizeof(T));
        values = f(values);
        memcpy(out + done, &values, (size_t)(count - done) * sizeof(T));
    }
}

#define LIBM_MAP(name)                                                                             \
    static void TYPED(name)(void *const *data, int64_t count)                                      \
    {                                                                                              \
        TYPED(apply_directly)(TYPED(vector_##name), data[0], data[1], count);                      \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are names or statements. */

/* Within a loop over blocks: fills one with function(argument), where x is the last input. */
#define FILL_BLOCK(name, function, argument)                                                       \
    TYPED(block) name;                                                                             \
    TYPED(pad)(&(name), length);                                                                   \
    simd_for (int64_t i = 0; i < length; i++) {                                                    \
        const T x = last[i];                                                                       \
        (name).at[i] = (argument);                                                                 \
    }                                                                                              \
    TYPED(apply)(TYPED(vector_##function), &(name), length);

/* Defines a loop that runs `fills` for each block, and then stores `expression`. There, x is the
 * last of the inputs and first[i] the first. */
#define BLOCK_MAP(name, inputs, fills, expression)                                                 \
    static void TYPED(name)(void *const *data, int64_t count)                                      \
    {                                                                                              \
        for (int64_t done = 0; done < count; done += BLOCK) {                                      \
            const int64_t length = shorter(BLOCK, count - done);                                   \
            T *out = (T *)data[0] + done;                                                          \
            const T *first = (T *)data[1] + done, *last = (T *)data[inputs] + done;                \
            fills simd_for (int64_t i = 0; i < length; i++)                                        \
            {                                                                                      \
                const T x = last[i];                                                               \
                (void)x, (void)first;                                                              \
                out[i] = (expression);                                                             \
            }                                                                                      \
        }                                                                                          \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#define FILL_LOGISTIC(z) FILL_BLOCK(e, exp, TYPED(logistic_exponent)(z))
#define LOGISTIC(z) TYPED(logistic)(z, e.at[i])

#define FILL_ERF FILL_BLOCK(r, erf, (x * (T)M_SQRT1_2))
#define NORMAL_SHARE ((1 + r.at[i]) / 2)
#define FILL_BELL FILL_BLOCK(e, exp, TYPED(tame)(x * x / -2))
#define NORMAL_DENSITY ((T)NORMAL_PEAK * TYPED(keep_normal)(x * x / -2, e.at[i]))

/* clang-format off */
LIBM_MAP(exp)
LIBM_MAP(log)
LIBM_MAP(tanh)
BLOCK_MAP(sigmoid, 1, FILL_LOGISTIC(x), LOGISTIC(x))
BLOCK_MAP(silu, 1, FILL_LOGISTIC(x), x * LOGISTIC(x))
BLOCK_MAP(silu_gradient, 2, FILL_LOGISTIC(x), first[i] * TYPED(gate_slope)(x, LOGISTIC(x), 1))
BLOCK_MAP(normal_share, 1, FILL_ERF, NORMAL_SHARE)
BLOCK_MAP(gelu, 1, FILL_ERF, x * NORMAL_SHARE)
BLOCK_MAP(gelu_gradient, 2, FILL_ERF FILL_BELL, first[i] * (NORMAL_SHARE + x * NORMAL_DENSITY))
BLOCK_MAP(gelu_tanh, 1, FILL_LOGISTIC(TYPED(gelu_z)(x)), x * LOGISTIC(TYPED(gelu_z)(x)))
BLOCK_MAP(gelu_tanh_gradient, 2, FILL_LOGISTIC(TYPED(gelu_z)(x)),
          first[i] * TYPED(gate_slope)(x, LOGISTIC(TYPED(gelu_z)(x)), TYPED(gelu_dz)(x)))
/* clang-format on */

static void TYPED(pow)(void *const *data, int64_t count)
{
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t length = shorter(BLOCK, count - done);
        T *out = (T *)data[0] + done;
        const T *a = (T *)data[1] + done, *b = (T *)data[2] + done;
        TYPED(block) bases, exponents;
        TYPED(pad)(&bases, length);
        TYPED(pad)(&exponents, length);
        int any_other = 0;
        _Pragma("omp simd reduction(|: any_other)") for (int64_t i = 0; i < length; i++)
        {
            const T base = a[i];
            const bool is_small = TYPED(is_small_exponent)(b[i]);
            bases.at[i] = is_small ? 1 : base;
            exponents.at[i] = b[i];
            any_other |= !is_small;
        }
        for (int64_t i = 0; any_other && i * LANES < length; i++)
            bases.vectors[i] = TYPED(vector_pow)(bases.vectors[i], exponents.vectors[i]);
        simd_for (int64_t i = 0; i < length; i++) {
            const T x = a[i], n = b[i], general = bases.at[i];
            const T product = TYPED(small_power)(x, n);
            out[i] = TYPED(is_small_exponent)(n) ? product : general;
        }
    }
}
