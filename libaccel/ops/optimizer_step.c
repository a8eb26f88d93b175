/* A step over all of a model's parameters, which are tensors or variables. */
#include <stdlib.h>

#include "ops/optimizer.h"
#include "tensor/pack.h"

static accel_status check_count(const accel_optimizer *optimizer, size_t count)
{
    if (count == optimizer->count)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "the optimizer is for %zu parameters, not %zu",
                optimizer->count, count);
}

static int compare_descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

static int compare_parameters(const void *left, const void *right)
{
    const struct parameter *a = *(struct parameter *const *)left,
                           *b = *(struct parameter *const *)right;
    if (a->lock_rank != b->lock_rank)
        return compare_descending(a->lock_rank, b->lock_rank);
    if (a->identity != b->identity)
        return compare_descending((uintptr_t)a->identity, (uintptr_t)b->identity);
    return compare_descending((uintptr_t)b, (uintptr_t)a);
}

/* Given each parameter's identity and lock rank. step_end() must follow. */
static accel_status step_begin(accel_optimizer *optimizer, accel_tensor *const *gradients)
{
    struct parameter *all = optimizer->parameters, **order = optimizer->order;
    for (size_t i = 0; i < optimizer->count; i++)
        order[i] = &all[i];
    qsort(order, optimizer->count, sizeof(struct parameter *), compare_parameters);
    for (size_t i = 1; i < optimizer->count; i++)
        if (order[i]->identity == order[i - 1]->identity)
            return fail(ACCEL_INVALID_ARGUMENT, "parameter %td repeats parameter %td",
                        order[i] - all, order[i - 1] - all);
    /* A handle of its own keeps a gradient as it is, even if it is a parameter too. */
    for (size_t i = 0; i < optimizer->count; i++) {
        all[i].gradient = gradients[i] ? tensor_share(gradients[i]) : NULL;
        if (gradients[i] && !all[i].gradient)
            return error_status();
    }
    return ACCEL_OK;
}

static void step_end(accel_optimizer *optimizer)
{
    for (size_t i = 0; i < optimizer->count; i++) {
        struct parameter *parameter = &optimizer->parameters[i];
        parameter_finish(parameter);
        accel_tensor_release(parameter->gradient);
        parameter->gradient = NULL;
        parameter->has_lost_race = false;
    }
}

static accel_status step_tensors(accel_optimizer *optimizer, accel_tensor *const *values)
{
    struct parameter *all = optimizer->parameters;
    for (size_t i = 0; i < optimizer->count; i++)
        if (all[i].gradient &&
            parameter_prepare(optimizer, &all[i], values[i], REUSE_ALIASED_TOO) != ACCEL_OK)
            return error_status();
    for (size_t i = 0; i < optimizer->count; i++) {
        if (parameter_apply(optimizer, &all[i]) != ACCEL_OK)
            return error_status();
        if (all[i].result)
            tensor_become(values[i], all[i].result);
        else if (all[i].has_work)
            handle_detach_identity(values[i]);
        all[i].result = NULL;
    }
    return ACCEL_OK;
}

accel_status accel_optimizer_step(accel_optimizer *optimizer, size_t count,
                                  accel_tensor *const *parameters, accel_tensor *const *gradients)
{
    if (REPORT_IF_NULL(optimizer) || report(__func__, check_count(optimizer, count)) != ACCEL_OK)
        return error_status();
    for (size_t i = 0; i < count; i++) {
        if (REPORT_IF_NULL(parameters) || REPORT_IF_NULL(gradients) ||
            REPORT_IF_NULL(parameters[i]) ||
            report(__func__, context_check(tensor_context(parameters[i]))) != ACCEL_OK)
            return error_status();
        optimizer->parameters[i].identity = parameters[i];
        optimizer->parameters[i].lock_rank = 0;
    }
    struct span span;
    span_begin(&span, __func__, NULL);
    accel_status status = step_begin(optimizer, gradients);
    if (status == ACCEL_OK)
        status = step_tensors(optimizer, parameters);
    step_end(optimizer);
    return report(__func__, span_end(&span, status));
}

static accel_status stage_step(const accel_optimizer *optimizer, struct parameter *parameter,
                               struct variable_write *write)
{
    if (!write->current)
        return variable_fail_unassigned(write->variable);
    if (parameter_prepare(optimizer, parameter, write->current,
                          write->may_reuse ? REUSE_EXCLUSIVE : REUSE_NOTHING) != ACCEL_OK)
        return error_status();
    if (parameter->result)
        return write_stage(write, tensor_share(parameter->result), STORAGE_ALLOCATED);
    if (parameter->has_work)
        write_stage_in_place(write, STORAGE_REUSED);
    return ACCEL_OK;
}

/* Tries each variable once, with all the private ones locked. */
static accel_status step_together(accel_optimizer *optimizer, accel_variable *const *variables)
{
    accel_status status = ACCEL_OK;
    size_t begun = 0;
    for (; begun < optimizer->count && status == ACCEL_OK; begun++) {
        struct parameter *parameter = optimizer->order[begun];
        if (!parameter->gradient)
            continue;
        status = write_begin(&parameter->write, variables[parameter - optimizer->parameters]);
        if (status != ACCEL_OK)
            break;
        status = stage_step(optimizer, parameter, &parameter->write);
    }
    for (size_t i = 0; i < begun; i++) {
        struct parameter *parameter = optimizer->order[i];
        if (!parameter->gradient)
            continue;
        if (status == ACCEL_OK)
            status = parameter_apply(optimizer, parameter);
        if (status == ACCEL_OK)
            parameter->has_lost_race = !write_commit(&parameter->write);
        parameter_finish(parameter);
        write_end(&parameter->write);
    }
    return status;
}

struct retry {
    const accel_optimizer *optimizer;
    struct parameter *parameter;
};

static accel_status step_again(struct variable_write *write, void *argument)
{
    const struct retry *retry = argument;
    accel_status status = stage_step(retry->optimizer, retry->parameter, write);
    if (status == ACCEL_OK)
        status = parameter_apply(retry->optimizer, retry->parameter);
    parameter_finish(retry->parameter);
    return status;
}

static accel_status step_variables(accel_optimizer *optimizer, accel_variable *const *variables)
{
    accel_status status = step_together(optimizer, variables);
    for (size_t i = 0; i < optimizer->count; i++) {
        struct retry retry = {optimizer, &optimizer->parameters[i]};
        if (retry.parameter->has_lost_race &&
            write_through(variables[i], step_again, &retry) != ACCEL_OK)
            status = error_status();
    }
    return status;
}

accel_status accel_optimizer_step_variables(accel_optimizer *optimizer, size_t count,
                                            accel_variable *const *variables,
                                            accel_tensor *const *gradients)
{
    if (REPORT_IF_NULL(optimizer) || report(__func__, check_count(optimizer, count)) != ACCEL_OK)
        return error_status();
    for (size_t i = 0; i < count; i++) {
        if (REPORT_IF_NULL(variables) || REPORT_IF_NULL(gradients) ||
            REPORT_IF_UNUSABLE(variables[i]))
            return error_status();
        optimizer->parameters[i].identity = variables[i]->slot;
        optimizer->parameters[i].lock_rank = variables[i]->lock_rank;
    }
    struct span span;
    span_begin(&span, __func__, NULL);
    accel_status status = step_begin(optimizer, gradients);
    if (status == ACCEL_OK)
        status = step_variables(optimizer, variables);
    step_end(optimizer);
    return report(__func__, span_end(&span, status));
}
