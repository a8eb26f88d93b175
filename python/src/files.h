/* The exceptions of every call that takes a path. */
#ifndef ACCEL_PYTHON_FILES_H
#define ACCEL_PYTHON_FILES_H

#include <Python.h>
#include <stdbool.h>

/* As raise_last_error(), but with the OSError that open() or write() would raise. */
PyObject *raise_file_error(bool saving);

#endif
