/* Layer norm and RMS norm. The inputs are x and then whichever of the weight and bias are there. */
#include <math.h>

#include "ops/common.h"

accel_status norm_shape(const struct op_call *call, struct op_result *result)
{
    const accel_tensor *x = call->inputs[0];
    const double epsilon = call->with->norm.epsilon;
    if (x->ndim == 0)
        return fail(ACCEL_INVALID_ARGUMENT, "shape [] has no axis to normalise along");
    if (!isfinite(epsilon) || epsilon < 0)
        return fail(ACCEL_INVALID_ARGUMENT, "epsilon %g is negative or not finite", epsilon);
    for (size_t i = 1; i < call->input_count; i++) {
        const accel_tensor *vector = call->inputs[i];
        if (check_same_dtype(x, vector) != ACCEL_OK)
            return error_status();
        if (!shape_equal(vector->ndim, vector->shape, 1, &x->shape[x->ndim - 1]))
            return fail(ACCEL_INVALID_ARGUMENT,
                        "a %s of shape %s does not fit the last axis of shape %s",
                        i == 1 && call->with->has_weight ? "weight" : "bias", SHAPE_OF(vector),
                        SHAPE_OF(x));
    }
    return unary_shape(call, result);
}

accel_status norm_kernel(const struct op_call *call, accel_tensor *out)
{
    const accel_tensor *weight = call->with->has_weight ? call->inputs[1] : NULL;
    const accel_tensor *bias = optional_input(call, weight ? 2 : 1);
    return dispatch_lanes_run(&(struct lanes){
        LANE_NORM, {out, call->inputs[0], weight, bias}, out->ndim - 1, .norm = call->with->norm});
}

static accel_tensor *run_norm(accel_tensor *x, accel_tensor *weight, accel_tensor *bias,
                              struct norm norm)
{
    accel_tensor *inputs[] = {x, weight ? weight : bias, weight ? bias : NULL};
    struct op_attributes with = {.has_weight = weight != NULL, .norm = norm};
    return op_run(norm.centres ? OP_LAYER_NORM : OP_RMS_NORM, inputs, &with);
}

accel_tensor *accel_layer_norm(accel_tensor *x, accel_tensor *weight, accel_tensor *bias,
                               double epsilon)
{
    return run_norm(x, weight, bias, (struct norm){epsilon, true});
}

accel_tensor *accel_rms_norm(accel_tensor *x, accel_tensor *weight, double epsilon)
{
    return run_norm(x, weight, NULL, (struct norm){epsilon, false});
}

accel_status norm_gradient_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_lanes_run(
        &(struct lanes){LANE_NORM_GRADIENT,
                        {out, call->inputs[0], call->inputs[1], optional_input(call, 2)},
                        out->ndim - 1,
                        .norm = call->with->norm});
}

static accel_tensor *lane_mean(accel_tensor *x)
{
    return accel_mean(x, 1, (int[]){-1}, true);
}

static accel_tensor *centred_if(bool centres, accel_tensor *x)
{
    return centres ? accel_sub(x, lane_mean(x)) : x;
}

/* What norm_gradient_kernel() computes, by ops that tapes record. `h` is g times the weight. */
static accel_tensor *recorded_gradient(accel_tensor *x, accel_tensor *h, struct norm norm)
{
    x = centred_if(norm.centres, x);
    accel_tensor *deviation = accel_sqrt(shifted(lane_mean(accel_mul(x, x)), norm.epsilon));
    accel_tensor *y = accel_div(x, deviation);
    accel_tensor *along_y = accel_mul(y, lane_mean(accel_mul(h, y)));
    return accel_div(accel_sub(centred_if(norm.centres, h), along_y), deviation);
}

accel_tensor *norm_gradient(const struct op_backward *op, accel_tensor *g, int input)
{
    accel_tensor *x = op->inputs[0], *weight = op->with.has_weight ? op->inputs[1] : NULL;
    struct op_attributes with = op->with;
    if (input == 1 && with.has_weight)
        return sum_to(accel_mul(g, run_norm(x, NULL, NULL, with.norm)), &op->forms[input]);
    if (input > 0)
        return sum_to(g, &op->forms[input]);
    if (!backward_is_recorded(op, g))
        return op_run(OP_NORM_GRADIENT, (accel_tensor *[]){x, g, weight}, &with);
    accel_tensor *h = weight ? accel_mul(widened(g), widened(weight)) : widened(g);
    return in_dtype(recorded_gradient(widened(x), h, with.norm), g->dtype);
}
