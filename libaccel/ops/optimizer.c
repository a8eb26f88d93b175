/* Adam. A step first gets all the memory that it needs, so that a failure changes nothing. */
#include <accel/optimizer.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "kernels/update.h"
#include "ops/common.h"
#include "tape/handles.h"
#include "tensor/pack.h"

/* What a step writes, in the order of the loop's arrays. */
enum { PARAMETER, MEAN, SQUARE, WRITTEN };

struct parameter_state {
    accel_tensor *mean, *square; /* NULL before the first step */
    uint64_t steps;
    accel_tensor *fresh[WRITTEN]; /* during a step: storage to use where it cannot write in place */
};

struct accel_optimizer {
    accel_adam_options options;
    size_t count;
    struct parameter_state states[];
};

static accel_status check_option(const char *name, double value, double limit)
{
    if (value >= 0 && value < limit)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "%s is %g, outside [0, %g)", name, value, limit);
}

static accel_status settle_option(uint64_t flags, const char *name, double *value, double usual,
                                  double limit)
{
    if (*value == 0 && !(flags & ACCEL_OPTIMIZER_NO_DEFAULTS))
        *value = usual;
    return check_option(name, *value, limit);
}

static accel_status read_options(accel_adam_options *options, const accel_adam_options *given)
{
    if (sized_read(options, sizeof *options, given) != ACCEL_OK ||
        settle_option(options->flags, "learning_rate", &options->learning_rate, 1e-3, INFINITY) !=
            ACCEL_OK ||
        settle_option(options->flags, "beta1", &options->beta1, 0.9, 1) != ACCEL_OK ||
        settle_option(options->flags, "beta2", &options->beta2, 0.999, 1) != ACCEL_OK ||
        settle_option(options->flags, "epsilon", &options->epsilon, 1e-8, INFINITY) != ACCEL_OK)
        return error_status();
    return settle_option(options->flags, "weight_decay", &options->weight_decay, 0, INFINITY);
}

static accel_optimizer *new_adam(size_t count, const accel_adam_options *given)
{
    accel_adam_options options;
    if (read_options(&options, given) != ACCEL_OK)
        return NULL;
    accel_optimizer *optimizer = NULL;
    if (count < PTRDIFF_MAX / 2 / sizeof(struct parameter_state))
        optimizer = calloc(1, sizeof *optimizer + count * sizeof(struct parameter_state));
    if (!optimizer) {
        error_set(ACCEL_RESOURCE_EXHAUSTED, "there is no memory for %zu parameters", count);
        return NULL;
    }
    optimizer->options = options;
    optimizer->count = count;
    return optimizer;
}

accel_optimizer *accel_optimizer_new_adam(size_t count, const accel_adam_options *options)
{
    return report_pointer(__func__, new_adam(count, options));
}

void accel_optimizer_free(accel_optimizer *optimizer)
{
    if (!optimizer)
        return;
    for (size_t i = 0; i < optimizer->count; i++) {
        accel_tensor_release(optimizer->states[i].mean);
        accel_tensor_release(optimizer->states[i].square);
    }
    free(optimizer);
}

accel_status accel_optimizer_set_learning_rate(accel_optimizer *optimizer, double learning_rate)
{
    if (REPORT_IF_NULL(optimizer))
        return error_status();
    accel_status status = check_option("learning_rate", learning_rate, INFINITY);
    if (status == ACCEL_OK)
        optimizer->options.learning_rate = learning_rate;
    return report(__func__, status);
}

static accel_status check_like(size_t i, const accel_tensor *parameter, const char *role,
                               const accel_tensor *other)
{
    if (!other || (other->dtype == parameter->dtype &&
                   shape_equal(other->ndim, other->shape, parameter->ndim, parameter->shape)))
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "parameter %zu is %s %s, but %s %s %s", i,
                accel_dtype_name(parameter->dtype), SHAPE_OF(parameter), role,
                accel_dtype_name(other->dtype), SHAPE_OF(other));
}

static accel_status check_step(const accel_optimizer *optimizer, size_t count,
                               accel_tensor *const *parameters, accel_tensor *const *gradients)
{
    if (count != optimizer->count)
        return fail(ACCEL_INVALID_ARGUMENT, "the optimizer is for %zu parameters, not %zu",
                    optimizer->count, count);
    size_t repeat = handles_find_repeat(0, NULL, count, parameters);
    for (size_t i = 0; i < count; i++) {
        if (i == repeat)
            return fail(ACCEL_INVALID_ARGUMENT, "parameter %zu repeats an earlier one", i);
        if (check_dtype("a parameter", parameters[i]->dtype, DTYPES_REAL) != ACCEL_OK ||
            check_like(i, parameters[i], "its gradient is", gradients[i]) != ACCEL_OK ||
            check_like(i, parameters[i], "it was", optimizer->states[i].mean) != ACCEL_OK)
            return error_status();
        if (gradients[i] && context_check(tensor_context(gradients[i])) != ACCEL_OK)
            return error_status();
    }
    return ACCEL_OK;
}

