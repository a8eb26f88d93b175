#include "model.h"

#include <math.h>

static void init_layer(const accel_device *device, int64_t inputs, int64_t outputs,
                       accel_tensor **weights, accel_tensor **biases)
{
    *weights = accel_random_normal(device, ACCEL_FLOAT32, 2, (int64_t[]){outputs, inputs}, 0,
                                   sqrt(2.0 / (double)inputs), (uint64_t)outputs);
    *biases = accel_tensor_zeros(device, ACCEL_FLOAT32, 1, &outputs);
}

void init_model(accel_tensor **model, const accel_device *device, int64_t pixels)
{
    init_layer(device, pixels, HIDDEN, &model[W1], &model[B1]);
    init_layer(device, HIDDEN, CLASSES, &model[W2], &model[B2]);
}

accel_tensor *predict(accel_tensor *const *model, accel_tensor *x)
{
    return accel_linear(accel_relu(accel_linear(x, model[W1], model[B1])), model[W2], model[B2]);
}

accel_tensor *to_inputs(accel_tensor *images)
{
    accel_tensor *scale = accel_scalar(accel_tensor_device(images), ACCEL_FLOAT32, 1.0 / 255);
    return accel_mul(accel_cast(images, ACCEL_FLOAT32), scale);
}

accel_tensor *make_batch(accel_tensor *images, accel_tensor *labels, accel_tensor *picks)
{
    accel_tensor *items[] = {to_inputs(accel_gather(images, picks, 0)),
                             accel_cast(accel_gather(labels, picks, 0), ACCEL_INT64)};
    return accel_variant_list(accel_device_context(accel_tensor_device(images)), 2, items);
}

accel_tensor *differentiate(accel_tensor **model, accel_tensor *batch, accel_tensor **gradients)
{
    const accel_device *device = accel_tensor_device(model[W1]);
    accel_tensor *x = accel_to_device(accel_variant_at(batch, 0), device);
    accel_tape *tape = accel_tape_begin(accel_device_context(device), 0);
    for (int i = 0; i < PARAMETERS; i++)
        accel_tape_watch(tape, model[i]);
    accel_tensor *logits = predict(model, x);
    accel_tensor *losses = accel_cross_entropy(logits, accel_variant_at(batch, 1));
    accel_tensor *loss = accel_mean(losses, ACCEL_ALL_AXES, NULL, false);
    accel_tape_gradient(tape, loss, PARAMETERS, model, gradients);
    accel_tape_free(tape);
    return loss;
}

void learn(accel_tensor **model, accel_optimizer *adam, accel_tensor *batch)
{
    accel_tensor *gradients[PARAMETERS];
    differentiate(model, batch, gradients);
    accel_optimizer_step(adam, PARAMETERS, model, gradients);
}
