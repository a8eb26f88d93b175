/* From variants to Python values. Any program may have made them, so a dict that only looks like a
 * tagged value stays a dict. */
#include <accel/variant.h>

#include "python/src/elements.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/tags.h"
#include "python/src/tensor.h"
#include "python/src/values.h"

static PyObject *unpack_list(const accel_tensor *variant)
{
    size_t count = accel_variant_count(variant);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = value_unpack(accel_variant_at(variant, i));
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *unpack_dict(const accel_tensor *variant)
{
    size_t count = accel_variant_count(variant);
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < count; i++) {
        PyObject *item = value_unpack(accel_variant_at(variant, i));
        const char *text = item ? accel_variant_key(variant, i) : NULL;
        PyObject *key =
            text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape")
                 : raise_last_error();
        if (!key || PyDict_SetItem(dict, key, item) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(item);
    }
    return dict;
}

/* Each reader takes the item of a tagged value. It returns NULL, perhaps with no exception, if that
 * is not what the tag calls for. */

static PyObject *read_none(accel_tensor *list)
{
    return accel_variant_count(list) == 0 ? Py_NewRef(Py_None) : NULL;
}

static PyObject *read_bytes(accel_tensor *vector)
{
    return PyBytes_FromStringAndSize(accel_tensor_data(vector), accel_tensor_elements(vector));
}

static PyObject *read_str(accel_tensor *vector)
{
    return PyUnicode_DecodeUTF8(accel_tensor_data(vector), accel_tensor_elements(vector),
                                "surrogatepass");
}

static PyObject *read_bigint(accel_tensor *vector)
{
    PyObject *text = read_str(vector);
    if (text)
        Py_SETREF(text, PyLong_FromUnicodeObject(text, 16));
    return text;
}

static PyObject *read_tuple(accel_tensor *list)
{
    PyObject *items = unpack_list(list);
    if (items)
        Py_SETREF(items, PyList_AsTuple(items));
    return items;
}

static PyObject *read_pairs(accel_tensor *list)
{
    PyObject *flat = accel_variant_count(list) % 2 == 0 ? unpack_list(list) : NULL;
    PyObject *dict = flat ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; dict && i < PyList_GET_SIZE(flat); i += 2)
        if (PyDict_SetItem(dict, PyList_GET_ITEM(flat, i), PyList_GET_ITEM(flat, i + 1)) < 0)
            Py_CLEAR(dict);
    Py_XDECREF(flat);
    return dict;
}

static const struct reader {
    const char *tag;
    accel_dtype dtype;
    int ndim;
    PyObject *(*read)(accel_tensor *item);
} readers[] = {
    {TAG_INT, ACCEL_INT64, 0, element_of},
    {TAG_BYTES, ACCEL_UINT8, 1, read_bytes},
    {TAG_STR, ACCEL_UINT8, 1, read_str},
    {TAG_FLOAT, ACCEL_FLOAT64, 0, element_of},
    {TAG_TUPLE, ACCEL_VARIANT, 0, read_tuple},
    {TAG_NONE, ACCEL_VARIANT, 0, read_none},
    {TAG_BOOL, ACCEL_BOOL, 0, element_of},
    {TAG_DICT, ACCEL_VARIANT, 0, read_pairs},
    {TAG_COMPLEX, ACCEL_COMPLEX128, 0, element_of},
    {TAG_BIGINT, ACCEL_UINT8, 1, read_bigint},
};

static const struct reader *reader_for(const accel_tensor *dict)
{
    const char *key = accel_variant_count(dict) == 1 ? accel_variant_key(dict, 0) : NULL;
    for (size_t i = 0; key && i < sizeof readers / sizeof *readers; i++)
        if (strcmp(key, readers[i].tag) == 0)
            return &readers[i];
    return NULL;
}

static bool suits(const struct reader *reader, const accel_tensor *item)
{
    return accel_tensor_dtype(item) == reader->dtype && accel_tensor_ndim(item) == reader->ndim &&
           (is_variant(item) ? !accel_variant_is_dict(item) : accel_tensor_is_contiguous(item));
}

static PyObject *unpack_keyed(const accel_tensor *dict)
{
    const struct reader *reader = reader_for(dict);
    if (!reader)
        return unpack_dict(dict);
    accel_tensor *item = accel_variant_at(dict, 0);
    if (item && is_on_gpu(item) && suits(reader, item)) /* as in a replica there */
        item = move_to_host(item);
    if (!item)
        return raise_last_error();
    PyObject *value = suits(reader, item) ? reader->read(item) : NULL;
    accel_tensor_release(item);
    if (value || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_ValueError) &&
                  !PyErr_ExceptionMatches(PyExc_TypeError)))
        return value;
    PyErr_Clear();
    return unpack_dict(dict);
}

PyObject *value_unpack(accel_tensor *handle)
{
    if (!handle || !is_variant(handle))
        return tensor_wrap(handle);
    PyObject *value = accel_variant_is_dict(handle) ? unpack_keyed(handle) : unpack_list(handle);
    accel_tensor_release(handle);
    return value;
}

/* Takes over the handle. */
static int append_leaves(accel_tensor *handle, PyObject *list)
{
    int result = 0;
    if (!handle || !is_variant(handle)) {
        PyObject *tensor = tensor_wrap(handle);
        result = tensor ? PyList_Append(list, tensor) : -1;
        Py_XDECREF(tensor);
        return result;
    }
    for (size_t i = 0; result == 0 && i < accel_variant_count(handle); i++)
        result = append_leaves(accel_variant_at(handle, i), list);
    accel_tensor_release(handle);
    return result;
}

int value_leaves(accel_tensor *handle, PyObject *list)
{
    return append_leaves(accel_tensor_share(handle), list);
}
