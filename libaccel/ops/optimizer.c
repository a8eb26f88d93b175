/* Making optimizers, and their options. */
#include "ops/optimizer.h"

#include <math.h>
#include <stdlib.h>

#include "base/sized.h"

static accel_status check_option(const char *name, double value, double limit)
{
    if (value >= 0 && value < limit)
        return ACCEL_OK;
    return fail(ACCEL_INVALID_ARGUMENT, "%s is %g, outside [0, %g)", name, value, limit);
}

static accel_status check_flags(uint64_t flags, uint64_t known)
{
    if (flags & ~known)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown flags in %#llx", (unsigned long long)flags);
    return ACCEL_OK;
}

static double or_default(uint64_t flags, double value, double usual)
{
    return value == 0 && !(flags & ACCEL_OPTIMIZER_NO_DEFAULTS) ? usual : value;
}

static accel_optimizer *create(const accel_optimizer *settings, size_t count)
{
    const size_t each = sizeof(struct parameter) + sizeof(struct parameter *);
    if (check_option("learning_rate", settings->learning_rate, INFINITY) != ACCEL_OK ||
        check_option("weight_decay", settings->weight_decay, INFINITY) != ACCEL_OK)
        return NULL;
    accel_optimizer *optimizer =
        count < PTRDIFF_MAX / 2 / each ? calloc(1, sizeof *optimizer + count * each) : NULL;
    if (!optimizer) {
        error_set(ACCEL_RESOURCE_EXHAUSTED, "there is no memory for %zu parameters", count);
        return NULL;
    }
    *optimizer = *settings;
    optimizer->count = count;
    optimizer->order = (struct parameter **)(optimizer->parameters + count);
    return optimizer;
}

static accel_optimizer *new_sgd(size_t count, const accel_sgd_options *given)
{
    accel_sgd_options options;
    if (sized_read(&options, sizeof options, given) != ACCEL_OK ||
        check_flags(options.flags, ACCEL_OPTIMIZER_NO_DEFAULTS | ACCEL_SGD_NESTEROV) != ACCEL_OK ||
        check_option("momentum", options.momentum, 1) != ACCEL_OK)
        return NULL;
    const accel_optimizer settings = {
        .rule = options.momentum > 0 ? UPDATE_MOMENTUM : UPDATE_DESCENT,
        .is_nesterov = options.flags & ACCEL_SGD_NESTEROV,
        .learning_rate = or_default(options.flags, options.learning_rate, 1e-3),
        .weight_decay = options.weight_decay,
        .betas = {options.momentum}};
    if (settings.is_nesterov && settings.rule == UPDATE_DESCENT) {
        error_set(ACCEL_INVALID_ARGUMENT, "ACCEL_SGD_NESTEROV needs a momentum above 0");
        return NULL;
    }
    return create(&settings, count);
}

accel_optimizer *accel_optimizer_new_sgd(size_t count, const accel_sgd_options *options)
{
    return report_pointer(__func__, new_sgd(count, options));
}

static accel_optimizer *new_adam(size_t count, const accel_adam_options *given)
{
    accel_adam_options options;
    if (sized_read(&options, sizeof options, given) != ACCEL_OK ||
        check_flags(options.flags, ACCEL_OPTIMIZER_NO_DEFAULTS) != ACCEL_OK ||
        check_option("beta1", options.beta1, 1) != ACCEL_OK ||
        check_option("beta2", options.beta2, 1) != ACCEL_OK ||
        check_option("epsilon", options.epsilon, INFINITY) != ACCEL_OK)
        return NULL;
    const accel_optimizer settings = {.rule = UPDATE_ADAM,
                                      .learning_rate =
                                          or_default(options.flags, options.learning_rate, 1e-3),
                                      .weight_decay = options.weight_decay,
                                      .epsilon = or_default(options.flags, options.epsilon, 1e-8),
                                      .betas = {or_default(options.flags, options.beta1, 0.9),
                                                or_default(options.flags, options.beta2, 0.999)}};
    return create(&settings, count);
}

accel_optimizer *accel_optimizer_new_adam(size_t count, const accel_adam_options *options)
{
    return report_pointer(__func__, new_adam(count, options));
}

void accel_optimizer_free(accel_optimizer *optimizer)
{
    if (!optimizer)
        return;
    for (size_t i = 0; i < optimizer->count; i++)
        parameter_free(&optimizer->parameters[i]);
    free(optimizer);
}

accel_status accel_optimizer_set_learning_rate(accel_optimizer *optimizer, double learning_rate)
{
    if (REPORT_IF_NULL(optimizer))
        return error_status();
    accel_status status = check_option("learning_rate", learning_rate, INFINITY);
    if (status == ACCEL_OK)
        optimizer->learning_rate = learning_rate;
    return report(__func__, status);
}
