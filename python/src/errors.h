/* Statuses as exceptions. */
#ifndef ACCEL_PYTHON_ERRORS_H
#define ACCEL_PYTHON_ERRORS_H

#include <Python.h>
#include <accel/status.h>

/* The exception class for a status, borrowed. */
PyObject *exception_for(accel_status status);

/* Raises this thread's last accel error, and returns NULL. An exception that is already set, as by
 * a callback, stays. */
__attribute__((cold)) PyObject *raise_last_error(void);
__attribute__((cold)) PyObject *raise_last_error_as(PyObject *type);

/* Clears the exception that is set, and returns it with its traceback. */
PyObject *take_exception(void);

/* None for ACCEL_OK, and otherwise as above. */
static inline PyObject *none_or_raise(accel_status status)
{
    return status == ACCEL_OK ? Py_NewRef(Py_None) : raise_last_error();
}

int errors_add_to_module(PyObject *module);

#endif
