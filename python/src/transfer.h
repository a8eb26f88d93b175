/* A Channel's data path. The GIL is released only where the call would otherwise wait. */
#ifndef ACCEL_PYTHON_TRANSFER_H
#define ACCEL_PYTHON_TRANSFER_H

#include <Python.h>
#include <accel/tensor.h>

/* Where a value goes once it is packed, for a resource that is no channel. */
struct route {
    /* Takes over the handle only on success. It returns as the functions below do. */
    int (*give)(PyObject *self, accel_tensor *handle, struct route *route);
    int64_t timeout_ns;
};

/* 0, or -1 with an exception set. */
int transfer_along(PyObject *self, PyObject *value, bool gives, struct route *route);
int transfer_send(PyObject *self, PyObject *value, int64_t timeout_ns);
int transfer_give(PyObject *self, PyObject *value, int64_t timeout_ns);

PyObject *transfer_receive(PyObject *self, int64_t timeout_ns);

#endif
