/* accel.Context: a Resource whose handle is an accel_context. */
#ifndef ACCEL_PYTHON_CONTEXT_H
#define ACCEL_PYTHON_CONTEXT_H

#include <accel/device.h>

#include "python/src/resource.h"

extern PyTypeObject ContextType;

/* As resource_handle(), but TypeError for what is no Context. */
accel_context *context_unwrap(PyObject *object);

int context_add_to_module(PyObject *module);

/* parse_device() for a Context, which is still open if it succeeds. */
const accel_device *context_device(PyObject *self, PyObject *name);

#endif
