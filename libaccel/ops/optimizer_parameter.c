/* One parameter's part in a step. */
#include <math.h>
#include <stdlib.h>

#include "ops/common.h"
#include "ops/optimizer.h"
#include "tensor/copy.h"
#include "tensor/pack.h"
#include "tensor/padded.h"
#include "tensor/weak.h"

static accel_status check_leaf(const struct parameter *parameter, size_t index)
{
    const struct leaf *leaf = &parameter->leaves.at[index];
    const accel_tensor *value = leaf->value, *moment = parameter->states[index].moments[0];
    if (check_dtype("a parameter", value->dtype, DTYPES_REAL) != ACCEL_OK ||
        leaves_check_like(&parameter->leaves, index, leaf->partner, "its gradient") != ACCEL_OK ||
        check_together(value, leaf->partner) != ACCEL_OK)
        return error_status();
    if (!moment || (moment->dtype == dtype_computed(value->dtype) &&
                    shape_equal(moment->ndim, moment->shape, value->ndim, value->shape)))
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "it has %s %s, but earlier steps left moments of %s %s",
                accel_dtype_name(value->dtype), SHAPE_OF(value), accel_dtype_name(moment->dtype),
                SHAPE_OF(moment));
}

static accel_tensor *zero_moment(const accel_tensor *value)
{
    return tensor_zeros(value->device, dtype_computed(value->dtype), value->ndim, value->shape);
}

/* Moments too can have another holder, after a fork. They follow a value that changes its device.
 */
static bool prepare_moments(struct leaf_state *state, int count, const accel_tensor *value)
{
    for (int i = 0; i < count; i++) {
        const accel_tensor *moment = state->moments[i];
        if (moment && tensor_is_exclusive(moment) && are_together(moment, value))
            continue;
        const char *reason = moment && are_together(moment, value) ? "copy-on-write" : "device";
        state->fresh[i] =
            moment ? tensor_copy_unasked(moment, value->device, reason) : zero_moment(value);
        if (!state->fresh[i])
            return false;
    }
    return true;
}

/* The pass itself takes a shared value to its new storage, so only strides and padding cost a copy.
 */
static bool prepare_value(struct leaf_state *state, struct leaf *leaf, enum reuse reuse)
{
    const accel_tensor *value = leaf->value;
    bool is_in_place = reuse == REUSE_ALIASED_TOO ? leaf_is_writable(value, leaf->is_exclusive)
                                                  : reuse == REUSE_EXCLUSIVE && leaf->is_exclusive;
    if (is_in_place && value->contiguous)
        return true;
    if (!is_in_place) {
        leaf->replacement = value->contiguous || value->device->is_padded
                                ? padded_new_like(value)
                                : tensor_copy_unasked(value, NULL, "strides");
        if (!leaf->replacement || !value->device->is_padded ||
            (value->contiguous && leaf->replacement->contiguous))
            return leaf->replacement != NULL;
    }
    state->dense_value = tensor_copy_unasked(value, NULL, "strides");
    return state->dense_value != NULL;
}

static bool prepare_gradient(struct leaf_state *state, const accel_tensor *gradient)
{
    if (!gradient->contiguous)
        state->dense_gradient = tensor_copy_unasked(gradient, NULL, "strides");
    return gradient->contiguous || state->dense_gradient;
}

static accel_status match_states(struct parameter *parameter)
{
    size_t count = parameter->leaves.count;
    if (count == parameter->state_count)
        return ACCEL_OK;
    if (parameter->has_stepped)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "it has %zu dense tensors, but had %zu in earlier steps", count,
                    parameter->state_count);
    free(parameter->states);
    parameter->states = calloc(count + 1, sizeof *parameter->states);
    parameter->state_count = parameter->states ? count : 0;
    return parameter->states ? ACCEL_OK : fail_no_memory();
}

static accel_status prepare(struct parameter *parameter, int moments, accel_tensor *value,
                            enum reuse reuse)
{
    struct leaves *leaves = &parameter->leaves;
    if (unlikely(weak_exists(value)))
        weak_end(value);
    if (leaves_collect(leaves, value, parameter->gradient, "its gradient") != ACCEL_OK ||
        match_states(parameter) != ACCEL_OK)
        return error_status();
    bool moves = false;
    for (size_t i = 0; i < leaves->count; i++) {
        struct leaf *leaf = &leaves->at[i];
        struct leaf_state *state = &parameter->states[i];
        if (!leaf->partner)
            continue;
        if (check_leaf(parameter, i) != ACCEL_OK || !prepare_value(state, leaf, reuse) ||
            !prepare_gradient(state, leaf->partner) ||
            !prepare_moments(state, moments, leaf->value))
            return error_status();
        parameter->has_work = true;
        moves |= leaf->replacement != NULL;
    }
    parameter->result = moves ? leaves_rebuild(leaves, value, tensor_context(value)) : NULL;
    return moves && !parameter->result ? error_status() : ACCEL_OK;
}

