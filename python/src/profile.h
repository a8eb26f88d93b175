/* What accel/_profile.py needs of <accel/profile.h>. */
#ifndef ACCEL_PYTHON_PROFILE_H
#define ACCEL_PYTHON_PROFILE_H

#include <Python.h>

int profile_add_to_module(PyObject *module);

#endif
