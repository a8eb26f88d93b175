#include "ops/placed.h"

#include <stdlib.h>

#include "domain/padded_device.h"
#include "tensor/hook.h"

accel_tensor *op_move(accel_tensor *x, const accel_device *device)
{
    struct op_attributes with = {.destination = device};
    return op_evaluate(&(struct op_call){&op_table[OP_TO_DEVICE], 1, &x, &with}, NULL);
}

/* A variant stays, for the shape rule to refuse. */
static bool must_move(const struct op_call *call, size_t input, const accel_device *device)
{
    const accel_tensor *x = call->inputs[input];
    return device_base(x->device) != device &&
           (device_is_gpu(x->device) || device_is_gpu(device)) &&
           !(input == 1 && call->op->takes_indices) && x->dtype != ACCEL_VARIANT;
}

accel_tensor *op_evaluate_on(const struct op_call *call, const accel_device *device)
{
    accel_tensor *few[OP_MAX_INPUTS];
    accel_tensor **inputs = call->input_count <= OP_MAX_INPUTS
                                ? few
                                : calloc(call->input_count, sizeof(accel_tensor *));
    if (!inputs) {
        (void)fail_no_memory();
        return NULL;
    }
    size_t ready = 0;
    for (; ready < call->input_count; ready++) {
        accel_tensor *x = call->inputs[ready];
        inputs[ready] = must_move(call, ready, device) ? op_move(x, device) : x;
        if (!inputs[ready])
            break;
        if (inputs[ready] != x)
            hook_note_copy(inputs[ready], "device");
    }
    accel_tensor *out = NULL;
    if (ready == call->input_count)
        out = op_evaluate(&(struct op_call){call->op, ready, inputs, call->with}, device);
    for (size_t i = 0; i < ready; i++)
        if (inputs[i] != call->inputs[i])
            accel_tensor_release(inputs[i]);
    if (inputs != few)
        free(inputs);
    return out;
}
