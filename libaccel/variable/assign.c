/* Writes that replace a variable's value, or one item of it. */
#include "domain/gpu_device.h"
#include "kernels/dispatch.h"
#include "shm/value.h"
#include "tensor/pack.h"
#include "tensor/padded.h"
#include "tensor/variant.h"
#include "variable/leaves.h"
#include "variable/write.h"

static accel_status check_successor(const struct variable_write *write, accel_tensor *value)
{
    if (!write->current)
        return ACCEL_OK;
    accel_status status = write_check_dtype(write, value->dtype);
    if (status != ACCEL_OK ||
        !atomic_load_explicit(&write->variable->has_fixed_shape, memory_order_relaxed))
        return status;
    struct leaves leaves = {0};
    status = leaves_collect_alike(&leaves, write->current, value, "the new value");
    leaves_free(&leaves);
    if (status == ACCEL_INVALID_ARGUMENT)
        return fail(status, "the variable %s has a fixed shape, and %s",
                    write->variable->label.text, accel_last_error());
    return status;
}

static accel_status adopt(struct variable_write *write, void *value)
{
    accel_status status = check_successor(write, value);
    return status == ACCEL_OK ? write_stage(write, tensor_share(value), STORAGE_ADOPTED) : status;
}

accel_status accel_variable_assign(accel_variable *variable, accel_tensor *value)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(value))
        return error_status();
    return report(__func__, write_through(variable, adopt, value));
}

struct comparison {
    uint64_t expected_version;
    accel_tensor *value;
    bool matches;
};

static accel_status adopt_if_expected(struct variable_write *write, void *argument)
{
    struct comparison *comparison = argument;
    comparison->matches = value_version(write->seen) == comparison->expected_version ||
                          (comparison->expected_version == 0 && !write->current);
    return comparison->matches ? adopt(write, comparison->value) : ACCEL_OK;
}

accel_status accel_variable_compare_assign(accel_variable *variable, uint64_t expected_version,
                                           accel_tensor *value, bool *assigned)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(value) || REPORT_IF_NULL(assigned))
        return error_status();
    struct comparison comparison = {expected_version, value, false};
    accel_status status = write_through(variable, adopt_if_expected, &comparison);
    *assigned = status == ACCEL_OK && comparison.matches;
    return report(__func__, status);
}

struct keyed_item {
    const char *key;
    accel_tensor *item;
};

static accel_status adopt_item(struct variable_write *write, void *argument)
{
    const struct keyed_item *change = argument;
    if (!write->current)
        return variable_fail_unassigned(write->variable);
    if (variant_check_dict(write->current) != ACCEL_OK)
        return fail(error_status(), "the variable %s holds no dict: %s",
                    write->variable->label.text, accel_last_error());
    accel_tensor *dict = variant_with(write->current, change->key, change->item);
    accel_status status = dict ? adopt(write, dict) : error_status();
    accel_tensor_release(dict);
    return status;
}

accel_status accel_variable_assign_item(accel_variable *variable, const char *key,
                                        accel_tensor *item)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(key) || REPORT_IF_NULL(item))
        return error_status();
    return report(__func__, write_through(variable, adopt_item, &(struct keyed_item){key, item}));
}

/* Copies all of the next value over the current one, and stages that, or does nothing. */
static accel_status overwrite(struct variable_write *write, accel_tensor *next)
{
    struct leaves leaves = {0};
    bool fits = leaves_collect_alike(&leaves, write->current, next, "the new value") == ACCEL_OK;
    for (size_t i = 0; fits && i < leaves.count; i++)
        fits = leaves.at[i].is_exclusive && are_together(leaves.at[i].value, leaves.at[i].partner);
    accel_status status = ACCEL_OK;
    for (size_t i = 0; fits && i < leaves.count && status == ACCEL_OK; i++)
        status = dispatch_convert(leaves.at[i].value, leaves.at[i].partner);
    leaves_free(&leaves);
    if (fits)
        write_stage_in_place(write, STORAGE_REUSED);
    return status;
}

/* Where the copy of a tensor goes: to its own device, or the like of that in `context`. */
static const accel_device *home_for(const accel_tensor *tensor, accel_context *context)
{
    if (tensor_context(tensor) == context)
        return tensor->device;
    if (!device_is_gpu(tensor->device))
        return device_here(context);
    const struct gpu *gpu = device_gpu(tensor->device);
    return gpu ? device_of_ordinal(context, (unsigned long)gpu->ordinal) : NULL;
}

static accel_tensor *copy_deeply(accel_tensor *value, accel_context *context)
{
    struct leaves leaves = {0};
    bool is_whole = leaves_collect(&leaves, value, NULL, NULL) == ACCEL_OK;
    for (size_t i = 0; is_whole && i < leaves.count; i++) {
        struct leaf *leaf = &leaves.at[i];
        const accel_device *home = home_for(leaf->value, context);
        leaf->replacement = home == leaf->value->device ? padded_duplicate(leaf->value, NULL)
                            : home                      ? tensor_copy(leaf->value, home)
                                                        : NULL;
        is_whole = leaf->replacement != NULL;
    }
    accel_tensor *copy = is_whole ? leaves_rebuild(&leaves, value, context) : NULL;
    leaves_free(&leaves);
    return copy;
}

struct copying {
    accel_tensor *value;
    accel_tensor *copy; /* kept for the next try */
};

static accel_status copy_in(struct variable_write *write, void *argument)
{
    struct copying *copying = argument;
    if (check_successor(write, copying->value) != ACCEL_OK)
        return error_status();
    if (write->may_reuse && write->current && overwrite(write, copying->value) != ACCEL_OK)
        return error_status();
    if (write->is_staged)
        return ACCEL_OK;
    if (!copying->copy)
        copying->copy = copy_deeply(copying->value, write->variable->context);
    return write_stage(write, copying->copy ? tensor_share(copying->copy) : NULL,
                       STORAGE_ALLOCATED);
}

accel_status accel_variable_assign_copy(accel_variable *variable, accel_tensor *value)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(value))
        return error_status();
    struct copying copying = {value, NULL};
    accel_status status = write_through(variable, copy_in, &copying);
    accel_tensor_release(copying.copy);
    return report(__func__, status);
}
