/* Writes that compute a variable's next elements from its present ones. */
#include "kernels/accumulate.h"
#include "kernels/convert.h"
#include "kernels/index.h"
#include "kernels/map.h"
#include "tensor/pack.h"
#include "variable/write.h"

enum change { CHANGE_ADD, CHANGE_SUB, CHANGE_ASSIGN };

struct update {
    enum change change;
    const accel_tensor *operand;
    const accel_tensor *indices; /* NULL for all positions */
    int axis;
};

/* All three have one shape, and `out` may be `old`. */
static void apply(enum change change, accel_tensor *out, const accel_tensor *old,
                  const accel_tensor *operand)
{
    if (change == CHANGE_ASSIGN)
        convert(out, operand);
    else
        map_binary(change == CHANGE_ADD ? MAP_ADD : MAP_SUB, out, old, operand);
}

static accel_status check_operand(const struct variable_write *write, const struct update *update)
{
    if (!write->current)
        return variable_fail_unassigned(write->variable);
    accel_dtype dtype = write->current->dtype;
    if (write_check_dtype(write, update->operand->dtype) != ACCEL_OK)
        return error_status();
    if (update->change != CHANGE_ASSIGN && !accumulate_supports(dtype))
        return fail(ACCEL_INVALID_ARGUMENT, "the variable %s has dtype %s, which cannot be added",
                    write->variable->label.text, accel_dtype_name(dtype));
    return tensor_check_dense(update->operand);
}

static bool is_in_place(const struct variable_write *write)
{
    return write->may_reuse && tensor_is_exclusive(write->current);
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
                    write->variable->label.text, shape_text(old->ndim, old->shape).text,
                    shape_text(delta->ndim, delta->shape).text);
    if (is_in_place(write))
        write_stage_in_place(write, STORAGE_REUSED);
    else if (write_stage(write, tensor_new(old->device, old->dtype, old->ndim, old->shape),
                         STORAGE_ALLOCATED) != ACCEL_OK)
        return error_status();
    apply(update->change, write->next ? write->next : old, old, delta);
    return ACCEL_OK;
}

accel_status accel_variable_assign_add(accel_variable *variable, accel_tensor *delta)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(delta))
        return error_status();
    return report(__func__, write_through(variable, update_all,
                                          &(struct update){CHANGE_ADD, .operand = delta}));
}

accel_status accel_variable_assign_sub(accel_variable *variable, accel_tensor *delta)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(delta))
        return error_status();
    return report(__func__, write_through(variable, update_all,
                                          &(struct update){CHANGE_SUB, .operand = delta}));
}

/* Whether the updates' shape is the value's, with the indices' in place of the axis. */
static bool has_picked_shape(const accel_tensor *value, const struct update *update, int axis)
{
    const accel_tensor *updates = update->operand, *indices = update->indices;
    int after = value->ndim - axis - 1;
    return updates->ndim == axis + indices->ndim + after &&
           shape_equal(axis, updates->shape, axis, value->shape) &&
           shape_equal(indices->ndim, updates->shape + axis, indices->ndim, indices->shape) &&
           shape_equal(after, updates->shape + axis + indices->ndim, after,
                       value->shape + axis + 1);
}

/* Every index too, since an update in place cannot be taken back. */
static accel_status check_positions(const accel_tensor *value, const struct update *update,
                                    int axis)
{
    const accel_tensor *updates = update->operand, *indices = update->indices;
    if (axis < 0 || axis >= value->ndim)
        return fail(ACCEL_INVALID_ARGUMENT, "shape %s has no axis %d",
                    shape_text(value->ndim, value->shape).text, update->axis);
    if (!has_picked_shape(value, update, axis))
        return fail(ACCEL_INVALID_ARGUMENT,
                    "updates of shape %s do not fit indices of shape %s into axis %d of shape %s",
                    shape_text(updates->ndim, updates->shape).text,
                    shape_text(indices->ndim, indices->shape).text, axis,
                    shape_text(value->ndim, value->shape).text);
    const char *element = indices->data;
    for (int64_t i = 0, index; i < indices->elements; i++, element += dtype_size(indices->dtype))
        if (index_read(element, indices->dtype, value, axis, &index) != ACCEL_OK)
            return error_status();
    return ACCEL_OK;
}

