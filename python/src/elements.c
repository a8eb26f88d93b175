#include "python/src/elements.h"

#include <accel/ops.h>

#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/tensor.h"

/* For any dtype but the narrow reals. */
static PyObject *number_at(accel_dtype dtype, const void *data, int64_t index)
{
    switch (dtype) {
    case ACCEL_BOOL:
        return PyBool_FromLong(((const uint8_t *)data)[index]);
    case ACCEL_INT8:
        return PyLong_FromLong(((const int8_t *)data)[index]);
    case ACCEL_INT16:
        return PyLong_FromLong(((const int16_t *)data)[index]);
    case ACCEL_INT32:
        return PyLong_FromLong(((const int32_t *)data)[index]);
    case ACCEL_INT64:
        return PyLong_FromLongLong(((const int64_t *)data)[index]);
    case ACCEL_UINT8:
        return PyLong_FromLong(((const uint8_t *)data)[index]);
    case ACCEL_UINT16:
        return PyLong_FromLong(((const uint16_t *)data)[index]);
    case ACCEL_UINT32:
        return PyLong_FromUnsignedLong(((const uint32_t *)data)[index]);
    case ACCEL_UINT64:
        return PyLong_FromUnsignedLongLong(((const uint64_t *)data)[index]);
    case ACCEL_FLOAT32:
        return PyFloat_FromDouble(((const float *)data)[index]);
    case ACCEL_FLOAT64:
        return PyFloat_FromDouble(((const double *)data)[index]);
    case ACCEL_COMPLEX64:
        return PyComplex_FromDoubles(((const float *)data)[2 * index],
                                     ((const float *)data)[2 * index + 1]);
    default:
        return PyComplex_FromDoubles(((const double *)data)[2 * index],
                                     ((const double *)data)[2 * index + 1]);
    }
}

static PyObject *nest(const accel_tensor *handle, const void *data, int axis, int64_t index)
{
    if (axis == accel_tensor_ndim(handle))
        return number_at(accel_tensor_dtype(handle), data, index);
    int64_t extent = accel_tensor_shape(handle)[axis];
    int64_t stride = accel_tensor_strides(handle)[axis];
    PyObject *list = PyList_New(extent);
    for (int64_t i = 0; list && i < extent; i++) {
        PyObject *item = nest(handle, data, axis + 1, index + i * stride);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

/* Nested lists of the dimensions from `axis` on, at index 0 of those before it. */
static PyObject *read_from_axis(accel_tensor *handle, int axis)
{
    if (is_on_gpu(handle)) {
        accel_tensor *copy = move_to_host(accel_tensor_share(handle));
        PyObject *result = copy ? read_from_axis(copy, axis) : NULL;
        accel_tensor_release(copy);
        return result;
    }
    accel_tensor *wide = NULL;
    if (is_narrow_real(accel_tensor_dtype(handle))) {
        accel_tensor *untracked = accel_tensor_share(handle);
        handle = wide = untracked ? cast_here(untracked, ACCEL_FLOAT32) : NULL;
        accel_tensor_release(untracked);
    }
    const void *data = handle ? accel_tensor_data(handle) : NULL;
    PyObject *result = data ? nest(handle, data, axis, 0) : raise_last_error();
    accel_tensor_release(wide);
    return result;
}

PyObject *element_of(accel_tensor *handle)
{
    return read_from_axis(handle, accel_tensor_ndim(handle));
}

PyObject *elements_tolist(PyObject *self, PyObject *unused)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    tensor_pin(self); /* making a list can start the garbage collector */
    PyObject *list = read_from_axis(handle, 0);
    tensor_unpin(self);
    return list;
}

PyObject *elements_tobytes(PyObject *self, PyObject *unused)
{
    accel_tensor *handle = tensor_unwrap(self);
    accel_tensor *dense = NULL;
    if (handle && (!accel_tensor_is_contiguous(handle) || is_on_gpu(handle)))
        handle = dense = tensor_copy_to(self, host_for(accel_tensor_device(handle)));
    const char *data = handle ? accel_tensor_data(handle) : NULL;
    PyObject *bytes = data ? PyBytes_FromStringAndSize(data, (Py_ssize_t)tensor_bytes(handle))
                           : raise_last_error();
    accel_tensor_release(dense);
    return bytes;
}

PyObject *elements_fill(PyObject *self, PyObject *bytes)
{
    accel_tensor *handle = tensor_unwrap_mutable(self);
    if (!handle)
        return NULL;
    if (!PyBytes_Check(bytes) || (size_t)PyBytes_GET_SIZE(bytes) != tensor_bytes(handle) ||
        !accel_tensor_is_contiguous(handle) || is_on_gpu(handle))
        return PyErr_Format(PyExc_ValueError, "the bytes do not fit the tensor");
    void *data = accel_tensor_mutable_data(handle);
    if (!data)
        return raise_last_error();
    memcpy(data, PyBytes_AS_STRING(bytes), tensor_bytes(handle));
    Py_RETURN_NONE;
}

PyObject *elements_item(PyObject *self, PyObject *unused)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    if (accel_tensor_elements(handle) != 1)
        return PyErr_Format(PyExc_ValueError, "a tensor of %lld elements is not a single number",
                            (long long)accel_tensor_elements(handle));
    return element_of(handle);
}

static PyObject *item_as(PyObject *self, PyTypeObject *type)
{
    PyObject *item = elements_item(self, NULL);
    if (item && !Py_IS_TYPE(item, type))
        Py_SETREF(item, PyObject_CallOneArg((PyObject *)type, item));
    return item;
}

PyObject *elements_complex(PyObject *self, PyObject *unused)
{
    return item_as(self, &PyComplex_Type);
}

PyObject *elements_int(PyObject *self)
{
    return item_as(self, &PyLong_Type);
}

PyObject *elements_float(PyObject *self)
{
    return item_as(self, &PyFloat_Type);
}

PyObject *elements_index(PyObject *self)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    accel_dtype dtype = accel_tensor_dtype(handle);
    if (accel_tensor_ndim(handle) == 0 && is_integer_dtype(dtype))
        return elements_item(self, NULL);
    return PyErr_Format(PyExc_TypeError, "only an integer tensor with no dimensions is an index");
}

int elements_bool(PyObject *self)
{
    PyObject *item = elements_item(self, NULL);
    int truth = item ? PyObject_IsTrue(item) : -1;
    Py_XDECREF(item);
    return truth;
}

PyObject *elements_format(PyObject *self, PyObject *spec)
{
    if (!PyUnicode_Check(spec))
        return PyErr_Format(PyExc_TypeError, "a format must be a str");
    if (PyUnicode_GET_LENGTH(spec) == 0)
        return PyObject_Str(self);
    PyObject *item = elements_item(self, NULL);
    PyObject *text = item ? PyObject_Format(item, spec) : NULL;
    Py_XDECREF(item);
    return text;
}
