/* Ops whose gradient is a Python function. accel.custom_gradient() is built on this. */
#include <accel/ops.h>
#include <accel/tape.h>

#include "python/src/compute.h"
#include "python/src/errors.h"
#include "python/src/operands.h"

struct custom_op {
    PyObject *backward;
    Py_ssize_t input_count, output_count;
};

/* Identities rather than shares, here and below, keep an outer tape's higher derivatives whole. */
static PyObject *call_backward(const struct custom_op *op, accel_tensor *const *output_gradients)
{
    PyObject *arguments = PyTuple_New(op->output_count);
    for (Py_ssize_t i = 0; arguments && i < op->output_count; i++) {
        PyObject *gradient = tensor_wrap(accel_identity(output_gradients[i]));
        if (gradient)
            PyTuple_SET_ITEM(arguments, i, gradient);
        else
            Py_CLEAR(arguments);
    }
    PyObject *results = arguments ? PyObject_CallObject(op->backward, arguments) : NULL;
    Py_XDECREF(arguments);
    if (results && (!PyTuple_Check(results) || PyTuple_GET_SIZE(results) != op->input_count))
        Py_SETREF(results, PyErr_Format(PyExc_TypeError, "%R must return a tuple of %zd",
                                        op->backward, op->input_count));
    return results;
}

static bool store_results(PyObject *results, const bool *needed, accel_tensor **input_gradients)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(results); i++) {
        if (!needed[i] || PyTuple_GET_ITEM(results, i) == Py_None)
            continue;
        accel_tensor *handle = tensor_unwrap(PyTuple_GET_ITEM(results, i));
        input_gradients[i] = handle ? accel_identity(handle) : NULL;
        if (!input_gradients[i]) {
            raise_last_error();
            return false;
        }
    }
    return true;
}

/* It runs in the thread that called gradient(), so an exception that it leaves set is raised there.
 */
static accel_status backward(void *state, accel_tensor *const *output_gradients, const bool *needed,
                             accel_tensor **input_gradients)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *results = call_backward(state, output_gradients);
    bool stored = results && store_results(results, needed, input_gradients);
    Py_XDECREF(results);
    PyGILState_Release(gil);
    return stored ? ACCEL_OK : ACCEL_INTERNAL;
}

void release_from_any_thread(void *object)
{
    /* While Python exits, only the thread that has the GIL may ask for it. */
    if (Py_IsInitialized() || (PyGILState_GetThisThreadState() && PyGILState_Check())) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF((PyObject *)object);
        PyGILState_Release(gil);
    }
}

static void delete_op(void *state)
{
    struct custom_op *op = state;
    release_from_any_thread(op->backward);
    free(op);
}

static PyObject *record_handles(const char *name, const struct operands *inputs,
                                const struct operands *outputs, PyObject *function)
{
    struct custom_op *op = malloc(sizeof *op);
    if (!op)
        return PyErr_NoMemory();
    *op = (struct custom_op){Py_NewRef(function), (Py_ssize_t)inputs->count,
                             (Py_ssize_t)outputs->count};
    return none_or_raise(accel_tape_record(name, inputs->count, inputs->handles, outputs->count,
                                           outputs->handles, backward, op, delete_op));
}

static PyObject *record(PyObject *module, PyObject *args)
{
    const char *name;
    PyObject *input_tuple, *output_tuple, *function, *result = NULL;
    if (!PyArg_ParseTuple(args, "sO!O!O", &name, &PyTuple_Type, &input_tuple, &PyTuple_Type,
                          &output_tuple, &function))
        return NULL;
    struct operands inputs, outputs;
    operands_init(&inputs);
    operands_init(&outputs);
    if (operands_add_tuple(&inputs, input_tuple) == 0 &&
        operands_add_tuple(&outputs, output_tuple) == 0)
        result = record_handles(name, &inputs, &outputs, function);
    operands_clear(&outputs);
    operands_clear(&inputs);
    return result;
}

static PyMethodDef functions[] = {
    {"_record", record, METH_VARARGS,
     "_record(name, inputs, outputs, backward, /)\n--\n\n"
     "Record an op, where backward(*output_gradients) gives a Tensor or None for each input."},
    {0},
};

int custom_op_add_to_module(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
