/* Copying other libraries' arrays into new tensors. */
#ifndef ACCEL_PYTHON_FOREIGN_H
#define ACCEL_PYTHON_FOREIGN_H

#include <Python.h>
#include <accel/tensor.h>

/* A new handle with a copy of a buffer, a DLPack producer or capsule, or what has __array__. NULL
 * with an exception set on failure, which is TypeError for any other object. It may run Python code
 * and release the GIL. */
accel_tensor *foreign_import(const accel_device *device, PyObject *object);

int foreign_init(void);

#endif
