/* Each row of the table as an object, which is the module's function, a method, or both. */
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/op.h"
#include "python/src/tensor.h"

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    const struct op *op;
    struct signature signature;
    PyObject *presets[MOST_PARAMETERS];
} OpObject;

static const struct op *row_of(PyObject *self)
{
    return ((OpObject *)self)->op;
}

static bool is_source(const struct op *op)
{
    return op->form->parameters[0].role == CONTEXT;
}

static PyObject *call(PyObject *callable, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    OpObject *self = (OpObject *)callable;
    PyObject *arguments[MOST_PARAMETERS];
    memcpy(arguments, self->presets, sizeof arguments);
    if (parse_arguments(&self->signature, args, PyVectorcall_NARGS(nargsf), kwnames, arguments) < 0)
        return NULL;
    return op_run(self->op, arguments);
}

/* Lets t.reshape(2, 3) mean t.reshape((2, 3)). */
static PyObject *call_spread(PyObject *callable, PyObject *const *args, size_t nargsf,
                             PyObject *kwnames)
{
    Py_ssize_t nargs = PyVectorcall_NARGS(nargsf);
    if (nargs <= 2 || kwnames)
        return call(callable, args, nargsf, kwnames);
    PyObject *rest = PyTuple_New(nargs - 1);
    if (!rest)
        return NULL;
    for (Py_ssize_t i = 1; i < nargs; i++)
        PyTuple_SET_ITEM(rest, i - 1, Py_NewRef(args[i]));
    PyObject *result = call(callable, (PyObject *[]){args[0], rest}, 2, NULL);
    Py_DECREF(rest);
    return result;
}

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *owner)
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *get_name(PyObject *self, void *unused)
{
    return PyUnicode_FromString(row_of(self)->name);
}

static PyObject *get_qualified_name(PyObject *self, void *unused)
{
    return PyUnicode_FromFormat(is_source(row_of(self)) ? "Context.%s" : "%s", row_of(self)->name);
}

static PyObject *get_module(PyObject *self, void *unused)
{
    return PyUnicode_FromString("accel");
}

static PyObject *get_doc(PyObject *self, void *unused)
{
    return PyUnicode_FromString(row_of(self)->doc);
}

static PyObject *get_text_signature(PyObject *self, void *unused)
{
    const struct parameter *parameters = row_of(self)->form->parameters;
    const bool is_receiver = is_source(row_of(self)) || strcmp(parameters[0].name, "x") == 0;
    PyObject *text = PyUnicode_FromFormat("(%s%s", parameters[0].name, is_receiver ? ", /" : "");
    for (const struct parameter *next = parameters + 1; text && next->name; next++) {
        if (next->role == UNUSED)
            continue;
        Py_SETREF(text, PyUnicode_FromFormat(
                            "%U, %s%s%s%s", text, next->role == KEEP_DIMS ? "*, " : "", next->name,
                            next->preset ? "=" : "", next->preset ? next->preset : ""));
    }
    if (text)
        Py_SETREF(text,
                  PyUnicode_FromFormat(row_of(self)->form->spreads ? "%U, *more)" : "%U)", text));
    return text;
}

static PyObject *describe(PyObject *self)
{
    return PyUnicode_FromFormat("<op accel.%s%s>", is_source(row_of(self)) ? "Context." : "",
                                row_of(self)->name);
}

/* A name tells pickle to look it up in the module. */
static PyObject *reduce(PyObject *self, PyObject *unused)
{
    return get_qualified_name(self, NULL);
}

static void deallocate(PyObject *self)
{
    for (size_t i = 0; i < MOST_PARAMETERS; i++)
        Py_XDECREF(((OpObject *)self)->presets[i]);
    PyObject_Free(self);
}

static PyGetSetDef properties[] = {
    {.name = "__name__", .get = get_name},
    {.name = "__qualname__", .get = get_qualified_name},
    {.name = "__module__", .get = get_module},
    {.name = "__doc__", .get = get_doc},
    {.name = "__text_signature__", .get = get_text_signature},
    {0},
};

static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, NULL}, {0}};

static PyTypeObject OpType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Op",
    .tp_basicsize = sizeof(OpObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_vectorcall_offset = offsetof(OpObject, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = bind,
    .tp_dealloc = deallocate,
    .tp_repr = describe,
    .tp_getset = properties,
    .tp_methods = methods,
};

static PyObject *evaluate_preset(const char *text)
{
    if (strcmp(text, "None") == 0)
        Py_RETURN_NONE;
    if (strcmp(text, "False") == 0)
        Py_RETURN_FALSE;
    if (strpbrk(text, ".e"))
        return PyFloat_FromDouble(PyOS_string_to_double(text, NULL, NULL));
    return PyLong_FromString(text, NULL, 10);
}

static PyObject *op_object(const struct op *op)
{
    OpObject *self = (OpObject *)PyType_GenericAlloc(&OpType, 0);
    if (!self)
        return NULL;
    self->vectorcall = op->form->spreads ? call_spread : call;
    self->op = op;
    self->signature.function = op->name;
    for (size_t i = 0; op->form->parameters[i].name; i++) {
        const struct parameter *parameter = &op->form->parameters[i];
        self->signature.names[i] = parameter->name;
        self->signature.positional += parameter->role != UNUSED && parameter->role != KEEP_DIMS;
        self->signature.required += !parameter->preset;
        self->presets[i] = parameter->preset ? evaluate_preset(parameter->preset) : NULL;
        if (parameter->preset && !self->presets[i]) {
            Py_DECREF(self);
            return NULL;
        }
    }
    return (PyObject *)self;
}

static int add_op(PyObject *module, const struct op *op)
{
    PyObject *object = op_object(op);
    if (is_source(op))
        return add_attribute(&ContextType, op->name, object);
    int result = PyModule_AddObjectRef(module, op->name, object);
    if (result == 0 && op->is_method)
        result = add_attribute(&TensorType, op->name, Py_NewRef(object));
    Py_XDECREF(object);
    return result;
}

int ops_add_to_module(PyObject *module)
{
    if (PyType_Ready(&OpType) < 0)
        return -1;
    for (const struct op *op = op_table; op->name; op++)
        if (add_op(module, op) < 0)
            return -1;
    return add_attribute(&TensorType, "astype", PyObject_GetAttrString(module, "cast"));
}
