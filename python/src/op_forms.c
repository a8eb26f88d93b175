#include "python/src/op_forms.h"

#include <accel/ops.h>

#include "python/src/masks.h"
#include "python/src/work.h"

static double no_work(const struct op_call *call)
{
    return 0;
}

static double work_of_inputs(const struct op_call *call)
{
    double work = 0;
    for (size_t i = 0; i < call->input_count; i++)
        work += call->inputs[i] ? work_of(call->inputs[i]) : 0;
    return work;
}

static double work_of_elements(const struct op_call *call)
{
    return work_of_broadcast(call->input_count, call->inputs);
}

static double work_of_products(const struct op_call *call)
{
    return work_of_product(call->inputs[0], call->inputs[1]);
}

static double work_of_shape(const struct op_call *call)
{
    double work = 1;
    for (int axis = 0; axis < call->count; axis++)
        work *= (double)call->shape[axis];
    return work;
}

static double work_unless_contiguous(const struct op_call *call)
{
    return accel_tensor_is_contiguous(call->inputs[0]) ? 0 : work_of(call->inputs[0]);
}

static double work_of_gather(const struct op_call *call)
{
    int ndim = accel_tensor_ndim(call->inputs[0]);
    int axis = call->axis < 0 ? call->axis + ndim : call->axis;
    int64_t length = axis >= 0 && axis < ndim ? accel_tensor_shape(call->inputs[0])[axis] : 0;
    return length > 0 ? work_of(call->inputs[0]) / (double)length * work_of(call->inputs[1]) : 0;
}

static accel_tensor *unary(const struct op *op, const struct op_call *call)
{
    return op->unary(call->inputs[0]);
}

static accel_tensor *binary(const struct op *op, const struct op_call *call)
{
    return op->binary(call->inputs[0], call->inputs[1]);
}

static accel_tensor *compare(const struct op *op, const struct op_call *call)
{
    return compare_any(op->binary, call->inputs[0], call->inputs[1]);
}

static accel_tensor *ternary(const struct op *op, const struct op_call *call)
{
    return op->ternary(call->inputs[0], call->inputs[1], call->inputs[2]);
}

static accel_tensor *along(const struct op *op, const struct op_call *call)
{
    return op->along(call->inputs[0], call->axis);
}

static accel_tensor *reduce(const struct op *op, const struct op_call *call)
{
    const int *axes = call->count == ACCEL_ALL_AXES ? NULL : call->axes;
    return op->reduce(call->inputs[0], call->count, axes, call->keep_dims);
}

static accel_tensor *shaped(const struct op *op, const struct op_call *call)
{
    return op->shaped(call->inputs[0], call->count, call->shape);
}

static accel_tensor *draw(const struct op *op, const struct op_call *call)
{
    return op->random(call->device, call->dtype ? call->dtype : ACCEL_FLOAT32, call->count,
                      call->shape, call->numbers[0], call->numbers[1], call->seed);
}

static accel_dtype dtype_of_numbers(const struct op_call *call)
{
    if (call->dtype)
        return call->dtype;
    return call->has_fraction ? ACCEL_FLOAT32 : ACCEL_INT64;
}

static accel_tensor *scalar(const struct op *op, const struct op_call *call)
{
    return accel_scalar(call->device, dtype_of_numbers(call), call->numbers[0]);
}

static accel_tensor *fill(const struct op *op, const struct op_call *call)
{
    return accel_fill(call->device, dtype_of_numbers(call), call->count, call->shape,
                      call->numbers[0]);
}

/* As with range(), a single bound is the stop. */
static double range_start(const struct op_call *call)
{
    return call->left_open ? 0 : call->numbers[0];
}

static double range_stop(const struct op_call *call)
{
    return call->numbers[call->left_open ? 0 : 1];
}

static double work_of_range(const struct op_call *call)
{
    double count = call->numbers[2] ? (range_stop(call) - range_start(call)) / call->numbers[2] : 0;
    return count > 0 ? count : 0;
}

static accel_tensor *arange(const struct op *op, const struct op_call *call)
{
    return accel_arange(call->device, dtype_of_numbers(call), range_start(call), range_stop(call),
                        call->numbers[2]);
}

static double work_of_count(const struct op_call *call)
{
    return (double)call->integers[0];
}

static accel_tensor *permutation(const struct op *op, const struct op_call *call)
{
    return accel_random_permutation(call->device, call->integers[0], call->seed);
}

static accel_tensor *cast(const struct op *op, const struct op_call *call)
{
    return accel_cast(call->inputs[0], call->dtype);
}

static accel_tensor *layer_norm(const struct op *op, const struct op_call *call)
{
    return accel_layer_norm(call->inputs[0], call->inputs[1], call->inputs[2], call->numbers[0]);
}

static accel_tensor *rms_norm(const struct op *op, const struct op_call *call)
{
    return accel_rms_norm(call->inputs[0], call->inputs[1], call->numbers[0]);
}

static accel_tensor *transpose(const struct op *op, const struct op_call *call)
{
    if (call->count != ACCEL_ALL_AXES)
        return accel_transpose(call->inputs[0], call->count, call->axes);
    int ndim = accel_tensor_ndim(call->inputs[0]), reversed[ACCEL_MAX_RANK];
    for (int axis = 0; axis < ndim; axis++)
        reversed[axis] = ndim - 1 - axis;
    return accel_transpose(call->inputs[0], ndim, reversed);
}

