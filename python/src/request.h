/* accel.Request: a call that a server has taken, and must answer. */
#ifndef ACCEL_PYTHON_REQUEST_H
#define ACCEL_PYTHON_REQUEST_H

#include <Python.h>
#include <accel/call.h>

/* Takes over the request, which fails if this does. An exception that is set makes it fail too. */
PyObject *request_new(PyObject *server, accel_request request);

int request_add_to_module(PyObject *module);

#endif
