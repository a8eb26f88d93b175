/* The forward half of every op. */
#include "domain/device_scope.h"
#include "ops/common.h"
#include "ops/placed.h"
#include "tape/tape.h"
#include "tensor/pack.h"
#include "tensor/padded.h"

static bool writes_at_any_strides(op_kernel_fn *kernel)
{
    return kernel == unary_kernel || kernel == binary_kernel || kernel == swapped_kernel ||
           kernel == where_kernel || kernel == cast_kernel || kernel == to_device_kernel;
}

/* The other kernels fill a dense result, which is then copied. */
static NOINLINE accel_tensor *compute_padded(const struct op_call *call,
                                             const struct op_result *result)
{
    const bool is_direct = writes_at_any_strides(call->op->kernel);
    accel_tensor *out = (is_direct ? padded_new : tensor_new)(result->device, result->dtype,
                                                              result->ndim, result->shape);
    out = release_unless(out && call->op->kernel(call, out) == ACCEL_OK, out);
    return is_direct ? out : padded_from(out);
}

static ALWAYS_INLINE accel_tensor *compute(const struct op_call *call,
                                           const struct op_result *result)
{
    if (unlikely(result->device->is_padded))
        return compute_padded(call, result);
    accel_tensor *out = tensor_new(result->device, result->dtype, result->ndim, result->shape);
    if (out && unlikely(call->op->kernel(call, out) != ACCEL_OK)) {
        accel_tensor_release(out);
        return NULL;
    }
    return out;
}

static ALWAYS_INLINE accel_status plan(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *first = call->input_count > 0 ? call->inputs[0] : NULL;
    result->kind = RESULT_FRESH;
    result->device = first ? first->device : call->with->source.device;
    result->dtype = first ? first->dtype : call->with->dtype;
    if (check_dtype(first ? "the input" : "the result", result->dtype, call->op->dtypes) !=
        ACCEL_OK)
        return error_status();
    return call->op->shape(call, result);
}

accel_status op_plan(const struct op_call *call, struct op_result *result)
{
    return plan(call, result);
}

static accel_tensor *evaluate_source(const struct op_call *call)
{
    struct op_result result;
    return plan(call, &result) == ACCEL_OK ? compute(call, &result) : NULL;
}

/* An input may belong to another context, which a fork may have orphaned. A variant is always on
 * the host, and the shape rule has the better reason to refuse it. */
static NOINLINE accel_status check_other_device(const struct op_call *call, size_t input)
{
    const accel_tensor *other = call->inputs[input];
    if (context_check(tensor_context(other)) != ACCEL_OK)
        return error_status();
    if ((input == 1 && call->op->takes_indices) || other->dtype == ACCEL_VARIANT)
        return ACCEL_OK;
    return check_together(call->inputs[0], other);
}

static ALWAYS_INLINE accel_status check_devices(const struct op_call *call)
{
    const accel_device *device = call->inputs[0]->device;
    if (unlikely(context_check(device->context) != ACCEL_OK))
        return error_status();
    for (size_t i = 1; i < call->input_count; i++)
        if (unlikely(call->inputs[i]->device != device) && check_other_device(call, i) != ACCEL_OK)
            return error_status();
    return ACCEL_OK;
}

static ALWAYS_INLINE accel_tensor *evaluate(const struct op_call *call, const accel_device *device)
{
    const accel_tensor *first = call->inputs[0];
    struct op_result result;
    if (check_devices(call) != ACCEL_OK || plan(call, &result) != ACCEL_OK)
        return NULL;
    if (device)
        result.device = device;
    if (result.kind == RESULT_FRESH)
        return compute(call, &result);
    if (result.kind == RESULT_VIEW)
        return tensor_view(first, result.ndim, result.shape, result.strides, result.offset);
    return tensor_share(first);
}

static ALWAYS_INLINE accel_tensor *evaluate_and_record(const struct op_call *call,
                                                       const accel_device *device)
{
    const struct op *op = call->op;
    accel_tensor *out = call->input_count > 0 ? evaluate(call, device) : evaluate_source(call);
    if (tape_may_record() && out && (op->gradient || op->gradients) &&
        op_record(call, out) != ACCEL_OK) {
        accel_tensor_release(out);
        return NULL;
    }
    return out;
}

accel_tensor *op_evaluate(const struct op_call *call, const accel_device *device)
{
    return evaluate_and_record(call, device);
}

/* The name of an argument that is NULL, if any. */
static const char *find_null(const struct op_call *call)
{
    if (call->input_count == 0 && !call->with->source.device)
        return "device";
    for (size_t i = 0; i < call->input_count; i++)
        if (unlikely(!call->inputs[i]))
            return i == 0 ? "the first input" : "a later input";
    return NULL;
}

static NOINLINE accel_tensor *run(enum op_id id, size_t count, accel_tensor *const *inputs,
                                  struct op_attributes *with)
{
    const struct op *op = &op_table[id];
    const struct op_call call = {op, count, inputs, with};
    const char *null_argument = find_null(&call);
    if (unlikely(null_argument)) {
        error_report_null(op->name, null_argument);
        return NULL;
    }
    accel_tensor *out = unlikely(device_scope) ? device_scope->hooks->run_op(&call)
                                               : evaluate_and_record(&call, NULL);
    return tensor_return(op->name, out);
}

static COLD accel_tensor *run_in_span(enum op_id id, size_t count, accel_tensor *const *inputs,
                                      struct op_attributes *with)
{
    struct span span;
    span_begin(&span, op_table[id].name, NULL);
    return span_end_with(&span, run(id, count, inputs, with));
}

accel_tensor *op_run_list(enum op_id id, size_t count, accel_tensor *const *inputs,
                          struct op_attributes *with)
{
    return hooks_are_set() ? run_in_span(id, count, inputs, with) : run(id, count, inputs, with);
}

accel_tensor *op_run(enum op_id id, accel_tensor *const *inputs, struct op_attributes *with)
{
    int count = op_table[id].input_count;
    for (int spare = op_table[id].optional_inputs; spare > 0 && !inputs[count - 1]; spare--)
        count--;
    return op_run_list(id, (size_t)count, inputs, with);
}
