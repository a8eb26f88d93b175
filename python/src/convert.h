/* Copying Python's numbers, sequences and arrays into new dense tensors. */
#ifndef ACCEL_PYTHON_CONVERT_H
#define ACCEL_PYTHON_CONVERT_H

#include <Python.h>
#include <accel/tensor.h>

/* A new handle with a copy of a number, a nested sequence, an array or a Tensor, or NULL with an
 * exception set. With dtype 0, an array keeps its own, and Python's numbers become bool, int64,
 * float32 or complex64. For all but exact numbers it may run Python code, so the caller keeps the
 * device's context alive, with resource_enter() or tensor_pin(). */
accel_tensor *convert_to_tensor(const accel_device *device, PyObject *object, accel_dtype dtype);

#endif
