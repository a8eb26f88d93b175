#include "python/src/errors.h"

static PyObject *not_found_error;
static PyObject *peer_died_error;
static PyObject *data_loss_error;

PyObject *exception_for(accel_status status)
{
    switch (status) {
    case ACCEL_INVALID_ARGUMENT:
        return PyExc_ValueError;
    case ACCEL_NOT_FOUND:
        return not_found_error;
    case ACCEL_RESOURCE_EXHAUSTED:
        return PyExc_MemoryError;
    case ACCEL_TIMED_OUT:
        return PyExc_TimeoutError;
    case ACCEL_INTERRUPTED:
        return PyExc_InterruptedError;
    case ACCEL_CLOSED:
        return PyExc_EOFError;
    case ACCEL_PEER_DIED:
        return peer_died_error;
    case ACCEL_PERMISSION_DENIED:
        return PyExc_PermissionError;
    case ACCEL_UNAVAILABLE:
        return PyExc_ConnectionError;
    case ACCEL_DATA_LOSS:
        return data_loss_error;
    default:
        return PyExc_RuntimeError;
    }
}

PyObject *raise_last_error_as(PyObject *type)
{
    if (PyErr_Occurred())
        return NULL;
    /* The traceback says where, better than the name of a C function would. */
    const char *text = accel_last_error();
    const char *cause = strstr(text, ": ");
    return PyErr_Format(type, "%s", cause ? cause + 2 : text);
}

PyObject *raise_last_error(void)
{
    return raise_last_error_as(exception_for(accel_last_status()));
}

PyObject *take_exception(void)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(traceback);
    Py_XDECREF(type);
    return exception;
}

static int add_exception(PyObject *module, PyObject **type, const char *name, PyObject *bases,
                         const char *doc)
{
    *type = PyErr_NewExceptionWithDoc(name, doc, bases, NULL);
    return *type ? PyModule_AddType(module, (PyTypeObject *)*type) : -1;
}

int errors_add_to_module(PyObject *module)
{
    PyObject *either_end = PyTuple_Pack(2, PyExc_BrokenPipeError, PyExc_EOFError);
    bool failed =
        !either_end ||
        add_exception(module, &peer_died_error, "accel.PeerDiedError", either_end,
                      "The other side of a channel or call ended without closing it.") < 0 ||
        add_exception(module, &not_found_error, "accel.NotFoundError", PyExc_LookupError,
                      "There is no such domain, device, variable or item.") < 0 ||
        add_exception(module, &data_loss_error, "accel.DataLossError", PyExc_ValueError,
                      "A file or a stored value is damaged.") < 0;
    Py_XDECREF(either_end);
    return failed ? -1 : 0;
}
