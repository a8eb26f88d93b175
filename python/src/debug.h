/* Debug info, padded devices and weak references. */
#ifndef ACCEL_PYTHON_DEBUG_H
#define ACCEL_PYTHON_DEBUG_H

#include <Python.h>

/* Tensor and Context must be ready. Each returns -1 with an exception set on failure. The first
 * calls the others. */
int debug_add_to_module(PyObject *module);
int padding_add_to_module(PyObject *module);
int weak_add_to_module(PyObject *module);

#endif