static bool can_write_in_place(const accel_tensor *tensor)
{
    return tensor_is_exclusive(tensor) ||
           (tensor_is_aliased(tensor) &&
            !shape_may_overlap(tensor->ndim, tensor->shape, tensor->strides));
}

static accel_tensor *zeros_like(const accel_tensor *like)
{
    accel_tensor *zeros = tensor_new(like->device, like->dtype, like->ndim, like->shape);
    if (zeros)
        memset(zeros->data, 0, (size_t)zeros->elements * accel_dtype_size(zeros->dtype));
    return zeros;
}

/* The moments too can have another holder, after a fork. */
static accel_status prepare(struct parameter_state *state, const accel_tensor *parameter)
{
    const accel_tensor *current[WRITTEN] = {parameter, state->mean, state->square};
    for (int i = 0; i < WRITTEN; i++) {
        if (current[i] && can_write_in_place(current[i]))
            continue;
        state->fresh[i] = current[i] ? tensor_copy(current[i], NULL) : zeros_like(parameter);
        if (!state->fresh[i])
            return error_status();
    }
    return ACCEL_OK;
}

static void abandon(struct parameter_state *state)
{
    for (int i = 0; i < WRITTEN; i++) {
        accel_tensor_release(state->fresh[i]);
        state->fresh[i] = NULL;
    }
}

static void adopt_moment(accel_tensor **moment, accel_tensor *fresh)
{
    if (fresh) {
        accel_tensor_release(*moment);
        *moment = fresh;
    }
}

/* Dividing the moments by their bias is the same as scaling the step size and epsilon. */
static struct adam_step constants_for(const accel_adam_options *options, uint64_t step)
{
    double mean_bias = 1 - pow(options->beta1, (double)step);
    double root_bias = sqrt(1 - pow(options->beta2, (double)step));
    return (struct adam_step){.beta1 = options->beta1,
                              .beta2 = options->beta2,
                              .step_size = options->learning_rate * root_bias / mean_bias,
                              .epsilon = options->epsilon * root_bias,
                              .retained = 1 - options->learning_rate * options->weight_decay};
}

static void update(const accel_adam_options *options, struct parameter_state *state,
                   accel_tensor *parameter, const accel_tensor *gradient)
{
    if (state->fresh[PARAMETER])
        tensor_become(parameter, state->fresh[PARAMETER]);
    else
        accel_tensor_mutable_data(parameter); /* for the new identity: it has nothing to copy */
    adopt_moment(&state->mean, state->fresh[MEAN]);
    adopt_moment(&state->square, state->fresh[SQUARE]);
    memset(state->fresh, 0, sizeof state->fresh);

    struct array arrays[WRITTEN + 1];
    array_init(&arrays[PARAMETER], parameter);
    array_init(&arrays[MEAN], state->mean);
    array_init(&arrays[SQUARE], state->square);
    array_init(&arrays[WRITTEN], gradient);
    const struct adam_step step = constants_for(options, ++state->steps);
    struct walk walk;
    for (bool more = walk_rows(&walk, WRITTEN + 1, arrays); more; more = walk_next(&walk))
        ISA_BEST(update_loops)->adam[parameter->dtype](&walk.row, &step);
}

accel_status accel_optimizer_step(accel_optimizer *optimizer, size_t count,
                                  accel_tensor *const *parameters, accel_tensor *const *gradients)
{
    if (REPORT_IF_NULL(optimizer))
        return error_status();
    for (size_t i = 0; i < count; i++)
        if (REPORT_IF_NULL(parameters) || REPORT_IF_NULL(gradients) ||
            REPORT_IF_NULL(parameters[i]))
            return error_status();
    if (check_step(optimizer, count, parameters, gradients) != ACCEL_OK)
        return report(__func__, error_status());

    accel_status status = ACCEL_OK;
    for (size_t i = 0; i < count && status == ACCEL_OK; i++)
        if (gradients[i])
            status = prepare(&optimizer->states[i], parameters[i]);
    for (size_t i = 0; i < count; i++) {
        if (status != ACCEL_OK)
            abandon(&optimizer->states[i]);
        else if (gradients[i])
            update(&optimizer->options, &optimizer->states[i], parameters[i], gradients[i]);
    }
    return report(__func__, status);
}
