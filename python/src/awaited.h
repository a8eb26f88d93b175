/* What the resources that asyncio can wait for have in common. */
#ifndef ACCEL_PYTHON_AWAITED_H
#define ACCEL_PYTHON_AWAITED_H

#include <Python.h>
#include <stdbool.h>

/* Closes a resource. If an event loop may be watching it, the module's wake_all() is told. */
PyObject *close_awaited(PyObject *resource, bool is_awaited, const char *module);

/* Calls a function of one of the package's Python modules, as if it were a method of `self`. */
PyObject *call_as_method(const char *module, const char *function, PyObject *self, PyObject *args,
                         PyObject *kwargs);

/* The `spin` argument that gives these options. */
PyObject *spin_seconds(int64_t spin_ns, bool never_spins);

/* As parse_count(), but it refuses 0, which elsewhere in Python means that there is no limit. */
int parse_capacity(PyObject *object, uint64_t most, uint64_t *capacity);

#endif
