/* The activation functions of neural networks. */
#include "ops/common.h"

accel_tensor *accel_relu(accel_tensor *x)
{
    return op_run(OP_RELU, &x, NULL);
}

/* The output is positive where the input is, and the next op is likely to save it anyway. */
accel_tensor *relu_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    return run_binary(OP_RELU_GRADIENT, g, op->output);
}

accel_tensor *relu_second_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    if (input == 0)
        return run_binary(OP_RELU_GRADIENT, g, op->inputs[1]);
    return zeros_of(g->device, &op->forms[1]);
}

static accel_tensor *one_minus(accel_tensor *x)
{
    return accel_sub(constant(x, 1), x);
}

accel_tensor *accel_tanh(accel_tensor *x)
{
    return op_run(OP_TANH, &x, NULL);
}

accel_tensor *tanh_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    if (!backward_is_recorded(op, g))
        return run_binary(OP_TANH_GRADIENT, g, op->output);
    return accel_mul(g, one_minus(accel_mul(op->output, op->output)));
}

accel_tensor *accel_sigmoid(accel_tensor *x)
{
    return op_run(OP_SIGMOID, &x, NULL);
}

accel_tensor *sigmoid_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    (void)input;
    if (!backward_is_recorded(op, g))
        return run_binary(OP_SIGMOID_GRADIENT, g, op->output);
    return accel_mul(g, accel_mul(op->output, one_minus(op->output)));
}

/* The derivative of x * sigmoid(z), given x times the derivative of z. */
static accel_tensor *gate_slope(accel_tensor *z, accel_tensor *x_dz)
{
    accel_tensor *gate = accel_sigmoid(z);
    return accel_mul(gate, shifted(accel_mul(one_minus(gate), x_dz), 1));
}

accel_tensor *accel_silu(accel_tensor *x)
{
    return op_run(OP_SILU, &x, NULL);
}

accel_tensor *silu_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    accel_tensor *x = op->inputs[input];
    if (!backward_is_recorded(op, g))
        return run_binary(OP_SILU_GRADIENT, g, x);
    return accel_mul(g, gate_slope(x, x));
}

accel_tensor *accel_gelu(accel_tensor *x)
{
    return op_run(OP_GELU, &x, NULL);
}

static accel_tensor *normal_density(accel_tensor *x)
{
    return scaled(accel_exp(scaled(accel_mul(x, x), -0.5)), NORMAL_PEAK);
}

/* The share of the standard normal distribution that lies below x. */
accel_tensor *normal_share_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    return accel_mul(g, normal_density(op->inputs[input]));
}

accel_tensor *gelu_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    if (!backward_is_recorded(op, g))
        return run_binary(OP_GELU_GRADIENT, g, op->inputs[input]);
    accel_tensor *x = widened(op->inputs[input]);
    accel_tensor *slope =
        accel_add(op_run(OP_NORMAL_SHARE, &x, NULL), accel_mul(x, normal_density(x)));
    return accel_mul(g, in_dtype(slope, g->dtype));
}

accel_tensor *accel_gelu_tanh(accel_tensor *x)
{
    return op_run(OP_GELU_TANH, &x, NULL);
}

accel_tensor *gelu_tanh_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    if (!backward_is_recorded(op, g))
        return run_binary(OP_GELU_TANH_GRADIENT, g, op->inputs[input]);
    accel_tensor *x = widened(op->inputs[input]);
    accel_tensor *linear = scaled(x, GELU_LINEAR);
    accel_tensor *cubic = scaled(accel_mul(x, accel_mul(x, x)), GELU_CUBIC);
    accel_tensor *slope = gate_slope(accel_add(linear, cubic), accel_add(linear, scaled(cubic, 3)));
    return accel_mul(g, in_dtype(slope, g->dtype));
}