static accel_tensor *slice(const struct op *op, const struct op_call *call)
{
    int64_t step = call->integers[2];
    int64_t first = step < 0 ? INT64_MAX : INT64_MIN, last = step < 0 ? INT64_MIN : INT64_MAX;
    return accel_slice(call->inputs[0], call->axis, call->left_open & 1 ? first : call->integers[0],
                       call->left_open & 2 ? last : call->integers[1], step);
}

static accel_tensor *concat(const struct op *op, const struct op_call *call)
{
    return accel_concat(call->input_count, call->inputs, call->axis);
}

static accel_tensor *gather(const struct op *op, const struct op_call *call)
{
    return accel_gather(call->inputs[0], call->inputs[1], call->axis);
}

static accel_tensor *scatter_add(const struct op *op, const struct op_call *call)
{
    return accel_scatter_add(call->inputs[0], call->inputs[1], call->inputs[2], call->axis);
}

/* clang-format off */
#define NEEDS(name, role) {name, role, NULL}
#define X NEEDS("x", VALUE)
#define CTX NEEDS("ctx", CONTEXT)
#define PLACE {"dtype", DTYPE, "None"}, {"device", DEVICE, "None"}
#define FORM(invoke_, work_, ...) {.invoke = (invoke_), .work = (work_), .parameters = {__VA_ARGS__}}

const struct form
    SCALAR = FORM(scalar, no_work, CTX, NEEDS("value", NUMBER), PLACE),
    FILL = FORM(fill, work_of_shape, CTX, NEEDS("shape", SHAPE), NEEDS("value", NUMBER), PLACE),
    ARANGE = FORM(arange, work_of_range, CTX, NEEDS("start", NUMBER), {"stop", NUMBER, "None"},
                  {"step", NUMBER, "1"}, PLACE),
    UNIFORM = FORM(draw, work_of_shape, CTX, NEEDS("shape", SHAPE), {"low", NUMBER, "0.0"},
                   {"high", NUMBER, "1.0"}, {"seed", SEED, "None"}, PLACE),
    NORMAL = FORM(draw, work_of_shape, CTX, NEEDS("shape", SHAPE), {"mean", NUMBER, "0.0"},
                  {"deviation", NUMBER, "1.0"}, {"seed", SEED, "None"}, PLACE),
    PERMUTATION = FORM(permutation, work_of_count, CTX, NEEDS("count", INTEGER),
                       {"seed", SEED, "None"}, {"device", DEVICE, "None"}),

    UNARY = FORM(unary, work_of_inputs, X),
    BINARY = FORM(binary, work_of_elements, NEEDS("a", VALUE), NEEDS("b", VALUE)),
    COMPARISON = FORM(compare, work_of_elements, NEEDS("a", VALUE), NEEDS("b", VALUE)),
    WHERE = FORM(ternary, work_of_elements, NEEDS("condition", INDEX), NEEDS("a", VALUE),
                 NEEDS("b", VALUE)),
    CAST = FORM(cast, work_of_inputs, X, NEEDS("dtype", DTYPE)),

    REDUCTION = FORM(reduce, work_of_inputs, X, {"axis", AXES, "None"},
                     {"keepdims", KEEP_DIMS, "False"}, {"dtype", UNUSED, "None"},
                     {"out", UNUSED, "None"}),
    ALONG_AXIS = FORM(along, work_of_inputs, X, {"axis", AXIS, "-1"}),
    CROSS_ENTROPY = FORM(binary, work_of_inputs, NEEDS("logits", VALUE), NEEDS("labels", INDEX)),
    LAYER_NORM = FORM(layer_norm, work_of_inputs, X, {"weight", VALUE, "None"},
                      {"bias", VALUE, "None"}, {"epsilon", NUMBER, "1e-05"}),
    RMS_NORM = FORM(rms_norm, work_of_inputs, X, {"weight", VALUE, "None"},
                    {"epsilon", NUMBER, "1e-06"}),

    PRODUCT = FORM(binary, work_of_products, NEEDS("a", VALUE), NEEDS("b", VALUE)),
    LINEAR = FORM(ternary, work_of_products, X, NEEDS("weight", VALUE), {"bias", VALUE, "None"}),
    ATTENTION = FORM(ternary, work_of_products, NEEDS("q", VALUE), NEEDS("k", VALUE),
                     NEEDS("v", VALUE)),

    SHARING = FORM(unary, no_work, X),
    SHAPED = {shaped, work_unless_contiguous, {X, NEEDS("shape", SHAPE)}, .spreads = true},
    TRANSPOSE = {transpose, no_work, {X, {"axes", AXES, "None"}}, .spreads = true},
    SLICE = FORM(slice, no_work, X, NEEDS("axis", AXIS), {"start", BOUND, "None"},
                 {"stop", BOUND, "None"}, {"step", BOUND, "1"}),
    CONCAT = FORM(concat, work_of_inputs, NEEDS("tensors", VALUES), {"axis", AXIS, "0"}),
    GATHER = FORM(gather, work_of_gather, X, NEEDS("indices", INDEX), {"axis", AXIS, "0"}),
    SCATTER_ADD = FORM(scatter_add, work_of_inputs, X, NEEDS("indices", INDEX),
                       NEEDS("updates", VALUE), {"axis", AXIS, "0"});
/* clang-format on */
