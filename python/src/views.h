/* Other libraries' views of a Tensor: its methods and slots of these names. */
#ifndef ACCEL_PYTHON_VIEWS_H
#define ACCEL_PYTHON_VIEWS_H

#include <Python.h>

PyObject *view_numpy(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames);
PyObject *view_array(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames);
PyObject *view_torch(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames);
PyObject *view_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames);
PyObject *view_dlpack_device(PyObject *self, PyObject *unused);
PyObject *view_for_reading(PyObject *self, PyObject *unused);
int view_get_buffer(PyObject *self, Py_buffer *view, int flags);
void view_release_buffer(PyObject *self, Py_buffer *view);

int views_init(void);

#endif
