/* Python values as tensors and variants, in the format that docs/python.md gives. */
#ifndef ACCEL_PYTHON_VALUES_H
#define ACCEL_PYTHON_VALUES_H

#include <Python.h>
#include <accel/tensor.h>

/* A new handle that stands for the value, or NULL with an exception set. It shares Tensors, and
 * copies all else. It may run Python code, so the caller keeps the context alive. */
accel_tensor *value_pack(accel_context *context, PyObject *value);

/* The same, and appends each Tensor to `shared`, in the order of value_leaves(), with None for each
 * dense tensor that was made on the way. */
accel_tensor *value_pack_listing(accel_context *context, PyObject *value, PyObject *shared);

/* Appends a new Tensor to the list for each dense tensor in the handle, depth first. */
int value_leaves(accel_tensor *handle, PyObject *list);

/* The value that a handle stands for. It takes over the handle, so items that nobody else holds
 * come out with one holder. For NULL it calls raise_last_error(). */
PyObject *value_unpack(accel_tensor *handle);

#endif
