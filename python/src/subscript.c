/* t[...] and iteration, as ops that tapes record. */
#include <accel/ops.h>

#include "python/src/compute.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/selection.h"
#include "python/src/tensor.h"
#include "python/src/work.h"

/* A run of ops, each on the last one's result. After a failure, the rest do nothing. */
struct chain {
    accel_tensor *first; /* borrowed */
    accel_tensor *last;
};

static void extend(struct chain *chain, accel_tensor *result)
{
    if (chain->last != chain->first)
        accel_tensor_release(chain->last);
    chain->last = result;
}

static void reshape(struct chain *chain, int ndim, const int64_t *shape)
{
    if (chain->last && (accel_tensor_ndim(chain->last) != ndim ||
                        memcmp(accel_tensor_shape(chain->last), shape, ndim * sizeof *shape) != 0))
        extend(chain, accel_reshape(chain->last, ndim, shape));
}

static void slice_ranges(struct chain *chain, const struct selection *selection)
{
    for (int i = 0; chain->last && i < selection->count; i++) {
        const struct range *range = &selection->ranges[i];
        if (range->axis == NEW_AXIS ||
            (range->step == 1 && range->length == accel_tensor_shape(chain->first)[range->axis]))
            continue;
        int64_t stop = range->start + range->length * range->step;
        extend(chain, accel_slice(chain->last, range->axis, range->start,
                                  stop < 0 ? INT64_MIN : stop, range->step));
    }
}

/* Brings the picked axes together as one, and gathers along that. */
static void gather_picks(struct chain *chain, const struct selection *selection)
{
    int kept[ACCEL_MAX_RANK], picked[ACCEL_MAX_RANK], order[ACCEL_MAX_RANK];
    int kept_count = 0, picked_count = 0, before = 0;
    int64_t weights[MOST_RANGES], joined = 1, shape[ACCEL_MAX_RANK + 1];
    for (int i = selection->count; i-- > 0;) {
        weights[i] = joined;
        joined *= selection->ranges[i].picks ? selection->ranges[i].length : 1;
    }
    for (int i = 0; i < selection->count; i++) {
        const struct range *range = &selection->ranges[i];
        if (range->axis == NEW_AXIS)
            continue;
        if (range->picks || range->dropped)
            picked[picked_count++] = range->axis;
        else
            kept[kept_count++] = range->axis;
        before += i < selection->picks_at;
    }
    for (int i = 0; i < kept_count; i++) {
        order[i < before ? i : i + picked_count] = kept[i];
        shape[i < before ? i : i + 1] = accel_tensor_shape(chain->last)[kept[i]];
    }
    memcpy(order + before, picked, picked_count * sizeof *picked);
    shape[before] = joined;

    extend(chain, accel_transpose(chain->last, kept_count + picked_count, order));
    reshape(chain, kept_count + 1, shape);
    accel_tensor *indices = chain->last ? selection_combine(selection, weights) : NULL;
    extend(chain, indices ? accel_gather(chain->last, indices, before) : NULL);
    accel_tensor_release(indices);
}

static accel_tensor *apply(const struct selection *selection, accel_tensor *tensor)
{
    struct chain chain = {tensor, tensor};
    slice_ranges(&chain, selection);
    if (chain.last && selection->has_picks)
        gather_picks(&chain, selection);
    reshape(&chain, selection->ndim, selection->shape);
    return chain.last == tensor ? accel_identity(tensor) : chain.last;
}

static double work_of_selection(const struct selection *selection)
{
    double work = selection->has_picks;
    for (int axis = 0; axis < selection->ndim; axis++)
        work *= (double)selection->shape[axis];
    return work;
}

static PyObject *get_item(PyObject *self, PyObject *subscript)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    tensor_pin(self);
    struct selection selection;
    PyObject *result = NULL;
    if (selection_parse(&selection, handle, subscript) == 0 &&
        (!selection.has_picks || gpu_wait_to_use(handle) == 0)) {
        PyThreadState *released =
            work_begin(scope_names_task() ? LARGE_WORK : work_of_selection(&selection));
        accel_tensor *selected = apply(&selection, handle);
        restore_gil(released);
        result = tensor_wrap(selected);
    }
    selection_clear(&selection);
    tensor_unpin(self);
    return result;
}

static PyObject *get_row(PyObject *self, Py_ssize_t index)
{
    PyObject *subscript = PyLong_FromSsize_t(index);
    PyObject *row = subscript ? get_item(self, subscript) : NULL;
    Py_XDECREF(subscript);
    return row;
}

/* The iterator asks for rows until an IndexError, which would make a scalar look empty. */
static PyObject *iterate(PyObject *self)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (handle && accel_tensor_ndim(handle) == 0)
        return PyErr_Format(PyExc_TypeError, "a tensor with no dimensions cannot be iterated over");
    return handle ? PySeqIter_New(self) : NULL;
}

/* As in NumPy: whether any element is equal. */
static int contains(PyObject *self, PyObject *value)
{
    PyObject *equal = PyObject_RichCompare(self, value, Py_EQ);
    if (!equal)
        return -1;
    if (is_tensor(equal))
        Py_SETREF(equal, tensor_wrap(move_to_host(tensor_detach(equal))));
    if (!equal)
        return -1;
    accel_tensor *mask = is_tensor(equal) ? tensor_unwrap(equal) : NULL;
    int found = mask && accel_tensor_is_contiguous(mask) &&
                memchr(accel_tensor_data(mask), true, (size_t)accel_tensor_elements(mask));
    Py_DECREF(equal);
    return found;
}

void subscript_fill_slots(PyTypeObject *type)
{
    static PySequenceMethods as_sequence = {.sq_item = get_row, .sq_contains = contains};
    as_sequence.sq_length = type->tp_as_mapping->mp_length;
    type->tp_as_sequence = &as_sequence;
    type->tp_as_mapping->mp_subscript = get_item;
    type->tp_as_mapping->mp_ass_subscript = subscript_assign;
    type->tp_iter = iterate;
}
