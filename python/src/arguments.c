#include "python/src/arguments.h"

#include <math.h>

#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/tensor.h"

static PyObject *dtype_names[ACCEL_VARIANT + 1];
static PyObject *gpus_found; /* a set of their names */

static int parameter_index(const struct signature *signature, PyObject *name)
{
    for (int i = 0; i < MOST_PARAMETERS && signature->names[i]; i++)
        if (PyUnicode_CompareWithASCIIString(name, signature->names[i]) == 0)
            return i;
    return -1;
}

int parse_keywords(const struct signature *signature, PyObject *const *args, Py_ssize_t nargs,
                   PyObject *kwnames, PyObject **values)
{
    if (nargs > signature->positional) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments (%zd given)",
                     signature->function, signature->positional, nargs);
        return -1;
    }
    unsigned given = (1U << nargs) - 1;
    for (Py_ssize_t i = 0; i < nargs; i++)
        values[i] = args[i];
    for (Py_ssize_t i = 0; kwnames && i < PyTuple_GET_SIZE(kwnames); i++) {
        PyObject *name = PyTuple_GET_ITEM(kwnames, i);
        int index = parameter_index(signature, name);
        if (index < 0 || given & 1U << index) {
            PyErr_Format(PyExc_TypeError, "%s() got %s %R", signature->function,
                         index < 0 ? "an unexpected keyword argument" : "multiple values for",
                         name);
            return -1;
        }
        given |= 1U << index;
        values[index] = args[nargs + i];
    }
    for (int i = 0; i < signature->required; i++) {
        if (!(given & 1U << i)) {
            PyErr_Format(PyExc_TypeError, "%s() missing required argument '%s'",
                         signature->function, signature->names[i]);
            return -1;
        }
    }
    return 0;
}

static int dtype_named(PyObject *name, accel_dtype *dtype)
{
    accel_dtype found = ACCEL_VARIANT - 1;
    while (found && dtype_names[found] != name)
        found--;
    for (accel_dtype next = ACCEL_BOOL; !found && next < ACCEL_VARIANT; next++)
        if (PyUnicode_Compare(dtype_names[next], name) == 0)
            found = next;
    if (!found) {
        PyErr_Format(PyExc_TypeError, "accel has no dtype %R", name);
        return -1;
    }
    *dtype = found;
    return 0;
}

int parse_dtype(PyObject *object, accel_dtype *dtype)
{
    if (!is_given(object))
        return 0;
    if (PyUnicode_Check(object))
        return dtype_named(object, dtype);
    PyObject *name = call_python("accel._foreign", "dtype_name", "(O)", object);
    int result = name ? dtype_named(name, dtype) : -1;
    Py_XDECREF(name);
    return result;
}

int parse_timeout(PyObject *object, int64_t *timeout_ns)
{
    if (!is_given(object))
        return 0;
    double seconds = PyFloat_AsDouble(object);
    if (seconds == -1 && PyErr_Occurred())
        return -1;
    if (isnan(seconds)) {
        PyErr_SetString(PyExc_ValueError, "a time cannot be NaN");
        return -1;
    }
    double nanoseconds = seconds > 0 ? ceil(seconds * 1e9) : 0;
    *timeout_ns = nanoseconds < 0x1p62 ? (int64_t)nanoseconds : ACCEL_FOREVER;
    return 0;
}

int parse_flag(PyObject *object, bool *flag)
{
    int truth = is_given(object) ? PyObject_IsTrue(object) : *flag;
    if (truth < 0)
        return -1;
    *flag = truth;
    return 0;
}

int parse_choice(PyObject *object, const char *what, const char *const *choices, int *choice)
{
    if (!is_given(object))
        return 0;
    const char *text = parse_text(object, what);
    if (!text)
        return -1;
    char list[200] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) {
            *choice = i;
            return 0;
        }
        size_t used = strlen(list);
        const char *separator = choices[i + 1] ? ", " : " or ";
        snprintf(list + used, sizeof list - used, "%s'%s'", i ? separator : "", choices[i]);
    }
    PyErr_Format(PyExc_ValueError, "%s must be %s, not %R", what, list, object);
    return -1;
}

