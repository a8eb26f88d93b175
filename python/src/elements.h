/* A Tensor's elements as Python numbers: its methods and slots of these names. */
#ifndef ACCEL_PYTHON_ELEMENTS_H
#define ACCEL_PYTHON_ELEMENTS_H

#include <Python.h>
#include <accel/tensor.h>

/* The first element of a handle that has one. */
PyObject *element_of(accel_tensor *handle);

PyObject *elements_tolist(PyObject *self, PyObject *unused);
PyObject *elements_tobytes(PyObject *self, PyObject *unused);
PyObject *elements_fill(PyObject *self, PyObject *bytes);
PyObject *elements_item(PyObject *self, PyObject *unused);
PyObject *elements_complex(PyObject *self, PyObject *unused);
PyObject *elements_format(PyObject *self, PyObject *spec);
PyObject *elements_int(PyObject *self);
PyObject *elements_float(PyObject *self);
PyObject *elements_index(PyObject *self);
int elements_bool(PyObject *self);

#endif
