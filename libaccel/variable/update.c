/* Writes that compute a variable's next elements from its present ones. */
#include "kernels/dispatch.h"
#include "tensor/axes.h"
#include "tensor/pack.h"
#include "tensor/padded.h"
#include "variable/write.h"

struct update {
    enum scatter how;
    const accel_tensor *operand;
    const accel_tensor *indices; /* NULL for all positions */
    int axis;
};

static accel_status check_operand(const struct variable_write *write, const struct update *update)
{
    if (!write->current)
        return variable_fail_unassigned(write->variable);
    accel_dtype dtype = write->current->dtype;
    if (write_check_dtype(write, update->operand->dtype) != ACCEL_OK)
        return error_status();
    if (update->how != SCATTER_ASSIGN && !dtype_in(dtype, DTYPES_NUMBER))
        return fail(ACCEL_INVALID_ARGUMENT, "the variable %s has dtype %s, which cannot be added",
                    write->variable->label.text, accel_dtype_name(dtype));
    if (tensor_check_dense(update->operand) != ACCEL_OK)
        return error_status();
    return check_together(write->current, update->operand);
}

static accel_status update_all(struct variable_write *write, void *argument)
{
    const struct update *update = argument;
    const accel_tensor *delta = update->operand;
    accel_tensor *old = write->current;
    if (check_operand(write, update) != ACCEL_OK)
        return error_status();
    if (!shape_equal(old->ndim, old->shape, delta->ndim, delta->shape))
        return fail(ACCEL_INVALID_ARGUMENT, "the variable %s has shape %s, but the delta has %s",
                    write->variable->label.text, SHAPE_OF(old), SHAPE_OF(delta));
    if (write->may_reuse && tensor_is_exclusive(old))
        write_stage_in_place(write, STORAGE_REUSED);
    else if (write_stage(write, padded_new_like(old), STORAGE_ALLOCATED) != ACCEL_OK)
        return error_status();
    return dispatch_map_binary(update->how == SCATTER_ADD ? MAP_ADD : MAP_SUB,
                               write->next ? write->next : old, old, delta);
}

accel_status accel_variable_assign_add(accel_variable *variable, accel_tensor *delta)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(delta))
        return error_status();
    struct update update = {SCATTER_ADD, .operand = delta};
    return report(__func__, write_through(variable, update_all, &update));
}

accel_status accel_variable_assign_sub(accel_variable *variable, accel_tensor *delta)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(delta))
        return error_status();
    struct update update = {SCATTER_SUB, .operand = delta};
    return report(__func__, write_through(variable, update_all, &update));
}

/* Also turns a negative axis into the one it means. */
static accel_status check_positions(const accel_tensor *value, const struct update *update,
                                    int *axis)
{
    const accel_tensor *updates = update->operand, *indices = update->indices;
    int64_t picked[2 * ACCEL_MAX_RANK];
    if (!dtype_in(indices->dtype, DTYPES_INDEX))
        return fail(ACCEL_INVALID_ARGUMENT, "the indices have dtype %s, not int32 or int64",
                    accel_dtype_name(indices->dtype));
    if (check_axis(value, axis) != ACCEL_OK)
        return error_status();
    const int ndim = picked_shape(value, indices, *axis, picked);
    if (!shape_equal(updates->ndim, updates->shape, ndim, picked))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "updates of shape %s do not fit indices of shape %s into axis %d of shape %s",
                    SHAPE_OF(updates), SHAPE_OF(indices), *axis, SHAPE_OF(value));
    return tensor_check_dense(indices);
}

static accel_status update_picked(struct variable_write *write, void *argument)
{
    const struct update *update = argument;
    accel_tensor *old = write->current;
    if (check_operand(write, update) != ACCEL_OK)
        return error_status();
    int axis = update->axis;
    if (check_positions(old, update, &axis) != ACCEL_OK)
        return error_status();
    /* Scattering into a strided value would copy all of it each time, so it is made dense once. */
    if (write->may_reuse && tensor_is_exclusive(old) && padded_is_as_new(old))
        write_stage_in_place(write, STORAGE_REUSED);
    else if (write_stage(write, padded_duplicate(old, "variable update"), STORAGE_ALLOCATED) !=
             ACCEL_OK)
        return error_status();
    return dispatch_index_scatter(update->how, write->next ? write->next : old, update->indices,
                                  update->operand, axis);
}

accel_status accel_variable_scatter_add(accel_variable *variable, accel_tensor *indices,
                                        accel_tensor *updates, int axis)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(indices) || REPORT_IF_NULL(updates))
        return error_status();
    struct update update = {SCATTER_ADD, updates, indices, axis};
    return report(__func__, write_through(variable, update_picked, &update));
}

accel_status accel_variable_scatter_sub(accel_variable *variable, accel_tensor *indices,
                                        accel_tensor *updates, int axis)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(indices) || REPORT_IF_NULL(updates))
        return error_status();
    struct update update = {SCATTER_SUB, updates, indices, axis};
    return report(__func__, write_through(variable, update_picked, &update));
}

accel_status accel_variable_scatter_assign(accel_variable *variable, accel_tensor *indices,
                                           accel_tensor *updates, int axis)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(indices) || REPORT_IF_NULL(updates))
        return error_status();
    struct update update = {SCATTER_ASSIGN, updates, indices, axis};
    return report(__func__, write_through(variable, update_picked, &update));
}
