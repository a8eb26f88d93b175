/* Opening variables, reading them and waiting for them. */
#include "python/src/variable.h"

#include <accel/numa.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/errors.h"
#include "python/src/nest.h"
#include "python/src/tensor.h"
#include "python/src/values.h"

typedef struct {
    Resource resource;
    PyObject *name;      /* None if private */
    const char *replica; /* its device's name, which the context owns, or NULL */
    bool trainable, fixed_shape;
} VariableObject;

struct reading {
    accel_tensor *value;
    uint64_t version;
};

static accel_status attempt_read(void *variable, void *argument, int64_t timeout_ns)
{
    struct reading *reading = argument;
    reading->value = accel_variable_read_timed(variable, &reading->version, timeout_ns);
    return reading->value ? ACCEL_OK : accel_last_status();
}

/* A replica may have to copy, or wait for another reader's copy, so it is read without the GIL. */
static PyObject *read_unpacked(PyObject *self, uint64_t *version)
{
    accel_variable *variable = resource_handle(self);
    if (variable && !((VariableObject *)self)->replica)
        return value_unpack(accel_variable_read(variable, version));
    struct reading reading = {0};
    if (!variable || resource_wait(self, attempt_read, &reading, ACCEL_FOREVER) < 0)
        return NULL;
    if (version)
        *version = reading.version;
    return value_unpack(reading.value);
}

PyObject *variable_value(PyObject *self)
{
    return read_unpacked(self, NULL);
}

accel_tensor *variable_source(PyObject *self)
{
    accel_variable *variable = resource_handle(self);
    accel_tensor *source = variable ? accel_variable_source(variable) : NULL;
    if (variable && !source)
        raise_last_error();
    return source;
}

static PyObject *read_value(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames)
{
    static const struct signature signature = {"read", 0, 0, {"with_version"}};
    PyObject *given = NULL;
    bool with_version = false;
    if (parse_arguments(&signature, args, nargs, kwnames, &given) < 0 ||
        parse_flag(given, &with_version) < 0)
        return NULL;
    if (!with_version)
        return variable_value(self);
    uint64_t version = 0;
    PyObject *value = read_unpacked(self, &version);
    return value ? Py_BuildValue("NK", value, (unsigned long long)version) : NULL;
}

static int append_leaf(PyObject *leaf, PyObject *unused, void *list)
{
    return PyList_Append(list, leaf);
}

/* It keeps the GIL, since other threads must not see a handle while it is mutated. */
static PyObject *read_into_list(PyObject *self, PyObject *tensors, uint64_t version)
{
    Py_ssize_t count = PyList_GET_SIZE(tensors), ready = 0;
    accel_tensor **handles = PyMem_New(accel_tensor *, count);
    if (!handles)
        return PyErr_NoMemory();
    for (; ready < count; ready++) {
        handles[ready] = tensor_unwrap_mutable(PyList_GET_ITEM(tensors, ready));
        if (!handles[ready])
            break;
    }
    accel_variable *variable = ready == count ? resource_enter(self) : NULL;
    PyObject *result = NULL;
    if (variable) {
        bool done =
            accel_variable_read_into(variable, (size_t)count, handles, &version) == ACCEL_OK;
        result = done ? PyLong_FromUnsignedLongLong(version) : raise_last_error();
        resource_leave(self);
    }
    PyMem_Free(handles);
    return result;
}

static PyObject *read_into(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames)
{
    static const struct signature signature = {"read_into", 1, 2, {"tensors", "version"}};
    PyObject *given[2] = {0};
    uint64_t version = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0 ||
        (given[1] && parse_count(given[1], "version", UINT64_MAX, &version) < 0))
        return NULL;
    PyObject *tensors = PyList_New(0), *result = NULL;
    if (tensors && nest_visit(given[0], Py_None, "tensors", append_leaf, tensors) == 0)
        result = read_into_list(self, tensors, version);
    Py_XDECREF(tensors);
    return result;
}

static accel_status attempt_wait(void *variable, void *version, int64_t timeout_ns)
{
    accel_status status = accel_variable_wait(variable, *(uint64_t *)version, timeout_ns);
    if (status == ACCEL_OK)
        *(uint64_t *)version = accel_variable_version(variable);
    return status;
}

static PyObject *wait_for_version(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                  PyObject *kwnames)
{
    static const struct signature signature = {"wait", 0, 2, {"newer_than", "timeout"}};
    PyObject *given[2] = {0};
    uint64_t version = 0;
    int64_t timeout_ns = ACCEL_FOREVER;
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0 ||
        (given[0] && parse_count(given[0], "newer_than", UINT64_MAX, &version) < 0) ||
        parse_timeout(given[1], &timeout_ns) < 0 ||
        resource_wait(self, attempt_wait, &version, timeout_ns) < 0)
        return NULL;
    return PyLong_FromUnsignedLongLong(version);
}

