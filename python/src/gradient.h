/* Gradients, between Python's nests and the library's arrays of handles. */
#ifndef ACCEL_PYTHON_GRADIENT_H
#define ACCEL_PYTHON_GRADIENT_H

#include <Python.h>
#include <accel/tape.h>

struct question {
    PyObject *targets, *seeds, *sources; /* nests; the seeds may be None */
    accel_unconnected unconnected;
    double work; /* of the forward pass */
};

/* Runs the backward pass. The result has the structure of the sources, and for a Variable that of
 * its value. */
PyObject *gradient_answer(accel_tape *tape, const struct question *question);

/* The reverse: a new handle on the gradient of a variable with this value. */
accel_tensor *gradient_pack(accel_tensor *value, PyObject *gradient);

#endif
