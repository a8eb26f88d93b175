#include "python/src/selection.h"

#include <accel/hook.h>
#include <accel/ops.h>
#include <accel/private/binding.h>

#include "python/src/arguments.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/operands.h"

enum kind { INTEGER, SLICE, NONE, ELLIPSIS, ARRAY, MASK };

struct entry {
    enum kind kind;
    PyObject *object;    /* borrowed */
    accel_tensor *array; /* a row-major copy: int64, or bool for a mask */
    bool is_unsigned;    /* so that what looks negative there is really too large */
};

struct parser {
    struct selection *selection;
    const accel_tensor *tensor;
    int axis; /* the next of the tensor's */
    int count;
    struct entry entries[MOST_RANGES];
};

static int fail(const char *message)
{
    PyErr_SetString(PyExc_IndexError, message);
    return -1;
}

static int fail_in_library(void)
{
    raise_last_error();
    return -1;
}

static int read_array(struct entry *entry, const accel_device *device)
{
    PyObject *tensor = operand_convert(entry->object, device, 0);
    accel_tensor *handle = tensor ? tensor_unwrap(tensor) : NULL;
    if (handle && host_for(accel_tensor_device(handle)) != accel_tensor_device(handle)) {
        Py_SETREF(tensor,
                  tensor_wrap(accel_hook_note_copy(tensor_copy_to(tensor, device), "indices")));
        handle = tensor ? tensor_unwrap(tensor) : NULL;
    }
    if (handle) {
        accel_dtype dtype = accel_tensor_dtype(handle);
        entry->kind = dtype == ACCEL_BOOL ? MASK : ARRAY;
        entry->is_unsigned = dtype == ACCEL_UINT64;
        if (entry->kind == MASK)
            entry->array = accel_hook_note_copy(accel_tensor_copy(handle, NULL), "indices");
        else if (is_integer_dtype(dtype) || accel_tensor_elements(handle) == 0)
            entry->array = cast_here(handle, ACCEL_INT64);
        else
            PyErr_Format(PyExc_IndexError, "an index must be of integers or bool, not %s",
                         accel_dtype_name(dtype));
    }
    if (!entry->array)
        raise_last_error();
    else if (entry->kind == ARRAY && accel_tensor_ndim(handle) == 0 && PyIndex_Check(entry->object))
        entry->kind = INTEGER; /* such as NumPy's */
    Py_XDECREF(tensor);
    return entry->array ? 0 : -1;
}

static int read_entry(struct entry *entry, const accel_device *device)
{
    PyObject *object = entry->object;
    if (object == Py_None)
        entry->kind = NONE;
    else if (object == Py_Ellipsis)
        entry->kind = ELLIPSIS;
    else if (PySlice_Check(object))
        entry->kind = SLICE;
    else if (PyLong_Check(object) ? !PyBool_Check(object)
                                  : PyIndex_Check(object) && !is_operand(object))
        entry->kind = INTEGER;
    else if (is_operand(object) || PyRange_Check(object))
        return read_array(entry, device);
    else
        return fail("only integers, slices, ..., None, and arrays of integers or bool are indices");
    return 0;
}

static int axes_used_by(const struct entry *entry)
{
    if (entry->kind == MASK)
        return accel_tensor_ndim(entry->array);
    return entry->kind != NONE && entry->kind != ELLIPSIS;
}

/* The whole of the tensor's next axis, or of a new one. */
static struct range *add_range(struct parser *parser, bool is_new)
{
    struct selection *selection = parser->selection;
    int axis = is_new ? NEW_AXIS : parser->axis++;
    int64_t length = is_new ? 1 : accel_tensor_shape(parser->tensor)[axis];
    selection->ranges[selection->count] = (struct range){.axis = axis, .step = 1, .length = length};
    return &selection->ranges[selection->count++];
}

static int wrap_index(int64_t *index, const struct range *range)
{
    if (*index < -range->length || *index >= range->length) {
        PyErr_Format(PyExc_IndexError, "index %lld is out of range for axis %d, of length %lld",
                     (long long)*index, range->axis, (long long)range->length);
        return -1;
    }
    *index += *index < 0 ? range->length : 0;
    return 0;
}

static int add_integer(struct range *range, PyObject *object)
{
    range->start = PyNumber_AsSsize_t(object, PyExc_IndexError);
    if ((range->start == -1 && PyErr_Occurred()) || wrap_index(&range->start, range) < 0)
        return -1;
    range->length = 1;
    range->dropped = true;
    return 0;
}

