/* A Channel's data path. The GIL is released only where the call would otherwise wait. */
#ifndef ACCEL_PYTHON_TRANSFER_H
#define ACCEL_PYTHON_TRANSFER_H

#include <Python.h>

/* 0, or -1 with an exception set. */
int transfer_send(PyObject *self, PyObject *value, int64_t timeout_ns);
int transfer_give(PyObject *self, PyObject *value, int64_t timeout_ns);

PyObject *transfer_receive(PyObject *self, int64_t timeout_ns);

#endif
