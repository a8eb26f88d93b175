/* Ops with no input: constants and random numbers. */
#include <math.h>

#include "ops/common.h"

accel_status given_shape(const struct op_call *call, struct op_result *result)
{
    int64_t elements;
    accel_status status =
        shape_check(result->dtype, call->with->count, call->with->shape, &elements);
    if (status == ACCEL_OK)
        result_set_shape(result, call->with->count, call->with->shape);
    return status;
}

accel_status fill_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_convert_fill(out, call->with->source.parameters[0]);
}

accel_tensor *accel_fill(const accel_device *device, accel_dtype dtype, int ndim,
                         const int64_t *shape, double value)
{
    struct op_attributes with = {
        .dtype = dtype, .count = ndim, .shape = shape, .source = {device, {value}, {0}}};
    return op_run(OP_FILL, NULL, &with);
}

accel_status arange_shape(const struct op_call *call, struct op_result *result)
{
    const double start = call->with->source.parameters[0], stop = call->with->source.parameters[1];
    const double step = call->with->source.step;
    if (!isfinite(start) || !isfinite(stop) || !isfinite(step) || step == 0)
        return fail(ACCEL_INVALID_ARGUMENT, "there is no counting from %g to %g in steps of %g",
                    start, stop, step);
    /* The quotient may underflow, yet the start is in any range that runs the step's way. */
    const bool is_empty = step > 0 ? start >= stop : start <= stop;
    const double count = is_empty ? 0 : fmax(1, ceil((stop - start) / step));
    if (count >= 0x1p63)
        return fail(ACCEL_INVALID_ARGUMENT, "from %g to %g there are too many steps of %g", start,
                    stop, step);
    result_set_shape(result, 1, &(int64_t){(int64_t)count});
    return ACCEL_OK;
}

accel_status arange_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_sequence_fill(out, (struct series){SERIES_STEPS,
                                                       .offset = call->with->source.parameters[0],
                                                       .scale = call->with->source.step});
}

accel_tensor *accel_arange(const accel_device *device, accel_dtype dtype, double start, double stop,
                           double step)
{
    struct op_attributes with = {.dtype = dtype, .source = {device, {start, stop}, {.step = step}}};
    return op_run(OP_ARANGE, NULL, &with);
}

static bool is_finite_in(accel_dtype dtype, double value)
{
    return isfinite(convert_round(dtype, value));
}

accel_status uniform_shape(const struct op_call *call, struct op_result *result)
{
    double low = call->with->source.parameters[0], high = call->with->source.parameters[1];
    if (is_finite_in(result->dtype, low) && is_finite_in(result->dtype, high) &&
        isfinite(high - low) && low < high)
        return given_shape(call, result);
    return fail(ACCEL_INVALID_ARGUMENT, "the range [%g, %g) is empty or not finite", low, high);
}

accel_status uniform_kernel(const struct op_call *call, accel_tensor *out)
{
    const double *range = call->with->source.parameters;
    return dispatch_sequence_fill(
        out, sequence_uniform(out->dtype, range[0], range[1], call->with->source.seed));
}

accel_tensor *accel_random_uniform(const accel_device *device, accel_dtype dtype, int ndim,
                                   const int64_t *shape, double low, double high, uint64_t seed)
{
    struct op_attributes with = {
        .dtype = dtype, .count = ndim, .shape = shape, .source = {device, {low, high}, {seed}}};
    return op_run(OP_RANDOM_UNIFORM, NULL, &with);
}

accel_status normal_shape(const struct op_call *call, struct op_result *result)
{
    double mean = call->with->source.parameters[0], deviation = call->with->source.parameters[1];
    if (is_finite_in(result->dtype, mean) && is_finite_in(result->dtype, deviation) &&
        deviation >= 0)
        return given_shape(call, result);
    return fail(ACCEL_INVALID_ARGUMENT, "no normal distribution has mean %g and deviation %g", mean,
                deviation);
}

accel_status normal_kernel(const struct op_call *call, accel_tensor *out)
{
    const double *moments = call->with->source.parameters;
    return dispatch_sequence_fill(out, (struct series){SERIES_NORMAL, moments[0], moments[1],
                                                       .seed = call->with->source.seed});
}

accel_tensor *accel_random_normal(const accel_device *device, accel_dtype dtype, int ndim,
                                  const int64_t *shape, double mean, double deviation,
                                  uint64_t seed)
{
    struct op_attributes with = {.dtype = dtype,
                                 .count = ndim,
                                 .shape = shape,
                                 .source = {device, {mean, deviation}, {seed}}};
    return op_run(OP_RANDOM_NORMAL, NULL, &with);
}

accel_status permutation_kernel(const struct op_call *call, accel_tensor *out)
{
    return dispatch_sequence_permutation(out, call->with->source.seed);
}

accel_tensor *accel_random_permutation(const accel_device *device, int64_t count, uint64_t seed)
{
    struct op_attributes with = {
        .dtype = ACCEL_INT64, .count = 1, .shape = &count, .source = {device, {0}, {seed}}};
    return op_run(OP_RANDOM_PERMUTATION, NULL, &with);
}
