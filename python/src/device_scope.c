/* What accel.device() is built on, and serving the ops that other tasks place here. */
#include "python/src/device_scope.h"

#include <accel/op_server.h>
#include <accel/ops.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/errors.h"

size_t open_device_scopes;

accel_tensor *cast_here(accel_tensor *x, accel_dtype dtype)
{
    accel_device_scope *suspended = accel_device_scope_suspend();
    accel_tensor *result = accel_cast(x, dtype);
    accel_device_scope_resume(suspended);
    return result;
}

accel_tensor *compute_here(accel_tensor *(*op)(accel_tensor *, accel_tensor *), accel_tensor *a,
                           accel_tensor *b)
{
    accel_device_scope *suspended = accel_device_scope_suspend();
    accel_tensor *result = op(a, b);
    accel_device_scope_resume(suspended);
    return result;
}

/* It runs in the waiting thread, so what a signal handler raises is raised by the op. */
static bool is_interrupted(void *unused)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    bool has_raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(gil);
    return has_raised;
}

/* One scope from its beginning, or the suspension of all of a thread's. */
typedef struct {
    PyObject ob_base;
    accel_device_scope *scope; /* that was begun, or suspended */
    unsigned long thread;
    bool is_suspension;
    bool is_in_force;
} ScopeObject;

static accel_device_scope *begin_scope(PyObject *name_object, PyObject *timeout)
{
    accel_device_scope_options options = {.size = sizeof options, .is_interrupted = is_interrupted};
    const char *name = parse_device_name(name_object, "device");
    if (!name || (timeout != Py_None && parse_timeout(timeout, &options.timeout_ns) < 0))
        return NULL;
    if (timeout != Py_None && options.timeout_ns == 0) {
        PyErr_SetString(PyExc_ValueError, "the timeout must be positive");
        return NULL;
    }
    accel_device_scope *scope = accel_device_scope_begin(name, &options);
    if (!scope)
        raise_last_error();
    return scope;
}

static PyObject *scope_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *name, *timeout;
    if (!PyArg_ParseTuple(args, "OO", &name, &timeout))
        return NULL;
    ScopeObject *self = (ScopeObject *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->thread = PyThread_get_thread_ident();
    self->is_suspension = name == Py_None;
    self->scope = self->is_suspension ? accel_device_scope_suspend() : begin_scope(name, timeout);
    self->is_in_force = self->is_suspension || self->scope;
    open_device_scopes += self->is_in_force && !self->is_suspension;
    if (!self->is_in_force)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static bool try_to_end(ScopeObject *self)
{
    if (!self->is_in_force || self->thread != PyThread_get_thread_ident())
        return false;
    if (self->is_suspension)
        accel_device_scope_resume(self->scope);
    else if (accel_device_scope_end(self->scope) == ACCEL_OK)
        open_device_scopes--;
    else
        return false;
    self->is_in_force = false;
    return true;
}

static PyObject *scope_end(PyObject *self, PyObject *unused)
{
    if (try_to_end((ScopeObject *)self))
        Py_RETURN_NONE;
    return PyErr_Format(PyExc_RuntimeError, "the device scope is not in force in this thread");
}

static void scope_dealloc(PyObject *self)
{
    try_to_end((ScopeObject *)self);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef scope_methods[] = {
    {"end", scope_end, METH_NOARGS, "end($self, /)\n--\n\nEnd it, in the thread that began it."},
    {0},
};

static PyTypeObject ScopeType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel._core._DeviceScope",
    .tp_doc = "_DeviceScope(name, timeout, /)\n--\n\n"
              "Begin a scope or, for None, set the thread's aside.",
    .tp_basicsize = sizeof(ScopeObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = scope_new,
    .tp_dealloc = scope_dealloc,
    .tp_methods = scope_methods,
};

static PyObject *scope_name(PyObject *module, PyObject *unused)
{
    return PyUnicode_FromString(accel_device_scope_name());
}

static PyTypeObject OpServerType;

static void stop_server(void *handle)
{
    accel_op_server_close(handle);
}

static const struct resource_kind server_kind = {
    .noun = "op server", .close = stop_server, .closes_at_exit = true};

/* It holds a reference to itself until it is closed, so a bare ctx.serve_ops() goes on serving. */
static PyObject *serve_ops(PyObject *self, PyObject *unused)
{
    accel_context *context = resource_enter(self);
    if (!context)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_op_server *server = accel_op_server_open(context);
    PyEval_RestoreThread(thread);
    PyObject *object = resource_new(&OpServerType, &server_kind, server, self);
    resource_leave(self);
    return Py_XNewRef(object);
}

static PyObject *close_server(PyObject *self, PyObject *unused)
{
    bool was_open = !((Resource *)self)->closed;
    PyObject *result = resource_close(self, NULL);
    if (was_open)
        Py_DECREF(self);
    return result;
}

static PyObject *get_completed(PyObject *self, void *unused)
{
    const accel_op_server *server = resource_handle(self);
    return server ? PyLong_FromUnsignedLongLong(accel_op_server_completed(server)) : NULL;
}

static accel_status try_task(void *context, void *name, int64_t timeout_ns)
{
    return accel_op_server_wait(context, name, timeout_ns);
}

static PyObject *wait_for_task(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    static const struct signature signature = {"wait_for_task", 1, 2, {"name", "timeout"}};
    PyObject *values[2] = {0};
    int64_t timeout_ns = ACCEL_FOREVER;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_timeout(values[1], &timeout_ns) < 0)
        return NULL;
    const char *name = parse_device_name(values[0], "name");
    if (!name || resource_wait(self, try_task, (void *)name, timeout_ns) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef server_methods[] = {
    {"close", close_server, METH_NOARGS,
     "close($self, /)\n--\n\nFinish the op that is running, and serve no more."},
    {0},
};

static PyGetSetDef server_properties[] = {
    {"completed", get_completed, NULL, "How many ops, creations and copies it has done.", NULL},
    {0},
};

static PyTypeObject OpServerType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.OpServer",
    .tp_doc = "A thread that runs other tasks' ops. Context.serve_ops() starts one.",
    .tp_base = &ResourceType,
    .tp_basicsize = sizeof(Resource),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_methods = server_methods,
    .tp_getset = server_properties,
};

static PyMethodDef context_methods[] = {
    {"serve_ops", serve_ops, METH_NOARGS,
     "serve_ops($self, /)\n--\n\n"
     "Run the ops that other members place in this task, until the result is closed.\n\n"
     "They run on a thread that never takes the GIL. Call it again for more at once."},
    {"wait_for_task", AS_METHOD(wait_for_task), METH_FAST,
     "wait_for_task($self, name, timeout=None)\n--\n\n"
     "Wait until a task such as '/task:1', which need not have joined yet, serves ops."},
    {0},
};

static PyMethodDef functions[] = {
    {"device_scope_name", scope_name, METH_NOARGS,
     "device_scope_name()\n--\n\nWhat this thread's device scopes name together, or ''."},
    {0},
};

int device_scope_add_to_module(PyObject *module)
{
    bool failed = PyModule_AddType(module, &ScopeType) < 0 ||
                  PyModule_AddType(module, &OpServerType) < 0 ||
                  add_methods(&ContextType, context_methods) < 0 ||
                  PyModule_AddFunctions(module, functions) < 0 ||
                  device_name_add_to_module(module) < 0 || host_function_add_to_module(module) < 0;
    return failed ? -1 : 0;
}
