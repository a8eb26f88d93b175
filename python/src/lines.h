/* Tells the profiler which line of the user's Python has called the library. */
#ifndef ACCEL_PYTHON_LINES_H
#define ACCEL_PYTHON_LINES_H

#include <Python.h>

/* Lines are found while a begin lacks its end. Frames of files whose names start with `package`, a
 * str that is the same each time, are passed over. Both need the GIL. */
void lines_begin(PyObject *package);
void lines_end(void);

#endif