static PyObject *counters(PyObject *self, PyObject *unused)
{
    accel_write_counters counted = {.size = sizeof counted};
    accel_variable *variable = resource_handle(self);
    if (!variable || accel_variable_counters(variable, &counted) != ACCEL_OK)
        return raise_last_error();
    return Py_BuildValue("{sKsKsK}", "adopted", (unsigned long long)counted.adopted, "reused",
                         (unsigned long long)counted.reused, "allocated",
                         (unsigned long long)counted.allocated);
}

static PyObject *reduce(PyObject *object, PyObject *unused)
{
    VariableObject *self = (VariableObject *)object;
    if (!resource_handle(object))
        return NULL;
    if (self->name == Py_None)
        return PyErr_Format(PyExc_TypeError,
                            "a private variable cannot be pickled; give it a name to share it");
    return call_python("accel._pickling", "reduce_variable", "(OO{sNsNsz})", self->resource.owner,
                       self->name, "trainable", PyBool_FromLong(self->trainable), "fixed_shape",
                       PyBool_FromLong(self->fixed_shape), "replica", self->replica);
}

/* NumPy would otherwise wrap the Variable itself, in an array of objects. */
static PyObject *refuse_array(PyObject *self, PyObject *args, PyObject *keywords)
{
    return PyErr_Format(PyExc_TypeError, "a Variable is not an array; use its read()");
}

static PyObject *get_name(PyObject *self, void *unused)
{
    return Py_NewRef(((VariableObject *)self)->name);
}

static PyObject *get_replica(PyObject *self, void *unused)
{
    return resource_handle(self) ? Py_BuildValue("z", ((VariableObject *)self)->replica) : NULL;
}

static PyObject *get_version(PyObject *self, void *unused)
{
    accel_variable *variable = resource_handle(self);
    return variable ? PyLong_FromUnsignedLongLong(accel_variable_version(variable)) : NULL;
}

static PyObject *get_assigned(PyObject *self, void *unused)
{
    accel_variable *variable = resource_handle(self);
    return variable ? PyBool_FromLong(accel_variable_is_assigned(variable)) : NULL;
}

static PyObject *get_trainable(PyObject *self, void *unused)
{
    return PyBool_FromLong(((VariableObject *)self)->trainable);
}

static PyObject *get_fixed_shape(PyObject *self, void *unused)
{
    return PyBool_FromLong(((VariableObject *)self)->fixed_shape);
}

static int set_flag(PyObject *self, PyObject *value, bool *field,
                    accel_status (*set)(accel_variable *, bool))
{
    if (!value) {
        PyErr_SetString(PyExc_AttributeError, "the attribute cannot be deleted");
        return -1;
    }
    bool flag = false;
    accel_variable *variable = parse_flag(value, &flag) < 0 ? NULL : resource_handle(self);
    if (!variable || set(variable, flag) != ACCEL_OK) {
        raise_last_error();
        return -1;
    }
    *field = flag;
    return 0;
}

static int set_trainable(PyObject *self, PyObject *value, void *unused)
{
    return set_flag(self, value, &((VariableObject *)self)->trainable,
                    accel_variable_set_trainable);
}

static int set_fixed_shape(PyObject *self, PyObject *value, void *unused)
{
    return set_flag(self, value, &((VariableObject *)self)->fixed_shape,
                    accel_variable_set_fixed_shape);
}

static PyObject *describe(PyObject *object)
{
    VariableObject *self = (VariableObject *)object;
    char state[32] = "closed";
    if (!self->resource.closed)
        snprintf(state, sizeof state, "version %llu",
                 (unsigned long long)accel_variable_version(self->resource.handle));
    return self->name == Py_None
               ? PyUnicode_FromFormat("<accel.Variable, private, %s>", state)
               : PyUnicode_FromFormat("<accel.Variable %R, %s>", self->name, state);
}

static void deallocate(PyObject *self)
{
    PyObject *name = ((VariableObject *)self)->name;
    ResourceType.tp_dealloc(self);
    Py_XDECREF(name);
}

static PyMethodDef methods[] = {
    {"read", AS_METHOD(read_value), METH_FAST,
     "read($self, /, *, with_version=False)\n--\n\n"
     "The value, or (value, version): a snapshot that no later write changes. Nothing is copied, "
     "except into a replica. RuntimeError if the variable is unassigned."},
    {"read_into", AS_METHOD(read_into), METH_FAST,
     "read_into($self, /, tensors, version=0)\n--\n\n"
     "Copy one whole version into a Tensor, or a nest of them in the value's order, at their "
     "present addresses, and return its number. Pass that next time to copy only the items that "
     "changed."},
    {"wait", AS_METHOD(wait_for_version), METH_FAST,
     "wait($self, /, newer_than=0, timeout=None)\n--\n\n"
     "Wait for a value whose version is above newer_than, and return the present version. "
     "TimeoutError after timeout seconds."},
    {"counters", counters, METH_NOARGS,
     "counters($self, /)\n--\n\n"
     "How many writes through this object adopted, reused and allocated storage."},
    {"__array__", AS_METHOD(refuse_array), METH_VARARGS | METH_KEYWORDS,
     "__array__($self, /, dtype=None, copy=None)\n--\n\n"},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"name", get_name, NULL, "The name, or None for a private variable.", NULL},
    {"replica", get_replica, NULL, "The device on which reads give the value, or None.", NULL},
    {"version", get_version, NULL, "0 at first; each write adds one.", NULL},
    {"assigned", get_assigned, NULL, "Whether the variable has a value.", NULL},
    {"trainable", get_trainable, set_trainable,
     "Whether a read through this object makes the recording tapes watch the variable.", NULL},
    {"fixed_shape", get_fixed_shape, set_fixed_shape,
     "Whether assignments through this object must keep the value's shape and structure.", NULL},
    {0},
};

