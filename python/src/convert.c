#include "python/src/convert.h"

#include <accel/ops.h>

#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/foreign.h"
#include "python/src/gpu.h"
#include "python/src/tensor.h"

static bool is_sequence(PyObject *object)
{
    return PyList_Check(object) || PyTuple_Check(object) || PyRange_Check(object);
}

/* 0 for anything else, NumPy's float64 included, which is a float with a dtype of its own. */
static accel_dtype dtype_of_number(PyObject *object)
{
    if (PyFloat_CheckExact(object))
        return ACCEL_FLOAT32;
    if (PyLong_Check(object))
        return PyBool_Check(object) ? ACCEL_BOOL : ACCEL_INT64;
    if (PyComplex_CheckExact(object))
        return ACCEL_COMPLEX64;
    if (PyObject_CheckBuffer(object))
        return 0;
    if (PyFloat_Check(object))
        return ACCEL_FLOAT32;
    return PyComplex_Check(object) ? ACCEL_COMPLEX64 : 0;
}

static bool read_integer(PyObject *integer, accel_dtype dtype, uint64_t *bits)
{
    unsigned unused_bits = 64 - 8 * (unsigned)accel_dtype_size(dtype);
    if (dtype >= ACCEL_UINT8) {
        *bits = PyLong_AsUnsignedLongLong(integer);
        return !PyErr_Occurred() && *bits <= UINT64_MAX >> unused_bits;
    }
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    long long most = INT64_MAX >> unused_bits;
    *bits = (uint64_t)value;
    return !overflow && value <= most && value >= -most - 1;
}

static int store_integer(PyObject *number, accel_dtype dtype, void *to)
{
    PyObject *integer = PyNumber_Long(number);
    if (!integer)
        return -1;
    uint64_t bits;
    bool fits = read_integer(integer, dtype, &bits);
    Py_DECREF(integer);
    if (!fits) {
        PyErr_Format(PyExc_OverflowError, "an integer is out of range for %s",
                     accel_dtype_name(dtype));
        return -1;
    }
    size_t size = accel_dtype_size(dtype);
    memcpy(to, (const char *)&bits + (PY_LITTLE_ENDIAN ? 0 : sizeof bits - size), size);
    return 0;
}

static int store_complex(PyObject *number, accel_dtype dtype, void *to)
{
    Py_complex value = PyComplex_AsCComplex(number);
    if (dtype == ACCEL_COMPLEX64)
        memcpy(to, (float[]){(float)value.real, (float)value.imag}, 2 * sizeof(float));
    else
        memcpy(to, &value, sizeof value);
    return value.real == -1 && PyErr_Occurred() ? -1 : 0;
}

/* For any dtype but the narrow reals. */
static int store_number(PyObject *number, accel_dtype dtype, void *to)
{
    if (is_integer_dtype(dtype))
        return store_integer(number, dtype, to);
    if (dtype >= ACCEL_COMPLEX64)
        return store_complex(number, dtype, to);
    if (dtype == ACCEL_BOOL) {
        int truth = PyObject_IsTrue(number);
        *(uint8_t *)to = truth > 0;
        return truth < 0 ? -1 : 0;
    }
    double value = PyFloat_AsDouble(number);
    if (dtype == ACCEL_FLOAT32)
        memcpy(to, &(float){(float)value}, sizeof(float));
    else
        memcpy(to, &value, sizeof value);
    return value == -1 && PyErr_Occurred() ? -1 : 0;
}

/* Takes over the handle. */
static accel_tensor *cast(accel_tensor *tensor, accel_dtype dtype)
{
    if (!tensor || !dtype || accel_tensor_dtype(tensor) == dtype)
        return tensor;
    /* A GPU may be another task's to drive, and then the scope could name another of its devices.
     */
    PyThreadState *thread = release_gil_if(waits_for_task(accel_tensor_device(tensor)));
    accel_tensor *result = thread ? accel_cast(tensor, dtype) : cast_here(tensor, dtype);
    restore_gil(thread);
    result = move_to_device(result, accel_tensor_device(tensor));
    accel_tensor_release(tensor);
    return result;
}

static accel_tensor *copy_array(const accel_device *device, PyObject *array)
{
    return is_tensor(array) ? tensor_copy_to(array, device) : foreign_import(device, array);
}

/* Nested sequences are read twice: once for the shape and dtype, and once for the values. */
struct nest {
    const accel_device *device;
    int ndim; /* -1 until the first innermost item is reached */
    int64_t shape[ACCEL_MAX_RANK];
    accel_dtype dtype;
    char *next; /* NULL in the first pass */
};

