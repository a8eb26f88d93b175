/* accel.Group, a Resource whose handle is an accel_group, and what libaccel-mpi adds to it. */
#ifndef ACCEL_PYTHON_GROUP_H
#define ACCEL_PYTHON_GROUP_H

#include <Python.h>
#include <accel/group.h>

/* Takes over a group of that Context, as resource_new() does. */
PyObject *group_wrap(accel_group *group, PyObject *context);

/* The first adds the second's too, and Context.group(). */
int group_add_to_module(PyObject *module);
int mpi_add_to_module(PyObject *module);

#endif
