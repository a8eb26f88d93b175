/* Every op, as Python sees it. python/accel/_compute.pyi has their types. */
#include <accel/ops.h>

#include "python/src/masks.h"
#include "python/src/op_forms.h"

#define FUNCTION false
#define METHOD true

/* clang-format off */
const struct op op_table[] = {
    {"scalar", &SCALAR, FUNCTION, {NULL},
     "A tensor of rank 0: int64 for an int and float32 for a float, unless dtype says "
     "otherwise."},
    {"fill", &FILL, FUNCTION, {NULL},
     "A tensor with the value in every element: int64 for an int and float32 for a float, "
     "unless dtype says otherwise."},
    {"arange", &ARANGE, FUNCTION, {NULL},
     "The vector start, start + step, ... up to but without stop. As with range(), a single "
     "bound is the stop."},
    {"random_uniform", &UNIFORM, FUNCTION, {.random = accel_random_uniform},
     "Reals from [low, high), float32 by default. The same seed gives the same values, and "
     "None a new one each time."},
    {"random_normal", &NORMAL, FUNCTION, {.random = accel_random_normal},
     "Reals from a normal distribution, float32 by default. The same seed gives the same "
     "values, and None a new one each time."},
    {"random_permutation", &PERMUTATION, FUNCTION, {NULL},
     "The int64 values 0 to count - 1, shuffled."},

    {"add", &BINARY, FUNCTION, {.binary = accel_add}, "a + b."},
    {"sub", &BINARY, FUNCTION, {.binary = accel_sub}, "a - b."},
    {"mul", &BINARY, FUNCTION, {.binary = accel_mul}, "a * b."},
    {"div", &BINARY, FUNCTION, {.binary = accel_div}, "a / b, for reals."},
    {"pow", &BINARY, FUNCTION, {.binary = accel_pow}, "a ** b."},
    {"minimum", &BINARY, FUNCTION, {.binary = accel_minimum},
     "The smaller of each pair; NaN if either is."},
    {"maximum", &BINARY, FUNCTION, {.binary = accel_maximum},
     "The larger of each pair; NaN if either is."},
    {"neg", &UNARY, FUNCTION, {.unary = accel_neg}, "-x."},
    {"abs", &UNARY, METHOD, {.unary = accel_abs}, "The absolute values."},
    {"relu", &UNARY, METHOD, {.unary = accel_relu}, "maximum(x, 0)."},
    {"exp", &UNARY, METHOD, {.unary = accel_exp}, "e ** x."},
    {"log", &UNARY, METHOD, {.unary = accel_log}, "The natural logarithms."},
    {"sqrt", &UNARY, METHOD, {.unary = accel_sqrt}, "The square roots."},
    {"tanh", &UNARY, METHOD, {.unary = accel_tanh}, "The hyperbolic tangents."},
    {"sigmoid", &UNARY, METHOD, {.unary = accel_sigmoid}, "1 / (1 + exp(-x))."},
    {"silu", &UNARY, METHOD, {.unary = accel_silu}, "x * sigmoid(x)."},
    {"gelu", &UNARY, METHOD, {.unary = accel_gelu}, "x * (1 + erf(x / sqrt(2))) / 2."},
    {"gelu_tanh", &UNARY, METHOD, {.unary = accel_gelu_tanh},
     "The approximation of gelu() by tanh, which GPT-2 uses."},
    {"equal", &COMPARISON, FUNCTION, {.binary = accel_equal}, "a == b, as bool."},
    {"not_equal", &COMPARISON, FUNCTION, {.binary = accel_not_equal}, "a != b, as bool."},
    {"less", &COMPARISON, FUNCTION, {.binary = accel_less}, "a < b, as bool."},
    {"less_equal", &COMPARISON, FUNCTION, {.binary = accel_less_equal}, "a <= b, as bool."},
    {"greater", &COMPARISON, FUNCTION, {.binary = accel_greater}, "a > b, as bool."},
    {"greater_equal", &COMPARISON, FUNCTION, {.binary = accel_greater_equal}, "a >= b, as bool."},
    {"where", &WHERE, FUNCTION, {.ternary = accel_where},
     "a where the bool condition is true, and b elsewhere. All three broadcast."},
    {"cast", &CAST, METHOD, {NULL},
     "x in another dtype. Integers wrap; reals become integers by dropping the fraction and "
     "saturating."},

    {"sum", &REDUCTION, METHOD, {.reduce = sum_or_count},
     "The sum over an axis, several, or all. That of bool is an int64 count."},
    {"any", &REDUCTION, METHOD, {.reduce = any_true}, "Whether some element is not zero."},
    {"all", &REDUCTION, METHOD, {.reduce = all_true}, "Whether no element is zero."},
    {"mean", &REDUCTION, METHOD, {.reduce = accel_mean},
     "The mean of reals over an axis, several, or all."},
    {"max", &REDUCTION, METHOD, {.reduce = accel_max},
     "The largest number over an axis, several, or all; NaN if there is one."},
    {"min", &REDUCTION, METHOD, {.reduce = accel_min},
     "The smallest number over an axis, several, or all; NaN if there is one."},
    {"argmax", &REDUCTION, METHOD, {.reduce = accel_argmax},
     "The int64 position of the first largest number, counted in row-major order through the "
     "reduced axes."},
    {"argmin", &REDUCTION, METHOD, {.reduce = accel_argmin},
     "The int64 position of the first smallest number, counted in row-major order through the "
     "reduced axes."},
    {"softmax", &ALONG_AXIS, METHOD, {.along = accel_softmax},
     "exp(x) / sum(exp(x)) along the axis, however large x is."},
    {"log_softmax", &ALONG_AXIS, METHOD, {.along = accel_log_softmax},
     "log(softmax(x)), without losing small values."},
    {"cross_entropy", &CROSS_ENTROPY, FUNCTION, {.binary = accel_cross_entropy},
     "One loss for each integer label: -log_softmax(logits)[..., label]."},
    {"layer_norm", &LAYER_NORM, FUNCTION, {NULL},
     "(x - mean) / sqrt(variance + epsilon) * weight + bias, along the last axis."},
    {"rms_norm", &RMS_NORM, FUNCTION, {NULL},
     "x / sqrt(mean(x * x) + epsilon) * weight, along the last axis."},

    {"matmul", &PRODUCT, FUNCTION, {.binary = accel_matmul},
     "a @ b, as in NumPy: leading axes broadcast, and a vector counts as one row or column."},
    {"linear", &LINEAR, FUNCTION, {.ternary = accel_linear},
     "x @ weight.T + bias, where the weight is [out, in]."},
    {"causal_attention", &ATTENTION, FUNCTION, {.ternary = accel_causal_attention},
     "softmax(q @ k.mT / sqrt(d)) @ v, where no query sees a later key. The queries are the "
     "last of the keys' positions, as with a key-value cache."},

    {"identity", &SHARING, FUNCTION, {.unary = accel_identity},
     "A new Tensor on the same storage. Unlike share(), tapes record it."},
    {"stop_gradient", &SHARING, FUNCTION, {.unary = accel_stop_gradient},
     "A new Tensor on the same storage, through which no gradient flows."},
    {"reshape", &SHAPED, METHOD, {.shaped = accel_reshape},
     "The same elements in row-major order, without a copy if x is contiguous. One length may "
     "be -1, which stands for whatever fits."},
    {"broadcast", &SHAPED, METHOD, {.shaped = accel_broadcast},
     "A view that repeats x to fill the shape."},
    {"transpose", &TRANSPOSE, METHOD, {NULL},
     "A view whose axis i is axis axes[i] of x. By default the axes are reversed."},
    {"slice", &SLICE, FUNCTION, {NULL}, "A view of start:stop:step along one axis."},
    {"concat", &CONCAT, FUNCTION, {NULL},
     "Joins tensors along an axis. They agree in dtype and in every other length."},
    {"gather", &GATHER, METHOD, {NULL},
     "Picks positions along an axis, which the axes of the indices replace. No index is "
     "negative."},
    {"scatter_add", &SCATTER_ADD, METHOD, {NULL},
     "x with each update added where its index points along the axis. Repeated indices all "
     "count."},
    {0},
};
/* clang-format on */
