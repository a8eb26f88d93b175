/* accel.Channel: a Resource whose handle is an accel_channel. */
#ifndef ACCEL_PYTHON_CHANNEL_H
#define ACCEL_PYTHON_CHANNEL_H

#include <Python.h>

/* Context.channel(). */
PyObject *channel_open(PyObject *context, PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames);

int channel_add_to_module(PyObject *module);

#endif
