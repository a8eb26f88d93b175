/* From an op's arguments to its result. */
#include <accel/ops.h>
#include <math.h>
#include <sys/random.h>

#include "python/src/context.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/op.h"
#include "python/src/operands.h"
#include "python/src/work.h"

static int read_axis(int64_t given, int *axis)
{
    *axis = (int)given;
    if (*axis == given)
        return 0;
    PyErr_Format(PyExc_ValueError, "axis %lld is out of range", (long long)given);
    return -1;
}

static int read_axes(PyObject *object, struct op_call *call)
{
    int64_t given[ACCEL_MAX_RANK];
    call->count = ACCEL_ALL_AXES;
    if (object != Py_None && parse_shape(object, &call->count, given) < 0)
        return -1;
    for (int i = 0; i < call->count; i++)
        if (read_axis(given[i], &call->axes[i]) < 0)
            return -1;
    return 0;
}

/* With a NULL `overflow`, what is too large is clamped. */
static int read_integer(PyObject *object, PyObject *overflow, int64_t *integer)
{
    *integer = PyNumber_AsSsize_t(object, overflow);
    return *integer == -1 && PyErr_Occurred() ? -1 : 0;
}

static int read_number(const struct parameter *parameter, PyObject *object, struct op_call *call)
{
    int at = call->number_count++;
    bool may_be_open = parameter->preset && strcmp(parameter->preset, "None") == 0;
    if (object == Py_None && may_be_open) {
        call->left_open |= 1U << at;
        return 0;
    }
    if (parameter->role != NUMBER)
        return read_integer(object, parameter->role == BOUND ? NULL : PyExc_OverflowError,
                            &call->integers[at]);
    call->numbers[at] = PyFloat_AsDouble(object);
    if (call->numbers[at] == -1 && PyErr_Occurred())
        return -1;
    if (PyBool_Check(object) && strcmp(parameter->name, "value") == 0)
        call->dtype = ACCEL_BOOL; /* unless a later argument says otherwise */
    if (!PyIndex_Check(object) || is_tensor(object))
        call->has_fraction = true;
    else if (fabs(call->numbers[at]) >= 0x1p53) {
        PyErr_Format(PyExc_OverflowError,
                     "%s passes through float64, so an int must be below 2**53", parameter->name);
        return -1;
    }
    return 0;
}

static int read_seed(PyObject *object, uint64_t *seed)
{
    if (object != Py_None)
        return parse_count(object, "seed", UINT64_MAX, seed);
    if (getrandom(seed, sizeof *seed, 0) == sizeof *seed)
        return 0;
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}

/* For every role but those of the inputs and the context. */
static int read_attribute(const struct parameter *parameter, PyObject *object,
                          accel_context *context, struct op_call *call)
{
    int64_t axis;
    switch (parameter->role) {
    case DEVICE:
        call->device = parse_device(context, object);
        return call->device ? 0 : -1;
    case DTYPE:
        if (object != Py_None || parameter->preset)
            return parse_dtype(object, &call->dtype);
        PyErr_SetString(PyExc_TypeError, "None is no dtype");
        return -1;
    case SHAPE:
        return parse_shape(object, &call->count, call->shape);
    case AXES:
        return read_axes(object, call);
    case AXIS:
        return read_integer(object, PyExc_ValueError, &axis) < 0 ? -1
                                                                 : read_axis(axis, &call->axis);
    case KEEP_DIMS:
        return parse_flag(object, &call->keep_dims);
    case NUMBER:
    case INTEGER:
    case BOUND:
        return read_number(parameter, object, call);
    case SEED:
        return read_seed(object, &call->seed);
    case UNUSED:
        if (object == Py_None)
            return 0;
        PyErr_Format(PyExc_TypeError, "%s is only there for NumPy's sake, and must be None",
                     parameter->name);
        return -1;
    default:
        return 0;
    }
}

static int add_sequence(const struct op *op, PyObject *sequence, struct operands *operands)
{
    PyObject *items = PySequence_Tuple(sequence);
    if (!items)
        return -1;
    int result = operands_add_inputs(operands, op->name, (size_t)PyTuple_GET_SIZE(items),
                                     &PyTuple_GET_ITEM(items, 0), -1);
    Py_DECREF(items);
    return result;
}

/* The inputs are the first parameters. */
static int add_inputs(const struct op *op, PyObject *const *arguments, struct operands *operands)
{
    const struct parameter *parameters = op->form->parameters;
    if (parameters[0].role == VALUES)
        return add_sequence(op, arguments[0], operands);
    PyObject *inputs[MOST_PARAMETERS];
    size_t count = 0;
    Py_ssize_t index_at = -1;
    for (; parameters[count].role == VALUE || parameters[count].role == INDEX; count++) {
        bool absent = parameters[count].preset && arguments[count] == Py_None;
        inputs[count] = absent ? NULL : arguments[count];
        if (parameters[count].role == INDEX)
            index_at = (Py_ssize_t)count;
    }
    return operands_add_inputs(operands, op->name, count, inputs, index_at);
}

PyObject *op_result(accel_tensor *handle)
{
    if (handle)
        return tensor_wrap(handle);
    if (PyErr_Occurred()) /* by a signal handler, during the wait for another task */
        return NULL;
    /* One line of Python may run several ops, so the error keeps the name of this one. */
    const char *text = accel_last_error(), *prefix = "accel_";
    if (strncmp(text, prefix, strlen(prefix)) == 0)
        text += strlen(prefix);
    return PyErr_Format(exception_for(accel_last_status()), "%s", text);
}

static PyObject *run_with(const struct op *op, PyObject *const *arguments, accel_context *context,
                          struct operands *operands)
{
    const struct form *form = op->form;
    struct op_call call;
    memset(&call, 0, offsetof(struct op_call, numbers));
    if (add_inputs(op, arguments, operands) < 0)
        return NULL;
    for (size_t i = 0; form->parameters[i].name; i++)
        if (form->parameters[i].role > CONTEXT &&
            read_attribute(&form->parameters[i], arguments[i], context, &call) < 0)
            return NULL;
    call.input_count = operands->count;
    call.inputs = operands->handles;
    /* Any call to a GPU's driver may block. A view makes none, and needs no elements. */
    double work = form->work(&call);
    if (work > 0 && call.input_count > 0 && is_on_gpu(call.inputs[0])) {
        if (operands_wait(operands) < 0)
            return NULL;
        work = LARGE_WORK;
    }
    PyThreadState *released = work_begin(scope_may_block() ? LARGE_WORK : work);
    accel_tensor *result = form->invoke(op, &call);
    restore_gil(released);
    return op_result(result);
}

PyObject *op_run(const struct op *op, PyObject *const *arguments)
{
    accel_context *context = NULL;
    if (op->form->parameters[0].role == CONTEXT) {
        context = context_unwrap(arguments[0]) ? resource_enter(arguments[0]) : NULL;
        if (!context)
            return NULL;
    }
    struct operands operands;
    operands_init(&operands);
    PyObject *result = run_with(op, arguments, context, &operands);
    operands_clear(&operands);
    if (context)
        resource_leave(arguments[0]);
    return result;
}
