/* accel.Variable: a Resource whose handle is an accel_variable. */
#ifndef ACCEL_PYTHON_VARIABLE_H
#define ACCEL_PYTHON_VARIABLE_H

#include <accel/variable.h>

#include "python/src/resource.h"

extern PyTypeObject VariableType;

static inline bool is_variable(PyObject *object)
{
    return Py_IS_TYPE(object, &VariableType);
}

/* What its read() gives. */
PyObject *variable_value(PyObject *self);

/* As accel_variable_source(), with an exception set on failure. No tape sees it as a read. */
accel_tensor *variable_source(PyObject *self);

/* The methods that write, and `+=` and `-=`. */
extern PyMethodDef variable_write_methods[];
void variable_fill_write_slots(PyNumberMethods *slots);

#endif