static PyNumberMethods number_slots;

PyTypeObject VariableType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Variable",
    .tp_doc = "A versioned slot that holds one value, from Context.variable(). Ops and operators "
              "read it.",
    .tp_base = &ResourceType,
    .tp_basicsize = sizeof(VariableObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate,
    .tp_repr = describe,
    .tp_as_number = &number_slots,
    .tp_methods = methods,
    .tp_getset = properties,
};

static void close_handle(void *variable)
{
    accel_variable_close(variable);
}

static void interrupt_handle(void *variable)
{
    accel_variable_interrupt(variable);
}

/* NULL on failure, which may have set an exception already. */
static accel_variable *open_handle(accel_context *context, const char *name, PyObject *replica)
{
    const accel_device *device = is_given(replica) ? parse_device(context, replica) : NULL;
    if (device && !name)
        PyErr_SetString(PyExc_ValueError, "only a named variable can have a replica");
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_variable *variable =
        device ? accel_variable_open_replica(device, name) : accel_variable_open(context, name);
    PyEval_RestoreThread(thread);
    return variable;
}

/* This and the next two ask the daemon, so they release the GIL. */
static PyObject *open_variable(PyObject *owner, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    static const struct resource_kind kind = {
        .noun = "variable", .close = close_handle, .interrupt = interrupt_handle};
    static const struct signature signature = {
        "variable", 0, 1, {"name", "trainable", "fixed_shape", "replica"}};
    PyObject *given[4] = {Py_None, Py_True, Py_False, Py_None};
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0)
        return NULL;
    const char *name = given[0] == Py_None ? NULL : parse_text(given[0], "name");
    accel_context *context = name || given[0] == Py_None ? resource_enter(owner) : NULL;
    if (!context)
        return NULL;
    accel_variable *variable = open_handle(context, name, given[3]);
    PyObject *self = resource_new(&VariableType, &kind, variable, owner);
    resource_leave(owner);
    if (!self)
        return NULL;
    ((VariableObject *)self)->name = Py_NewRef(given[0]);
    if (is_given(given[3]))
        ((VariableObject *)self)->replica =
            accel_device_name(accel_variable_replica_device(variable));
    if (set_trainable(self, given[1], NULL) < 0 || set_fixed_shape(self, given[2], NULL) < 0)
        Py_CLEAR(self);
    return self;
}

static PyObject *remove_variable(PyObject *owner, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames)
{
    static const struct signature signature = {"remove_variable", 1, 1, {"name", "missing_ok"}};
    PyObject *given[2] = {0};
    bool missing_ok = false;
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0 ||
        parse_flag(given[1], &missing_ok) < 0)
        return NULL;
    const char *name = parse_text(given[0], "name");
    accel_context *context = name ? resource_enter(owner) : NULL;
    if (!context)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_status status =
        accel_variable_remove(context, name, missing_ok ? ACCEL_VARIABLE_MISSING_OK : 0);
    PyEval_RestoreThread(thread);
    PyObject *result = none_or_raise(status);
    resource_leave(owner);
    return result;
}

static PyObject *list_variables(PyObject *owner, PyObject *unused)
{
    accel_context *context = resource_enter(owner);
    if (!context)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char **names = accel_variable_list(context);
    PyEval_RestoreThread(thread);
    PyObject *list = list_of_texts(names);
    resource_leave(owner);
    return list;
}

static PyMethodDef context_methods[] = {
    {"variable", AS_METHOD(open_variable), METH_FAST,
     "variable($self, /, name=None, *, trainable=True, fixed_shape=False, replica=None)\n--\n\n"
     "Open the domain's variable of that name, creating it unassigned if need be. Without a name, "
     "the variable is private to the object. With a device as replica, reads give the value "
     "there, from one copy that all its readers on that device share."},
    {"remove_variable", AS_METHOD(remove_variable), METH_FAST,
     "remove_variable($self, /, name, *, missing_ok=False)\n--\n\n"
     "Clear a variable by name. NotFoundError if none of that name is assigned."},
    {"variables", list_variables, METH_NOARGS,
     "variables($self, /)\n--\n\nThe names of the domain's assigned variables, sorted."},
    {0},
};

int variable_add_to_module(PyObject *module)
{
    operators_fill_slots(&VariableType);
    variable_fill_write_slots(&number_slots);
    if (PyModule_AddType(module, &VariableType) < 0 || operators_add_to_type(&VariableType) < 0 ||
        add_methods(&VariableType, variable_write_methods) < 0)
        return -1;
    return add_methods(&ContextType, context_methods);
}