/* All of a tensor that lies at one position along some axes. It is no handle, and holds nothing. */
struct slab {
    accel_tensor layout;
    struct array array;
};

static void slab_init(struct slab *slab, const accel_tensor *tensor, int axis, int count)
{
    struct array *array = &slab->array;
    array_init(array, tensor);
    array_splice(array, axis, count, 0);
    slab->layout = (accel_tensor){
        .device = tensor->device,
        .shape = array->shape,
        .strides = array->strides,
        .elements = 1,
        .dtype = tensor->dtype,
        .ndim = (uint8_t)array->ndim,
        .contiguous = shape_is_contiguous(array->ndim, array->shape, array->strides)};
    for (int each = 0; each < array->ndim; each++)
        slab->layout.elements *= array->shape[each];
}

static void scatter(accel_tensor *out, const struct update *update, int axis)
{
    const accel_tensor *indices = update->indices;
    struct slab target, source;
    slab_init(&target, out, axis, 1);
    slab_init(&source, update->operand, axis, indices->ndim);
    struct array arrays[2]; /* the indices, and where each one's slab of updates starts */
    array_init(&arrays[0], indices);
    array_init(&arrays[1], update->operand);
    array_splice(&arrays[1], 0, axis, 0);
    arrays[1].ndim = indices->ndim;
    struct walk walk;
    for (bool more = walk_elements(&walk, 2, arrays); more; more = walk_next(&walk)) {
        int64_t index;
        index_read(walk.row.data[0], indices->dtype, out, axis, &index);
        target.layout.data =
            (char *)out->data + index * out->strides[axis] * target.array.element_bytes;
        source.layout.data = walk.row.data[1];
        apply(update->change, &target.layout, &target.layout, &source.layout);
    }
}

static accel_status update_picked(struct variable_write *write, void *argument)
{
    const struct update *update = argument;
    accel_tensor *old = write->current;
    if (check_operand(write, update) != ACCEL_OK)
        return error_status();
    int axis = update->axis < 0 ? update->axis + old->ndim : update->axis;
    if (check_positions(old, update, axis) != ACCEL_OK)
        return error_status();
    if (is_in_place(write))
        write_stage_in_place(write, STORAGE_REUSED);
    else if (write_stage(write, tensor_copy(old, NULL), STORAGE_ALLOCATED) != ACCEL_OK)
        return error_status();
    if (update->operand->elements > 0)
        scatter(write->next ? write->next : old, update, axis);
    return ACCEL_OK;
}

static accel_status update_sparsely(accel_variable *variable, enum change change,
                                    const accel_tensor *indices, const accel_tensor *updates,
                                    int axis)
{
    if (!dtype_in(indices->dtype, DTYPES_INDEX))
        return fail(ACCEL_INVALID_ARGUMENT, "the indices have dtype %s, not int32 or int64",
                    accel_dtype_name(indices->dtype));
    /* Aliased indices could change after they have been checked. */
    accel_tensor *steady = indices->contiguous && !tensor_is_aliased(indices)
                               ? tensor_share(indices)
                               : tensor_copy(indices, NULL);
    if (!steady)
        return error_status();
    accel_status status =
        write_through(variable, update_picked, &(struct update){change, updates, steady, axis});
    accel_tensor_release(steady);
    return status;
}

accel_status accel_variable_scatter_add(accel_variable *variable, accel_tensor *indices,
                                        accel_tensor *updates, int axis)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(indices) || REPORT_IF_NULL(updates))
        return error_status();
    return report(__func__, update_sparsely(variable, CHANGE_ADD, indices, updates, axis));
}

accel_status accel_variable_scatter_sub(accel_variable *variable, accel_tensor *indices,
                                        accel_tensor *updates, int axis)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(indices) || REPORT_IF_NULL(updates))
        return error_status();
    return report(__func__, update_sparsely(variable, CHANGE_SUB, indices, updates, axis));
}

accel_status accel_variable_scatter_assign(accel_variable *variable, accel_tensor *indices,
                                           accel_tensor *updates, int axis)
{
    if (REPORT_IF_UNUSABLE(variable) || REPORT_IF_NULL(indices) || REPORT_IF_NULL(updates))
        return error_status();
    return report(__func__, update_sparsely(variable, CHANGE_ASSIGN, indices, updates, axis));
}
