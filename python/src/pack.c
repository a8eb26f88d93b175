/* From Python values to variants. */
#include <accel/hook.h>
#include <accel/private/binding.h>
#include <accel/variant.h>

#include "python/src/errors.h"
#include "python/src/foreign.h"
#include "python/src/gpu.h"
#include "python/src/tags.h"
#include "python/src/tensor.h"
#include "python/src/values.h"

struct packer {
    accel_context *context;
    const accel_device *device;
    PyObject *shared; /* see value_pack_listing(); may be NULL */
    int depth;
};

static accel_tensor *pack(struct packer *packer, PyObject *value);

static accel_tensor *leaf(struct packer *packer, accel_tensor *tensor, PyObject *origin)
{
    if (!tensor || !packer->shared || PyList_Append(packer->shared, origin) == 0)
        return tensor;
    accel_tensor_release(tensor);
    return NULL;
}

/* Takes over the item. */
static accel_tensor *tagged(struct packer *packer, const char *tag, accel_tensor *item)
{
    accel_tensor *dict = item ? accel_variant_dict(packer->context, 1, &tag, &item) : NULL;
    accel_tensor_release(item);
    return dict;
}

static accel_tensor *pack_scalar(struct packer *packer, const char *tag, accel_dtype dtype,
                                 const void *value)
{
    accel_tensor *scalar = accel_tensor_from_data(packer->device, dtype, 0, NULL, value);
    return tagged(packer, tag, leaf(packer, scalar, Py_None));
}

static accel_tensor *pack_bytes(struct packer *packer, const char *tag, const char *bytes,
                                int64_t count)
{
    accel_tensor *vector = accel_tensor_from_data(packer->device, ACCEL_UINT8, 1, &count, bytes);
    return tagged(packer, tag, leaf(packer, vector, Py_None));
}

static accel_tensor *pack_text(struct packer *packer, const char *tag, PyObject *text)
{
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass");
    if (!bytes)
        return NULL;
    accel_tensor *packed =
        pack_bytes(packer, tag, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
    Py_DECREF(bytes);
    return packed;
}

static accel_tensor *pack_integer(struct packer *packer, PyObject *integer)
{
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (!overflow)
        return pack_scalar(packer, TAG_INT, ACCEL_INT64, &value);
    PyObject *text = PyNumber_ToBase(integer, 16);
    accel_tensor *packed = text ? pack_text(packer, TAG_BIGINT, text) : NULL;
    Py_XDECREF(text);
    return packed;
}

/* A list of every `step`th item of the tuple, ending with its last; with keys, a dict. */
static accel_tensor *pack_items(struct packer *packer, PyObject *tuple, size_t step,
                                const char *const *keys)
{
    size_t count = (size_t)PyTuple_GET_SIZE(tuple) / step;
    if (count > ACCEL_VARIANT_MAX_ITEMS || packer->depth == ACCEL_VARIANT_MAX_DEPTH) {
        PyErr_Format(PyExc_ValueError, "a container may have at most %d items, and nest %d deep",
                     ACCEL_VARIANT_MAX_ITEMS, ACCEL_VARIANT_MAX_DEPTH);
        return NULL;
    }
    if (PyErr_CheckSignals() < 0) /* a list that holds another twice can stand for a huge tree */
        return NULL;
    accel_tensor **items = PyMem_New(accel_tensor *, count);
    if (!items) {
        PyErr_NoMemory();
        return NULL;
    }
    size_t done = 0;
    packer->depth++;
    for (; done < count; done++) {
        items[done] = pack(packer, PyTuple_GET_ITEM(tuple, (done + 1) * step - 1));
        if (!items[done])
            break;
    }
    packer->depth--;
    accel_tensor *variant = NULL;
    if (done == count)
        variant = keys ? accel_variant_dict(packer->context, count, keys, items)
                       : accel_variant_list(packer->context, count, items);
    while (done > 0)
        accel_tensor_release(items[--done]);
    PyMem_Free((void *)items);
    return variant;
}

static accel_tensor *pack_sequence(struct packer *packer, PyObject *sequence)
{
    PyObject *tuple = PySequence_Tuple(sequence); /* which nothing can change meanwhile */
    accel_tensor *list = tuple ? pack_items(packer, tuple, 1, NULL) : NULL;
    Py_XDECREF(tuple);
    return list;
}

/* Key, value, key, value and so on. A subclass, such as OrderedDict, has an order of its own. */
static PyObject *flatten(PyObject *dict)
{
    PyObject *pairs = PyMapping_Items(dict);
    PyObject *flat = pairs ? PyTuple_New(2 * PyList_GET_SIZE(pairs)) : NULL;
    for (Py_ssize_t i = 0; flat && i < PyTuple_GET_SIZE(flat); i++) {
        PyObject *half = PySequence_GetItem(PyList_GET_ITEM(pairs, i / 2), i % 2);
        if (half)
            PyTuple_SET_ITEM(flat, i, half);
        else
            Py_CLEAR(flat);
    }
    Py_XDECREF(pairs);
    return flat;
}

/* False unless every key is a C string, and the dict could not be taken for a tagged value. */
static bool read_keys(PyObject *flat, size_t count, const char **keys)
{
    for (size_t i = 0; i < count; i++) {
        Py_ssize_t length;
        PyObject *key = PyTuple_GET_ITEM(flat, 2 * i);
        keys[i] = PyUnicode_Check(key) ? PyUnicode_AsUTF8AndSize(key, &length) : NULL;
        if (!keys[i] || strlen(keys[i]) != (size_t)length) {
            PyErr_Clear();
            return false;
        }
    }
    return count != 1 || strncmp(keys[0], TAG_PREFIX, strlen(TAG_PREFIX)) != 0;
}

/* A tensor would come back as another object, and so as another key. */
static bool check_key(PyObject *key)
{
    for (Py_ssize_t i = 0; PyTuple_Check(key) && i < PyTuple_GET_SIZE(key); i++)
        if (!check_key(PyTuple_GET_ITEM(key, i)))
            return false;
    if (key == Py_None || PyTuple_Check(key) || PyUnicode_Check(key) || PyBytes_Check(key) ||
        PyLong_Check(key) || PyFloat_Check(key) || PyComplex_Check(key))
        return true;
    PyErr_Format(PyExc_TypeError, "accel cannot hold a dict key of type %s", Py_TYPE(key)->tp_name);
    return false;
}

static accel_tensor *pack_pairs(struct packer *packer, PyObject *flat)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(flat); i += 2)
        if (!check_key(PyTuple_GET_ITEM(flat, i)))
            return NULL;
    return tagged(packer, TAG_DICT, pack_items(packer, flat, 1, NULL));
}

