/* t[...] = value. The Tensor first becomes its storage's only holder, so no other sees the write.
 */
#include <accel/hook.h>
#include <accel/ops.h>
#include <accel/private/binding.h>

#include "python/src/compute.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/operands.h"
#include "python/src/selection.h"

/* How far one axis of the selection moves through each array, in its elements. */
struct axis {
    int64_t length, to, from, offsets;
};

struct copy {
    size_t size; /* of an element */
    int ndim;
    struct axis axes[ACCEL_MAX_RANK];
};

/* Inlined for each size, so that an element is one move. */
static inline void copy_row(const struct axis *axis, char *to, const char *from,
                            const int64_t *offsets, int64_t size)
{
    if (axis->to == 1 && axis->from == 1) {
        memcpy(to + *offsets * size, from, (size_t)(axis->length * size));
        return;
    }
    for (int64_t i = 0; i < axis->length; i++)
        memcpy(to + (i * axis->to + offsets[i * axis->offsets]) * size,
               from + i * axis->from * size, (size_t)size);
}

static void copy_from(const struct copy *copy, int depth, char *to, const char *from,
                      const int64_t *offsets)
{
    const struct axis *axis = &copy->axes[depth];
    int64_t size = (int64_t)copy->size;
    if (depth < copy->ndim - 1) {
        for (int64_t i = 0; i < axis->length; i++)
            copy_from(copy, depth + 1, to + i * axis->to * size, from + i * axis->from * size,
                      offsets + i * axis->offsets);
    } else if (size == 1) {
        copy_row(axis, to, from, offsets, 1);
    } else if (size == 4) {
        copy_row(axis, to, from, offsets, 4);
    } else if (size == 8) {
        copy_row(axis, to, from, offsets, 8);
    } else {
        copy_row(axis, to, from, offsets, size);
    }
}

static accel_status put_on_gpu(accel_tensor *tensor, const struct selection *selection,
                               const struct copy *copy, int64_t start, accel_tensor *offsets,
                               accel_tensor *value)
{
    int64_t strides[ACCEL_MAX_RANK];
    for (int axis = 0; axis < copy->ndim; axis++)
        strides[axis] = copy->axes[axis].to;
    const accel_device *host = host_for(accel_tensor_device(tensor));
    accel_tensor *first = accel_tensor_from_data(host, ACCEL_INT64, 0, NULL, &start);
    accel_tensor *all = first && offsets ? accel_add(offsets, first) : accel_tensor_share(first);
    accel_status status =
        all ? accel_put(tensor, all, offsets ? selection->picks_at : 0, strides, value)
            : accel_last_status();
    accel_tensor_release(all);
    accel_tensor_release(first);
    return status;
}

/* `value` has the selection's shape, and some elements. */
static int write_selection(accel_tensor *tensor, const struct selection *selection,
                           accel_tensor *value)
{
    char *to = accel_tensor_mutable_data(tensor);
    if (!to)
        return -1;
    struct copy copy = {.size = accel_dtype_size(accel_tensor_dtype(tensor)),
                        .ndim = Py_MAX(selection->ndim, 1),
                        .axes[0].length = 1};
    int64_t strides[MOST_RANGES], start = 0;
    for (int i = 0, kept = 0; i < selection->count; i++) {
        const struct range *range = &selection->ranges[i];
        strides[i] = range->axis == NEW_AXIS ? 0 : accel_tensor_strides(tensor)[range->axis];
        start += range->start * strides[i];
        if (range->dropped || range->picks)
            continue;
        int axis = kept < selection->picks_at ? kept : kept + selection->picks_ndim;
        copy.axes[axis].to = range->step * strides[i];
        kept++;
    }
    accel_tensor *offsets = selection->has_picks ? selection_combine(selection, strides) : NULL;
    if (selection->has_picks && !offsets)
        return -1;
    for (int axis = 0; axis < selection->picks_ndim; axis++)
        copy.axes[selection->picks_at + axis].offsets = accel_tensor_strides(offsets)[axis];
    for (int axis = 0; axis < selection->ndim; axis++) {
        copy.axes[axis].length = selection->shape[axis];
        copy.axes[axis].from = accel_tensor_strides(value)[axis];
    }
    accel_status status = ACCEL_OK;
    if (is_on_gpu(tensor))
        status = put_on_gpu(tensor, selection, &copy, start, offsets, value);
    else
        copy_from(&copy, 0, to + start * (int64_t)copy.size, accel_tensor_data(value),
                  offsets ? accel_tensor_data(offsets) : &(int64_t){0});
    accel_tensor_release(offsets);
    return status == ACCEL_OK ? 0 : -1;
}