/* The dtypes of one kind are in order of size, and so are the kinds, but for the signs. */
static accel_dtype wider(accel_dtype a, accel_dtype b)
{
    accel_dtype low = a < b ? a : b, high = a < b ? b : a;
    if (low == high || low <= ACCEL_BOOL)
        return high;
    if (high == ACCEL_UINT64) /* no integer holds it and a signed one too, so as in NumPy */
        return low >= ACCEL_UINT8 ? high : ACCEL_FLOAT64;
    if (is_integer_dtype(high))
        return ACCEL_INT64;
    if (high == ACCEL_COMPLEX64 && low == ACCEL_FLOAT64)
        return ACCEL_COMPLEX128;
    return high < ACCEL_FLOAT32 ? ACCEL_FLOAT32 : high;
}

/* Checks the extents of the dimensions from `axis` on, or learns them if they are the first. */
static int match_shape(struct nest *nest, int axis, int ndim, const int64_t *shape,
                       bool is_innermost)
{
    if (axis + ndim > ACCEL_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "the data has more dimensions than the limit of %d",
                     ACCEL_MAX_RANK);
        return -1;
    }
    if (nest->ndim < 0) {
        for (int i = 0; i < ndim; i++)
            nest->shape[axis + i] = shape[i];
        nest->ndim = is_innermost ? axis + ndim : -1;
        return 0;
    }
    bool matches = is_innermost ? axis + ndim == nest->ndim : axis + ndim <= nest->ndim;
    for (int i = 0; matches && i < ndim; i++)
        matches = nest->shape[axis + i] == shape[i];
    if (!matches)
        PyErr_Format(PyExc_ValueError, "the nested sequences differ in shape at dimension %d",
                     axis);
    return matches ? 0 : -1;
}

static int visit_number(struct nest *nest, PyObject *number, int axis, accel_dtype dtype)
{
    if (match_shape(nest, axis, 0, NULL, true) < 0)
        return -1;
    if (!nest->next) {
        nest->dtype = wider(nest->dtype, dtype);
        return 0;
    }
    char *place = nest->next;
    nest->next += accel_dtype_size(nest->dtype);
    return store_number(number, nest->dtype, place);
}

static int visit_array(struct nest *nest, PyObject *array, int axis)
{
    accel_tensor *copy = cast(copy_array(nest->device, array), nest->next ? nest->dtype : 0);
    if (!copy)
        return -1;
    int result = match_shape(nest, axis, accel_tensor_ndim(copy), accel_tensor_shape(copy), true);
    if (!nest->next)
        nest->dtype = wider(nest->dtype, accel_tensor_dtype(copy));
    else if (result == 0)
        nest->next = mempcpy(nest->next, accel_tensor_data(copy), tensor_bytes(copy));
    accel_tensor_release(copy);
    return result;
}

static int visit(struct nest *nest, PyObject *object, int axis)
{
    accel_dtype dtype = dtype_of_number(object);
    if (dtype)
        return visit_number(nest, object, axis, dtype);
    if (!is_sequence(object))
        return visit_array(nest, object, axis);
    PyObject *items = PySequence_Tuple(object); /* which nothing can change meanwhile */
    if (!items)
        return -1;
    int64_t count = PyTuple_GET_SIZE(items);
    int result = match_shape(nest, axis, 1, &count, count == 0);
    for (int64_t i = 0; result == 0 && i < count; i++)
        result = visit(nest, PyTuple_GET_ITEM(items, i), axis + 1);
    Py_DECREF(items);
    return result;
}

static accel_tensor *from_numbers(const accel_device *device, PyObject *object, accel_dtype dtype)
{
    struct nest nest = {.device = device, .ndim = -1};
    if (visit(&nest, object, 0) < 0)
        return NULL;
    if (!dtype)
        dtype = nest.dtype ? nest.dtype : ACCEL_FLOAT32;
    nest.dtype = is_narrow_real(dtype) ? ACCEL_FLOAT64 : dtype;
    accel_tensor *tensor = accel_tensor_new(device, nest.dtype, nest.ndim, nest.shape);
    nest.next = tensor ? accel_tensor_mutable_data(tensor) : NULL;
    if (nest.next && visit(&nest, object, 0) == 0)
        return cast(tensor, dtype);
    raise_last_error();
    accel_tensor_release(tensor);
    return NULL;
}

static accel_tensor *from_number(const accel_device *device, PyObject *number, accel_dtype dtype)
{
    Py_complex element; /* the largest */
    if (store_number(number, dtype, &element) < 0)
        return NULL;
    PyThreadState *thread = release_gil_if(waits_for_task(device));
    accel_tensor *tensor = accel_tensor_from_data(device, dtype, 0, NULL, &element);
    restore_gil(thread);
    if (!tensor)
        raise_last_error();
    return tensor;
}

accel_tensor *convert_to_tensor(const accel_device *device, PyObject *object, accel_dtype dtype)
{
    accel_dtype own = dtype_of_number(object);
    if (own && !is_narrow_real(dtype))
        return from_number(device, object, dtype ? dtype : own);
    if (own || is_sequence(object))
        return move_to_device(from_numbers(host_for(device), object, dtype), device);
    return cast(copy_array(device, object), dtype);
}
