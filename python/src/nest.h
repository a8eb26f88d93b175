/* Nests: dicts, lists and tuples, to any depth. Anything else is a leaf. */
#ifndef ACCEL_PYTHON_NEST_H
#define ACCEL_PYTHON_NEST_H

#include <Python.h>

/* A new reference to the object, or to a list of its items if it is some other iterable than a nest
 * or a Tensor, such as a dict's values(). */
PyObject *nest_of(PyObject *object);

/* Returns 0, or -1 with an exception set. */
typedef int nest_visit_fn(PyObject *leaf, PyObject *match, void *state);

/* Visits each leaf, depth first, with what stands in its place in `matches`. There, None stands for
 * all the leaves below it. ValueError, naming `what`, if the two differ in outline. */
int nest_visit(PyObject *nest, PyObject *matches, const char *what, nest_visit_fn *visit,
               void *state);

/* Returns a new reference, or NULL with an exception set. */
typedef PyObject *nest_map_fn(PyObject *leaf, void *state);

/* A nest of the same outline, with what the function gives for each leaf, in the same order. */
PyObject *nest_map(PyObject *nest, nest_map_fn *map, void *state);

#endif
