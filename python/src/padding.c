/* Context.pitched() and Context.padded(). A device is its name, as everywhere in Python. */
#include <accel/padding.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/debug.h"
#include "python/src/errors.h"

static int ask(PyObject *function, accel_dtype dtype, int ndim, const int64_t *shape,
               int64_t *padded)
{
    PyObject *answer =
        PyObject_CallFunction(function, "ON", dtype_object(dtype), tuple_of_integers(ndim, shape));
    int count = 0;
    int64_t lengths[ACCEL_MAX_RANK];
    int result = answer ? parse_shape(answer, &count, lengths) : -1;
    if (result == 0 && count != ndim) {
        PyErr_Format(PyExc_ValueError, "%R gave %R for a shape of rank %d", function, answer, ndim);
        result = -1;
    }
    if (result == 0)
        memcpy(padded, lengths, sizeof *padded * (size_t)ndim);
    Py_XDECREF(answer);
    return result;
}

/* It runs in the thread that wanted the tensor, so an exception that it leaves set is raised there.
 */
static accel_status pad(void *function, accel_dtype dtype, int ndim, const int64_t *shape,
                        int64_t *padded)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    int result = PyErr_Occurred() ? -1 : ask(function, dtype, ndim, shape, padded);
    PyGILState_Release(gil);
    return result == 0 ? ACCEL_OK : ACCEL_INVALID_ARGUMENT;
}

static PyObject *name_of(const accel_device *device)
{
    return device ? PyUnicode_FromString(accel_device_name(device)) : raise_last_error();
}

static PyObject *context_padded(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                PyObject *kwnames)
{
    static const struct signature signature = {"padded", 1, 2, {"function", "device"}};
    PyObject *values[2] = {0};
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0)
        return NULL;
    if (!PyCallable_Check(values[0]))
        return PyErr_Format(PyExc_TypeError, "function must be callable, not %s",
                            Py_TYPE(values[0])->tp_name);
    const accel_device *base = context_device(self, values[1]);
    const accel_device *device =
        base ? accel_device_padded(base, pad, values[0], release_from_any_thread) : NULL;
    if (device)
        Py_INCREF(values[0]);
    return name_of(device);
}

static PyObject *context_pitched(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames)
{
    static const struct signature signature = {"pitched", 1, 2, {"pitch", "device"}};
    PyObject *values[2] = {0};
    uint64_t pitch = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_count(values[0], "pitch", SIZE_MAX, &pitch) < 0)
        return NULL;
    const accel_device *base = context_device(self, values[1]);
    return name_of(base ? accel_device_pitched(base, pitch) : NULL);
}

static PyMethodDef methods[] = {
    {"pitched", AS_METHOD(context_pitched), METH_FAST,
     "pitched($self, pitch, device=None)\n--\n\n"
     "The name of a device like that one, whose rows are a multiple of pitch bytes apart."},
    {"padded", AS_METHOD(context_padded), METH_FAST,
     "padded($self, function, device=None)\n--\n\n"
     "The name of a new device like that one, which pads to function(dtype, shape).\n\n"
     "The function gives a shape that is nowhere shorter, the same each time, and does not use\n"
     "accel. It is kept for as long as the context or any of its tensors."},
    {0},
};

int padding_add_to_module(PyObject *module)
{
    return add_methods(&ContextType, methods);
}