/* A new handle of the selection's shape. Holding it makes a tensor that overlaps it copy before the
 * write; an aliased one would not, so its elements are copied here. */
static accel_tensor *spread(accel_tensor *value, const struct selection *selection)
{
    int ndim = accel_tensor_ndim(value), extra = 0;
    const int64_t *shape = accel_tensor_shape(value);
    while (ndim - extra > selection->ndim && shape[extra] == 1)
        extra++;
    accel_tensor *view = accel_tensor_view(value, ndim - extra, shape + extra,
                                           accel_tensor_strides(value) + extra, 0);
    bool is_aliased = view && accel_tensor_storage_flags(view) & ACCEL_STORAGE_ALIASED;
    accel_tensor *apart =
        is_aliased ? accel_hook_note_copy(accel_tensor_copy(view, NULL), "aliased") : view;
    accel_tensor *spread = apart ? accel_broadcast(apart, selection->ndim, selection->shape) : NULL;
    if (!spread)
        raise_last_error();
    if (is_aliased)
        accel_tensor_release(apart);
    accel_tensor_release(view);
    return spread;
}

static accel_tensor *prepare_value(const accel_tensor *tensor, const struct selection *selection,
                                   PyObject *value)
{
    accel_dtype dtype = accel_tensor_dtype(tensor);
    PyObject *converted = operand_convert(value, accel_tensor_device(tensor), dtype);
    accel_tensor *handle = converted ? tensor_unwrap(converted) : NULL, *prepared = NULL;
    if (handle && (is_on_gpu(tensor) || is_on_gpu(handle)) &&
        accel_tensor_device(handle) != accel_tensor_device(tensor)) {
        Py_SETREF(converted,
                  tensor_wrap(accel_hook_note_copy(
                      tensor_copy_to(converted, accel_tensor_device(tensor)), "device")));
        handle = converted ? tensor_unwrap(converted) : NULL;
    }
    if (handle && accel_tensor_dtype(handle) != dtype)
        PyErr_Format(PyExc_ValueError, "a tensor of %s cannot be assigned to one of %s; cast it",
                     accel_dtype_name(accel_tensor_dtype(handle)), accel_dtype_name(dtype));
    else if (handle)
        prepared = spread(handle, selection);
    Py_XDECREF(converted);
    return prepared;
}

/* It keeps the GIL, since other threads must not see a handle while it is mutated. */
static int assign(PyObject *self, PyObject *subscript, PyObject *value)
{
    if (!value) {
        PyErr_SetString(PyExc_TypeError, "a tensor's elements cannot be deleted");
        return -1;
    }
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return -1;
    tensor_pin(self);
    struct selection selection;
    accel_tensor *prepared = selection_parse(&selection, handle, subscript) == 0
                                 ? prepare_value(handle, &selection, value)
                                 : NULL;
    int result = prepared ? 0 : -1;
    if (prepared && is_on_gpu(handle) &&
        (gpu_wait(handle, ACCEL_FOREVER) < 0 || gpu_wait_to_use(prepared) < 0))
        result = -1;
    tensor_unpin(self);
    if (result == 0 && accel_tensor_elements(prepared) > 0) {
        handle = tensor_unwrap_mutable(self);
        result = handle ? write_selection(handle, &selection, prepared) : -1;
    }
    if (result < 0)
        raise_last_error();
    accel_tensor_release(prepared);
    selection_clear(&selection);
    return result;
}

/* A write in place is no op, and happens in this process whatever the scope. */
int subscript_assign(PyObject *self, PyObject *subscript, PyObject *value)
{
    accel_device_scope *suspended = accel_device_scope_suspend();
    int result = assign(self, subscript, value);
    accel_device_scope_resume(suspended);
    return result;
}