accel_status parameter_prepare(const accel_optimizer *optimizer, struct parameter *parameter,
                               accel_tensor *value, enum reuse reuse)
{
    accel_status status = prepare(parameter, (int)optimizer->rule, value, reuse);
    if (status == ACCEL_OK)
        return ACCEL_OK;
    return fail(status, "parameter %td: %s", parameter - optimizer->parameters, accel_last_error());
}

static struct update_constants sgd_constants(const accel_optimizer *optimizer)
{
    const double rate = optimizer->learning_rate, momentum = optimizer->betas[0];
    const bool is_classical = momentum > 0 && !optimizer->is_nesterov;
    return (struct update_constants){.kept = {momentum},
                                     .gain = {1},
                                     .decay = optimizer->weight_decay,
                                     .gradient_rate = is_classical ? 0 : rate,
                                     .mean_rate = is_classical ? rate : rate * momentum};
}

/* Dividing the moments by their bias is the same as scaling the rate and epsilon. */
static struct update_constants adam_constants(const accel_optimizer *optimizer, uint64_t step)
{
    const double *betas = optimizer->betas;
    const double mean_bias = 1 - pow(betas[0], (double)step);
    const double root_bias = sqrt(1 - pow(betas[1], (double)step));
    return (struct update_constants){.kept = {betas[0], betas[1]},
                                     .gain = {1 - betas[0], 1 - betas[1]},
                                     .decay = optimizer->learning_rate * optimizer->weight_decay,
                                     .mean_rate = optimizer->learning_rate * root_bias / mean_bias,
                                     .epsilon = optimizer->epsilon * root_bias};
}

/* That moment for this step, or NULL if the rule has none such. */
static const accel_tensor *settle_moment(struct leaf_state *state, int which)
{
    if (state->fresh[which]) {
        accel_tensor_release(state->moments[which]);
        state->moments[which] = state->fresh[which];
        state->fresh[which] = NULL;
    }
    return state->moments[which];
}

static accel_status apply_leaf(const accel_optimizer *optimizer, struct leaf_state *state,
                               const struct leaf *leaf, bool is_repeat)
{
    accel_tensor *value = leaf->value;
    accel_tensor *target = leaf->replacement ? leaf->replacement : value;
    state->steps += !is_repeat;
    struct update_step pass = {
        .rule = optimizer->rule,
        .to = state->dense_value ? state->dense_value : target,
        .gradient = state->dense_gradient ? state->dense_gradient : leaf->partner,
        .constants = optimizer->rule == UPDATE_ADAM ? adam_constants(optimizer, state->steps)
                                                    : sgd_constants(optimizer)};
    pass.from = value->contiguous ? value : pass.to;
    for (int i = 0; i < UPDATE_MAX_MOMENTS; i++) {
        pass.moments[i] = settle_moment(state, i);
        if (is_repeat) {
            pass.constants.kept[i] = 1;
            pass.constants.gain[i] = 0;
        }
    }
    if (dispatch_update_run(&pass) != ACCEL_OK)
        return error_status();
    return state->dense_value ? dispatch_convert(target, state->dense_value) : ACCEL_OK;
}

accel_status parameter_apply(const accel_optimizer *optimizer, struct parameter *parameter)
{
    parameter->has_stepped |= parameter->has_work;
    for (size_t i = 0; i < parameter->leaves.count; i++)
        if (parameter->leaves.at[i].partner &&
            apply_leaf(optimizer, &parameter->states[i], &parameter->leaves.at[i],
                       parameter->has_lost_race) != ACCEL_OK)
            return fail(error_status(), "parameter %td: %s", parameter - optimizer->parameters,
                        accel_last_error());
    return ACCEL_OK;
}

static void release_and_forget(accel_tensor **tensor)
{
    accel_tensor_release(*tensor);
    *tensor = NULL;
}

void parameter_finish(struct parameter *parameter)
{
    for (size_t i = 0; i < parameter->state_count; i++) {
        struct leaf_state *state = &parameter->states[i];
        for (int moment = 0; moment < UPDATE_MAX_MOMENTS; moment++)
            release_and_forget(&state->fresh[moment]);
        release_and_forget(&state->dense_gradient);
        release_and_forget(&state->dense_value);
    }
    release_and_forget(&parameter->result);
    leaves_clear(&parameter->leaves);
    parameter->has_work = false;
}

void parameter_free(struct parameter *parameter)
{
    for (size_t i = 0; i < parameter->state_count; i++)
        for (int moment = 0; moment < UPDATE_MAX_MOMENTS; moment++)
            accel_tensor_release(parameter->states[i].moments[moment]);
    free(parameter->states);
    leaves_free(&parameter->leaves);
}
