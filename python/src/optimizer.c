/* accel.Optimizer, and its kinds SGD and AdamW. */
#include <accel/optimizer.h>

#include "python/src/compute.h"
#include "python/src/errors.h"
#include "python/src/gradient.h"
#include "python/src/nest.h"
#include "python/src/operands.h"
#include "python/src/variable.h"
#include "python/src/work.h"

typedef struct {
    PyObject ob_base;
    accel_optimizer *optimizer;
    PyObject *outline; /* a copy of the nest of parameters, which nobody else can change */
    PyObject *leaves;  /* the same as a list: all Tensors, or all Variables */
    double learning_rate;
    bool of_variables, stepping;
} OptimizerObject;

static PyObject *add_parameter(PyObject *leaf, void *state)
{
    OptimizerObject *self = state;
    if (PyList_GET_SIZE(self->leaves) == 0)
        self->of_variables = is_variable(leaf);
    if (self->of_variables ? !is_variable(leaf) : !is_tensor(leaf))
        return PyErr_Format(PyExc_TypeError,
                            "parameters must be all Tensors or all Variables, and one is a %s",
                            Py_TYPE(leaf)->tp_name);
    return PyList_Append(self->leaves, leaf) < 0 ? NULL : Py_NewRef(leaf);
}

/* Everything but the library's optimizer. */
static OptimizerObject *begin_optimizer(PyTypeObject *type, PyObject *parameters)
{
    OptimizerObject *self = (OptimizerObject *)type->tp_alloc(type, 0);
    PyObject *nest = self ? nest_of(parameters) : NULL;
    if (nest)
        self->leaves = PyList_New(0);
    if (nest && self->leaves)
        self->outline = nest_map(nest, add_parameter, self);
    Py_XDECREF(nest);
    if (self && !self->outline)
        Py_CLEAR(self);
    return self;
}

static size_t count_of(const OptimizerObject *self)
{
    return (size_t)PyList_GET_SIZE(self->leaves);
}

static PyObject *finish_optimizer(OptimizerObject *self, accel_optimizer *optimizer,
                                  double learning_rate)
{
    self->optimizer = optimizer;
    self->learning_rate = learning_rate;
    if (!optimizer) {
        raise_last_error();
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyObject *new_sgd(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const char *const names[] = {"parameters",   "learning_rate", "momentum",
                                        "weight_decay", "nesterov",      NULL};
    accel_sgd_options options = {.size = sizeof options, .learning_rate = 0.001};
    PyObject *parameters;
    int nesterov = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|d$ddp:SGD", (char **)names, &parameters,
                                     &options.learning_rate, &options.momentum,
                                     &options.weight_decay, &nesterov))
        return NULL;
    options.flags = ACCEL_OPTIMIZER_NO_DEFAULTS | (nesterov ? ACCEL_SGD_NESTEROV : 0);
    OptimizerObject *self = begin_optimizer(type, parameters);
    return self ? finish_optimizer(self, accel_optimizer_new_sgd(count_of(self), &options),
                                   options.learning_rate)
                : NULL;
}

static PyObject *new_adamw(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static const char *const names[] = {"parameters", "learning_rate", "betas",
                                        "epsilon",    "weight_decay",  NULL};
    accel_adam_options options = {.size = sizeof options,
                                  .learning_rate = 0.001,
                                  .beta1 = 0.9,
                                  .beta2 = 0.999,
                                  .epsilon = 1e-8,
                                  .weight_decay = 0.01,
                                  .flags = ACCEL_OPTIMIZER_NO_DEFAULTS};
    PyObject *parameters;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|d$(dd)dd:AdamW", (char **)names,
                                     &parameters, &options.learning_rate, &options.beta1,
                                     &options.beta2, &options.epsilon, &options.weight_decay))
        return NULL;
    OptimizerObject *self = begin_optimizer(type, parameters);
    return self ? finish_optimizer(self, accel_optimizer_new_adam(count_of(self), &options),
                                   options.learning_rate)
                : NULL;
}

static void deallocate(PyObject *object)
{
    OptimizerObject *self = (OptimizerObject *)object;
    accel_optimizer_free(self->optimizer);
    Py_XDECREF(self->outline);
    Py_XDECREF(self->leaves);
    Py_TYPE(object)->tp_free(object);
}

struct step {
    accel_tensor **gradients; /* owned */
    size_t count;
    double work;
};

static accel_tensor *pack_for(PyObject *parameter, PyObject *gradient)
{
    PyObject *value =
        is_variable(parameter) ? tensor_wrap(variable_source(parameter)) : Py_NewRef(parameter);
    accel_tensor *handle = value ? tensor_unwrap(value) : NULL, *packed = NULL;
    if (handle) {
        tensor_pin(value);
        packed = gradient_pack(handle, gradient);
        tensor_unpin(value);
    }
    Py_XDECREF(value);
    return packed;
}

static int add_gradient(PyObject *parameter, PyObject *gradient, void *state)
{
    struct step *step = state;
    accel_tensor *packed = gradient == Py_None ? NULL : pack_for(parameter, gradient);
    step->gradients[step->count++] = packed;
    step->work += packed ? work_of_update(packed) : 0;
    return packed || gradient == Py_None ? 0 : -1;
}