static int add_slice(struct range *range, PyObject *object)
{
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(object, &start, &stop, &step) < 0)
        return -1;
    range->length = PySlice_AdjustIndices(range->length, &start, &stop, step);
    range->start = range->length > 0 ? start : 0;
    range->step = range->length > 1 ? step : 1;
    return 0;
}

static int add_array(struct range *range, struct entry *entry)
{
    range->picks = entry->array;
    entry->array = NULL;
    int64_t *picks = accel_tensor_mutable_data(range->picks);
    if (!picks)
        return fail_in_library();
    for (int64_t i = accel_tensor_elements(range->picks); i-- > 0;) {
        if (entry->is_unsigned && picks[i] < 0)
            return fail("an index is out of range");
        if (wrap_index(&picks[i], range) < 0)
            return -1;
    }
    return 0;
}

/* Where the mask is true, along the axis whose elements lie `stride` apart. */
static int pick_true(struct range *range, const accel_tensor *mask, int64_t stride, int64_t count)
{
    range->picks = accel_tensor_new(accel_tensor_device(mask), ACCEL_INT64, 1, &count);
    int64_t *picks = range->picks ? accel_tensor_mutable_data(range->picks) : NULL;
    if (!picks)
        return fail_in_library();
    const uint8_t *flags = accel_tensor_data(mask);
    for (int64_t i = 0, found = 0; found < count; i++)
        if (flags[i])
            picks[found++] = i / stride % range->length;
    return 0;
}

static int add_mask(struct parser *parser, const accel_tensor *mask)
{
    const uint8_t *flags = accel_tensor_data(mask);
    int64_t count = 0;
    for (int64_t i = accel_tensor_elements(mask); i-- > 0;)
        count += flags[i] != 0;
    if (accel_tensor_ndim(mask) == 0)
        return pick_true(add_range(parser, true), mask, 1, count);
    for (int axis = 0; axis < accel_tensor_ndim(mask); axis++) {
        struct range *range = add_range(parser, false);
        if (accel_tensor_shape(mask)[axis] != range->length) {
            PyErr_Format(PyExc_IndexError, "a mask has length %lld for axis %d, of length %lld",
                         (long long)accel_tensor_shape(mask)[axis], range->axis,
                         (long long)range->length);
            return -1;
        }
        if (pick_true(range, mask, accel_tensor_strides(mask)[axis], count) < 0)
            return -1;
    }
    return 0;
}

static int add_entry(struct parser *parser, struct entry *entry, int spare_axes)
{
    switch (entry->kind) {
    case INTEGER:
        return add_integer(add_range(parser, false), entry->object);
    case SLICE:
        return add_slice(add_range(parser, false), entry->object);
    case ARRAY:
        return add_array(add_range(parser, false), entry);
    case MASK:
        return add_mask(parser, entry->array);
    case NONE:
        add_range(parser, true);
        return 0;
    default:
        while (spare_axes-- > 0)
            add_range(parser, false);
        return 0;
    }
}

/* The picks' axes take their place if they and the integers stand together, and else come first. */
static int add_entries(struct parser *parser, int spare_axes)
{
    struct selection *selection = parser->selection;
    int groups = 0;
    bool in_group = false;
    for (int i = 0; i < parser->count; i++) {
        enum kind kind = parser->entries[i].kind;
        bool joins = kind == INTEGER || kind == ARRAY || kind == MASK;
        if (joins && !in_group)
            selection->picks_at = groups++ == 0 ? selection->count : 0;
        in_group = joins;
        selection->has_picks |= kind == ARRAY || kind == MASK;
        if (add_entry(parser, &parser->entries[i], spare_axes) < 0)
            return -1;
    }
    while (parser->axis < accel_tensor_ndim(parser->tensor))
        add_range(parser, false);
    return 0;
}

/* Leaves the shape at the end of the array, and returns its rank. */
static int broadcast_picks(const struct selection *selection, int64_t shape[ACCEL_MAX_RANK])
{
    int rank = 0;
    for (int i = 0; i < selection->count; i++) {
        const accel_tensor *picks = selection->ranges[i].picks;
        int ndim = picks ? accel_tensor_ndim(picks) : 0;
        for (int back = 1; back <= ndim; back++) {
            int64_t length = accel_tensor_shape(picks)[ndim - back];
            int64_t *common = &shape[ACCEL_MAX_RANK - back];
            if (back > rank || *common == 1)
                *common = length;
            else if (length != 1 && length != *common)
                return fail("the index arrays' shapes do not broadcast together");
        }
        rank = Py_MAX(rank, ndim);
    }
    return rank;
}

