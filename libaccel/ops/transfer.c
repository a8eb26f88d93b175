/* Moving a tensor to another device. */
#include "ops/common.h"

accel_status to_device_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0];
    result->device = call->with->destination;
    if (result->device == x->device && !tensor_is_aliased(x))
        result->kind = RESULT_SAME;
    return unary_shape(call, result);
}

accel_status to_device_kernel(const struct op_call *call, accel_tensor *out)
{
    return copy_from_anywhere(out, call->inputs[0]);
}

accel_tensor *accel_to_device(accel_tensor *x, const accel_device *device)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    return op_run(OP_TO_DEVICE, &x, &(struct op_attributes){.destination = device});
}

/* The input is saved for its device, whose context nothing else may be keeping. */
accel_tensor *to_device_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_to_device(g, op->inputs[input]->device);
}
