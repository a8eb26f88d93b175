/* The part of the module that computes: ops, operators, variables, tapes, optimizers and files. */
#ifndef ACCEL_PYTHON_COMPUTE_H
#define ACCEL_PYTHON_COMPUTE_H

#include <Python.h>

/* Gives Tensor its operators, indexing and iteration. Call it before PyType_Ready(). */
void compute_fill_slots(PyTypeObject *type);

/* Adds the functions and types, and the methods of Tensor and Context, which must be ready. Returns
 * -1 with an exception set on failure. */
int compute_add_to_module(PyObject *module);

#endif