static int find_shape(struct selection *selection)
{
    int64_t picked[ACCEL_MAX_RANK], kept[MOST_RANGES];
    int kept_count = 0;
    selection->picks_ndim = broadcast_picks(selection, picked);
    if (selection->picks_ndim < 0)
        return -1;
    for (int i = 0; i < selection->count; i++)
        if (!selection->ranges[i].dropped && !selection->ranges[i].picks)
            kept[kept_count++] = selection->ranges[i].length;
    selection->ndim = kept_count + selection->picks_ndim;
    if (selection->ndim > ACCEL_MAX_RANK)
        return fail("the result would have more than 16 axes");
    for (int i = 0; i < kept_count; i++)
        selection->shape[i < selection->picks_at ? i : i + selection->picks_ndim] = kept[i];
    for (int i = 0; i < selection->picks_ndim; i++)
        selection->shape[selection->picks_at + i] =
            picked[ACCEL_MAX_RANK - selection->picks_ndim + i];
    return 0;
}

static int parse(struct parser *parser, PyObject *const *objects, Py_ssize_t count)
{
    int ndim = accel_tensor_ndim(parser->tensor), used = 0, added = 0, ellipses = 0;
    if (count > MOST_RANGES)
        return fail("there are too many indices");
    while (parser->count < count) {
        struct entry *entry = &parser->entries[parser->count];
        *entry = (struct entry){.object = objects[parser->count++]};
        if (read_entry(entry, host_for(accel_tensor_device(parser->tensor))) < 0)
            return -1;
        used += axes_used_by(entry);
        ellipses += entry->kind == ELLIPSIS;
        added += entry->kind != ELLIPSIS && axes_used_by(entry) == 0;
    }
    if (ellipses > 1)
        return fail("a subscript may have only one ellipsis");
    if (added > ACCEL_MAX_RANK)
        return fail("the result would have more than 16 axes");
    if (used > ndim) {
        PyErr_Format(PyExc_IndexError, "there are %d indices for a tensor of %d axes", used, ndim);
        return -1;
    }
    return add_entries(parser, ndim - used) < 0 ? -1 : find_shape(parser->selection);
}

int selection_parse(struct selection *selection, const accel_tensor *tensor, PyObject *subscript)
{
    selection->count = selection->picks_at = 0;
    selection->has_picks = false;
    struct parser parser;
    parser.selection = selection;
    parser.tensor = tensor;
    parser.axis = parser.count = 0;
    int result = PyTuple_Check(subscript)
                     ? parse(&parser, &PyTuple_GET_ITEM(subscript, 0), PyTuple_GET_SIZE(subscript))
                     : parse(&parser, &subscript, 1);
    for (int i = 0; i < parser.count; i++)
        accel_tensor_release(parser.entries[i].array);
    return result;
}

/* Takes over `sum`, which is NULL at first. */
static accel_tensor *add_weighted(accel_tensor *sum, accel_tensor *picks, int64_t weight)
{
    accel_tensor *factor =
        accel_tensor_from_data(accel_tensor_device(picks), ACCEL_INT64, 0, NULL, &weight);
    accel_tensor *term = factor ? compute_here(accel_mul, picks, factor) : NULL;
    accel_tensor *total = term && sum ? compute_here(accel_add, sum, term) : term;
    if (total != term)
        accel_tensor_release(term);
    accel_tensor_release(factor);
    accel_tensor_release(sum);
    return total;
}

accel_tensor *selection_combine(const struct selection *selection, const int64_t *weights)
{
    accel_tensor *sum = NULL;
    for (int i = 0; i < selection->count; i++) {
        if (!selection->ranges[i].picks)
            continue;
        sum = add_weighted(sum, selection->ranges[i].picks, weights[i]);
        if (!sum)
            break;
    }
    return sum;
}

void selection_clear(struct selection *selection)
{
    for (int i = 0; i < selection->count; i++)
        accel_tensor_release(selection->ranges[i].picks);
}
