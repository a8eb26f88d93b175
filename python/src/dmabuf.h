/* accel.DmaBuf, and Context.dmabuf(). */
#ifndef ACCEL_PYTHON_DMABUF_H
#define ACCEL_PYTHON_DMABUF_H

#include <Python.h>

int dmabuf_add_to_module(PyObject *module);

#endif