/* It keeps the GIL, since other threads must not see a handle while it is mutated. */
static PyObject *step_tensors(const OptimizerObject *self, const struct step *step)
{
    accel_tensor **handles = PyMem_New(accel_tensor *, step->count);
    if (!handles)
        return PyErr_NoMemory();
    size_t ready = 0;
    for (; ready < step->count; ready++) {
        handles[ready] = tensor_unwrap_mutable(PyList_GET_ITEM(self->leaves, ready));
        if (!handles[ready])
            break;
    }
    PyObject *result = NULL;
    if (ready == step->count)
        result =
            none_or_raise(accel_optimizer_step(self->optimizer, ready, handles, step->gradients));
    PyMem_Free(handles);
    return result;
}

static PyObject *step_variables(const OptimizerObject *self, const struct step *step)
{
    accel_variable **variables = PyMem_New(accel_variable *, step->count);
    if (!variables)
        return PyErr_NoMemory();
    size_t entered = 0;
    for (; entered < step->count; entered++) {
        variables[entered] = resource_enter(PyList_GET_ITEM(self->leaves, entered));
        if (!variables[entered])
            break;
    }
    PyObject *result = NULL;
    if (entered == step->count) {
        PyThreadState *released = work_begin(step->work);
        accel_status status =
            accel_optimizer_step_variables(self->optimizer, entered, variables, step->gradients);
        restore_gil(released);
        result = none_or_raise(status);
    }
    while (entered-- > 0)
        resource_leave(PyList_GET_ITEM(self->leaves, entered));
    PyMem_Free(variables);
    return result;
}

static bool is_idle(const OptimizerObject *self)
{
    if (self->stepping)
        PyErr_SetString(PyExc_RuntimeError, "the optimizer is in the middle of a step");
    return !self->stepping;
}

static PyObject *take_step(PyObject *object, PyObject *gradients)
{
    OptimizerObject *self = (OptimizerObject *)object;
    if (!is_idle(self))
        return NULL;
    struct step step = {.gradients = PyMem_New(accel_tensor *, count_of(self))};
    if (!step.gradients)
        return PyErr_NoMemory();
    self->stepping = true;
    PyObject *result = NULL;
    if (nest_visit(self->outline, gradients, "gradients", add_gradient, &step) == 0)
        result = self->of_variables ? step_variables(self, &step) : step_tensors(self, &step);
    self->stepping = false;
    while (step.count > 0)
        accel_tensor_release(step.gradients[--step.count]);
    PyMem_Free(step.gradients);
    return result;
}

static PyObject *get_learning_rate(PyObject *self, void *unused)
{
    return PyFloat_FromDouble(((OptimizerObject *)self)->learning_rate);
}

static int set_learning_rate(PyObject *object, PyObject *value, void *unused)
{
    OptimizerObject *self = (OptimizerObject *)object;
    if (!value) {
        PyErr_SetString(PyExc_AttributeError, "the attribute cannot be deleted");
        return -1;
    }
    double rate = PyFloat_AsDouble(value);
    if (PyErr_Occurred() || !is_idle(self) ||
        accel_optimizer_set_learning_rate(self->optimizer, rate) != ACCEL_OK) {
        raise_last_error();
        return -1;
    }
    self->learning_rate = rate;
    return 0;
}

static PyMethodDef methods[] = {
    {"step", take_step, METH_O,
     "step($self, gradients, /)\n--\n\n"
     "Update the parameters from gradients of their structure, as Tape.gradient() gives them. One "
     "whose gradient is None sits the step out.\n\n"
     "Other holders of a Tensor's storage keep the old values, and tapes must watch it anew."},
    {0},
};

static PyGetSetDef properties[] = {
    {"learning_rate", get_learning_rate, set_learning_rate,
     "The step size, which may be set between steps.", NULL},
    {0},
};

static PyTypeObject OptimizerType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Optimizer",
    .tp_doc = "Updates Tensors or Variables, alone or in dicts, lists and tuples, in one pass over "
              "each.",
    .tp_basicsize = sizeof(OptimizerObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate,
    .tp_methods = methods,
    .tp_getset = properties,
};

static PyTypeObject SgdType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.SGD",
    .tp_doc = "SGD(parameters, learning_rate=0.001, *, momentum=0.0, weight_decay=0.0, "
              "nesterov=False)\n--\n\n"
              "Stochastic gradient descent, with the results of torch.optim.SGD.",
    .tp_base = &OptimizerType,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = new_sgd,
};

static PyTypeObject AdamWType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.AdamW",
    .tp_doc = "AdamW(parameters, learning_rate=0.001, *, betas=(0.9, 0.999), epsilon=1e-08, "
              "weight_decay=0.01)\n--\n\n"
              "The results of torch.optim.AdamW. With weight_decay=0, it is Adam.",
    .tp_base = &OptimizerType,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = new_adamw,
};

int optimizer_add_to_module(PyObject *module)
{
    if (PyModule_AddType(module, &OptimizerType) < 0 || PyModule_AddType(module, &SgdType) < 0)
        return -1;
    return PyModule_AddType(module, &AdamWType);
}