static accel_tensor *pack_dict(struct packer *packer, PyObject *dict)
{
    PyObject *flat = flatten(dict);
    if (!flat)
        return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(flat) / 2;
    const char **keys = PyMem_New(const char *, count);
    accel_tensor *packed = NULL;
    if (!keys)
        PyErr_NoMemory();
    else if (read_keys(flat, count, keys))
        packed = pack_items(packer, flat, 2, keys);
    else
        packed = pack_pairs(packer, flat);
    PyMem_Free((void *)keys);
    Py_DECREF(flat);
    return packed;
}

static accel_tensor *pack_tensor(struct packer *packer, PyObject *tensor)
{
    accel_tensor *handle = tensor_unwrap(tensor);
    return handle ? leaf(packer, accel_tensor_share(handle), tensor) : NULL;
}

/* NULL with an exception set, or else with the library's last error. */
static accel_tensor *pack(struct packer *packer, PyObject *value)
{
    if (is_tensor(value))
        return pack_tensor(packer, value);
    if (PyDict_Check(value))
        return pack_dict(packer, value);
    if (PyList_Check(value))
        return pack_sequence(packer, value);
    if (PyTuple_Check(value))
        return tagged(packer, TAG_TUPLE, pack_sequence(packer, value));
    if (value == Py_None)
        return tagged(packer, TAG_NONE, accel_variant_list(packer->context, 0, NULL));
    if (PyBool_Check(value))
        return pack_scalar(packer, TAG_BOOL, ACCEL_BOOL, &(uint8_t){value == Py_True});
    if (PyLong_Check(value))
        return pack_integer(packer, value);
    if (PyUnicode_Check(value))
        return pack_text(packer, TAG_STR, value);
    if (PyBytes_Check(value))
        return pack_bytes(packer, TAG_BYTES, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
    if (PyByteArray_Check(value))
        return pack_bytes(packer, TAG_BYTES, PyByteArray_AS_STRING(value),
                          PyByteArray_GET_SIZE(value));
    if (PyFloat_Check(value))
        return pack_scalar(packer, TAG_FLOAT, ACCEL_FLOAT64, &((PyFloatObject *)value)->ob_fval);
    if (PyComplex_Check(value))
        return pack_scalar(packer, TAG_COMPLEX, ACCEL_COMPLEX128,
                           &((PyComplexObject *)value)->cval);
    const accel_device *device = device_for(packer->context, value);
    return device
               ? leaf(packer, accel_hook_note_copy(foreign_import(device, value), "foreign array"),
                      Py_None)
               : NULL;
}

accel_tensor *value_pack_listing(accel_context *context, PyObject *value, PyObject *shared)
{
    struct packer packer = {context, accel_device_host(context), shared, 0};
    accel_tensor *packed = pack(&packer, value);
    if (!packed)
        raise_last_error();
    return packed;
}

accel_tensor *value_pack(accel_context *context, PyObject *value)
{
    return value_pack_listing(context, value, NULL);
}