int parse_count(PyObject *object, const char *what, uint64_t most, uint64_t *count)
{
    if (!is_given(object))
        return 0;
    PyObject *integer = PyNumber_Index(object);
    if (!integer)
        return -1;
    unsigned long long value = PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    if (PyErr_Occurred() || value > most) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "%s must be from 0 to %llu, not %R", what,
                     (unsigned long long)most, object);
        return -1;
    }
    *count = value;
    return 0;
}

static int parse_extents(PyObject *const *items, Py_ssize_t count, int *ndim, int64_t *shape)
{
    if (count > ACCEL_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "%zd dimensions are more than the limit of %d", count,
                     ACCEL_MAX_RANK);
        return -1;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        shape[i] = PyLong_AsLongLong(items[i]);
        if (shape[i] == -1 && PyErr_Occurred())
            return -1;
    }
    *ndim = (int)count;
    return 0;
}

int parse_shape(PyObject *object, int *ndim, int64_t shape[ACCEL_MAX_RANK])
{
    if (!PyTuple_Check(object) && !PySequence_Check(object))
        return parse_extents(&object, 1, ndim, shape);
    PyObject *tuple = PySequence_Tuple(object);
    if (!tuple)
        return -1;
    int result = parse_extents(PySequence_Fast_ITEMS(tuple), PyTuple_GET_SIZE(tuple), ndim, shape);
    Py_DECREF(tuple);
    return result;
}

const char *parse_text(PyObject *object, const char *what)
{
    if (!PyUnicode_Check(object)) {
        PyErr_Format(PyExc_TypeError, "%s must be a str, not %s", what, Py_TYPE(object)->tp_name);
        return NULL;
    }
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    if (!text || strlen(text) == (size_t)length)
        return text;
    PyErr_Format(PyExc_ValueError, "%s cannot contain a null character", what);
    return NULL;
}

const accel_device *parse_device(accel_context *context, PyObject *object)
{
    const char *name = is_given(object) ? parse_device_name(object, "device") : NULL;
    if (!name && is_given(object))
        return NULL;
    /* The first use of a GPU loads its driver, which can take seconds. */
    bool is_new_gpu = name && name[0] == 'G' && PyUnicode_CheckExact(object) &&
                      !PySet_Contains(gpus_found, object);
    bool may_wait = name ? is_new_gpu || name[0] == '/' || scope_names_task() : scope_may_block();
    PyThreadState *thread = release_gil_if(may_wait);
    const accel_device *device =
        name ? accel_device_find(context, name) : accel_device_current(context);
    restore_gil(thread);
    if (!device)
        raise_last_error();
    return device && is_new_gpu && PySet_Add(gpus_found, object) < 0 ? NULL : device;
}

PyObject *dtype_object(accel_dtype dtype)
{
    return dtype_names[dtype];
}

PyObject *tuple_of_integers(int count, const int64_t *values)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *call_python(const char *module, const char *function, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    PyObject *arguments = Py_VaBuildValue(format, list);
    va_end(list);
    PyObject *imported = arguments ? PyImport_ImportModule(module) : NULL;
    PyObject *callable = imported ? PyObject_GetAttrString(imported, function) : NULL;
    PyObject *result = callable ? PyObject_Call(callable, arguments, NULL) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(imported);
    Py_XDECREF(arguments);
    return result;
}

int arguments_init(void)
{
    for (accel_dtype dtype = ACCEL_BOOL; dtype <= ACCEL_VARIANT; dtype++) {
        dtype_names[dtype] = PyUnicode_InternFromString(accel_dtype_name(dtype));
        if (!dtype_names[dtype])
            return -1;
    }
    gpus_found = PySet_New(NULL);
    return gpus_found ? 0 : -1;
}
