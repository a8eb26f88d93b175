#include "python/src/awaited.h"

#include "python/src/arguments.h"
#include "python/src/resource.h"

PyObject *close_awaited(PyObject *resource, bool is_awaited, const char *module)
{
    if (!is_awaited || !resource_enter(resource)) {
        PyErr_Clear();
        return resource_close(resource, NULL);
    }
    /* Closed, but with its descriptors still open, so that the loops can let go of them. */
    Py_DECREF(resource_close(resource, NULL));
    PyObject *result = call_python(module, "wake_all", "(O)", resource);
    resource_leave(resource);
    return result;
}

PyObject *call_as_method(const char *module, const char *function, PyObject *self, PyObject *args,
                         PyObject *kwargs)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *unbound = imported ? PyObject_GetAttrString(imported, function) : NULL;
    PyObject *method = unbound ? PyMethod_New(unbound, self) : NULL;
    PyObject *result = method ? PyObject_Call(method, args, kwargs) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(unbound);
    Py_XDECREF(imported);
    return result;
}

int parse_capacity(PyObject *object, uint64_t most, uint64_t *capacity)
{
    if (parse_count(object, "capacity", most, capacity) < 0)
        return -1;
    if (*capacity > 0 || !is_given(object))
        return 0;
    PyErr_SetString(PyExc_ValueError, "capacity must be at least 1, or None for the default");
    return -1;
}

PyObject *spin_seconds(int64_t spin_ns, bool never_spins)
{
    if (spin_ns == 0 && !never_spins)
        Py_RETURN_NONE;
    return PyFloat_FromDouble(spin_ns < 0 ? HUGE_VAL : (double)spin_ns / 1e9);
}
