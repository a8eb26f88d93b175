/* Reading arguments. Each function that returns an int gives 0, or -1 with an exception set. */
#ifndef ACCEL_PYTHON_ARGUMENTS_H
#define ACCEL_PYTHON_ARGUMENTS_H

#include <Python.h>
#include <accel/tensor.h>

/* For the method tables, whose functions have several signatures. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define METH_FAST (METH_FASTCALL | METH_KEYWORDS)

enum { MOST_PARAMETERS = 10 };

struct signature {
    const char *function;
    int required;   /* how many of the first parameters must be given */
    int positional; /* how many may be given without their names */
    const char *names[MOST_PARAMETERS];
};

int parse_keywords(const struct signature *signature, PyObject *const *args, Py_ssize_t nargs,
                   PyObject *kwnames, PyObject **values);

/* Sorts a METH_FAST call's arguments into `values`, borrowed, which has an entry for each name.
 * The caller presets those to NULL, or to their defaults. */
static inline int parse_arguments(const struct signature *signature, PyObject *const *args,
                                  Py_ssize_t nargs, PyObject *kwnames, PyObject **values)
{
    if (kwnames || nargs < signature->required || nargs > signature->positional)
        return parse_keywords(signature, args, nargs, kwnames, values);
    for (Py_ssize_t i = 0; i < nargs; i++)
        values[i] = args[i];
    return 0;
}

static inline bool is_given(PyObject *argument)
{
    return argument && argument != Py_None;
}

/* The next five leave their result as it was for NULL or None. */

/* A name, a NumPy or torch dtype, or one of bool, int, float and complex. */
int parse_dtype(PyObject *object, accel_dtype *dtype);

/* Seconds, as nanoseconds. Infinity is ACCEL_FOREVER, and a negative time is 0. */
int parse_timeout(PyObject *object, int64_t *timeout_ns);

int parse_flag(PyObject *object, bool *flag);

/* The position of a str among `choices`, which ends with NULL. `what` names the parameter. */
int parse_choice(PyObject *object, const char *what, const char *const *choices, int *choice);

/* An integer from 0 to `most`. */
int parse_count(PyObject *object, const char *what, uint64_t most, uint64_t *count);

/* An integer or a sequence of them. Negative ones pass. */
int parse_shape(PyObject *object, int *ndim, int64_t shape[ACCEL_MAX_RANK]);

/* "CPU:1" and so on, or the thread's current device for NULL or None. NULL on failure. It may
 * wait for another task without the GIL, so the caller keeps the context from closing. */
const accel_device *parse_device(accel_context *context, PyObject *object);

/* A str without NUL, as UTF-8 that the object owns. NULL on failure. */
const char *parse_text(PyObject *object, const char *what);

/* The dtype's name, borrowed. */
PyObject *dtype_object(accel_dtype dtype);

PyObject *tuple_of_integers(int count, const int64_t *values);

/* Calls a function of one of the package's Python modules, with Py_BuildValue()'s format for a
 * tuple. */
PyObject *call_python(const char *module, const char *function, const char *format, ...);

int arguments_init(void);

#endif
