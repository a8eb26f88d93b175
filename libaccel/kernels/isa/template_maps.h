/* Template: the inner loops of elementwise ops. */
#include "kernels/isa/template_scan.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types. */

/* Each defines a loop that stores `expression`, of x or of a and b. */
#define UNARY_MAP(name, expression)                                                                \
    static void TYPED(name)(void *const *data, int64_t count)                                      \
    {                                                                                              \
        T *out = data[0];                                                                          \
        const T *in = data[1];                                                                     \
        simd_for (int64_t i = 0; i < count; i++) {                                                 \
            const T x = in[i];                                                                     \
            out[i] = (T)(expression);                                                              \
        }                                                                                          \
    }

#define BINARY_MAP(name, Result, expression)                                                       \
    static void TYPED(name)(void *const *data, int64_t count)                                      \
    {                                                                                              \
        Result *out = data[0];                                                                     \
        const T *left = data[1], *right = data[2];                                                 \
        simd_for (int64_t i = 0; i < count; i++) {                                                 \
            const T a = left[i], b = right[i];                                                     \
            out[i] = (Result)(expression);                                                         \
        }                                                                                          \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

BINARY_MAP(add, T, ((WRAPPING)a + (WRAPPING)b))
BINARY_MAP(sub, T, ((WRAPPING)a - (WRAPPING)b))
BINARY_MAP(mul, T, ((WRAPPING)a * (WRAPPING)b))
BINARY_MAP(minimum, T, TYPED(pick)(false, a, b))
BINARY_MAP(maximum, T, TYPED(pick)(true, a, b))
BINARY_MAP(equal, uint8_t, (a == b))
BINARY_MAP(not_equal, uint8_t, (a != b))
BINARY_MAP(less, uint8_t, (a < b))
BINARY_MAP(less_equal, uint8_t, (a <= b))
UNARY_MAP(neg, (-(WRAPPING)x))
UNARY_MAP(relu, (x < 0 ? 0 : x)) /* this way round, NaN stays NaN */

#if IS_REAL
#include "kernels/isa/template_real_maps.h"
#else
BINARY_MAP(pow, T, TYPED(power)(a, b))
UNARY_MAP(abs, (x < 0 ? -(WRAPPING)x : (WRAPPING)x))
#endif

static map_loop *const TYPED(maps)[MAP_LIMIT] = {
    [MAP_ADD] = TYPED(add),
    [MAP_SUB] = TYPED(sub),
    [MAP_MUL] = TYPED(mul),
    [MAP_MINIMUM] = TYPED(minimum),
    [MAP_MAXIMUM] = TYPED(maximum),
    [MAP_EQUAL] = TYPED(equal),
    [MAP_NOT_EQUAL] = TYPED(not_equal),
    [MAP_LESS] = TYPED(less),
    [MAP_LESS_EQUAL] = TYPED(less_equal),
    [MAP_NEG] = TYPED(neg),
    [MAP_ABS] = TYPED(abs),
    [MAP_RELU] = TYPED(relu),
    [MAP_POW] = TYPED(pow),
#if IS_REAL
    [MAP_DIV] = TYPED(div),
    [MAP_SIGN] = TYPED(sign),
    [MAP_RELU_GRADIENT] = TYPED(relu_gradient),
    [MAP_TANH_GRADIENT] = TYPED(tanh_gradient),
    [MAP_SIGMOID_GRADIENT] = TYPED(sigmoid_gradient),
    [MAP_SQRT] = TYPED(sqrt),
    [MAP_EXP] = TYPED(exp),
    [MAP_LOG] = TYPED(log),
    [MAP_TANH] = TYPED(tanh),
    [MAP_SIGMOID] = TYPED(sigmoid),
    [MAP_SILU] = TYPED(silu),
    [MAP_NORMAL_SHARE] = TYPED(normal_share),
    [MAP_GELU] = TYPED(gelu),
    [MAP_GELU_TANH] = TYPED(gelu_tanh),
    [MAP_SILU_GRADIENT] = TYPED(silu_gradient),
    [MAP_GELU_GRADIENT] = TYPED(gelu_gradient),
    [MAP_GELU_TANH_GRADIENT] = TYPED(gelu_tanh_gradient),
#endif
};
