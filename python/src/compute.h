/* The part of the module that computes: ops, operators, variables, tapes, optimizers and files. */
#ifndef ACCEL_PYTHON_COMPUTE_H
#define ACCEL_PYTHON_COMPUTE_H

#include <Python.h>

/* Gives Tensor its operators, indexing and iteration. Call it before PyType_Ready(). */
void compute_fill_slots(PyTypeObject *type);

/* Adds the functions and types, and the methods of Tensor and Context, which must be ready. Returns
 * -1 with an exception set on failure. */
int compute_add_to_module(PyObject *module);

/* The rest is for the files of this part. Each int is 0, or -1 with an exception set. */

/* Gives a ready type an attribute, and takes over the value, which may be NULL for a failure. */
int add_attribute(PyTypeObject *type, const char *name, PyObject *value);
int add_methods(PyTypeObject *type, PyMethodDef *methods);

/* A list of the strings in a NULL-terminated array, which it frees. For NULL it calls
 * raise_last_error(). */
PyObject *list_of_texts(char **texts);

/* Py_DECREF() for a deleter, which any thread may call, with or without the GIL. */
void release_from_any_thread(void *object);

/* These fill the type's own tables, and leave alone the slots that are not theirs. */
void operators_fill_slots(PyTypeObject *type);
void subscript_fill_slots(PyTypeObject *type);

int operators_add_to_type(PyTypeObject *type);
int subscript_assign(PyObject *self, PyObject *subscript, PyObject *value);
int ops_add_to_module(PyObject *module);
int variable_add_to_module(PyObject *module);
int tape_add_to_module(PyObject *module);
int custom_op_add_to_module(PyObject *module);
int optimizer_add_to_module(PyObject *module);
int files_add_to_module(PyObject *module);

#endif
