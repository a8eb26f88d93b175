/* accel.Client. */
#include "python/src/arguments.h"
#include "python/src/awaited.h"
#include "python/src/errors.h"
#include "python/src/service.h"
#include "python/src/transfer.h"

static PyTypeObject ClientType;
static PyTypeObject *completion_type;

static void *open_client(accel_context *context, const char *name,
                         const accel_service_options *options)
{
    return accel_client_open(context, name, options);
}

static void close_client(void *handle)
{
    accel_client_close(handle);
}

static void interrupt_client(void *handle)
{
    accel_client_interrupt(handle);
}

static const struct service_kind client_kind = {
    &ClientType, {"client", close_client, interrupt_client, .closes_at_exit = true}, open_client};

PyObject *client_open(PyObject *context, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const struct signature signature = {
        "client", 1, 1, {"name", "capacity", "spin", "keep_open", "must_exist"}};
    PyObject *values[5] = {0};
    bool keep_open = false, must_exist = false;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_flag(values[3], &keep_open) < 0 || parse_flag(values[4], &must_exist) < 0)
        return NULL;
    return service_new(&client_kind, context, values,
                       (keep_open ? ACCEL_SERVICE_KEEP_OPEN : 0U) |
                           (must_exist ? ACCEL_SERVICE_MUST_EXIST : 0U));
}

struct call {
    struct route route; /* its timeout is what is left, once the call is submitted */
    unsigned flags;
    accel_tensor *argument;
    accel_completion completion; /* with the id, likewise */
};

static accel_status try_submit(void *client, void *argument, int64_t timeout_ns)
{
    struct call *call = argument;
    call->completion.id = accel_client_submit(client, call->argument, 0, call->flags, timeout_ns);
    return call->completion.id ? ACCEL_OK : accel_last_status();
}

static int submit_handle(PyObject *self, accel_tensor *handle, struct route *route)
{
    struct call *call = (struct call *)route;
    call->argument = handle;
    accel_client *client = resource_handle(self);
    accel_status status = client ? try_submit(client, call, 0) : ACCEL_CLOSED;
    if (status == ACCEL_OK)
        return 0;
    if (status != ACCEL_TIMED_OUT || route->timeout_ns == 0) {
        raise_last_error();
        return -1;
    }
    int64_t start = now_ns();
    int result = resource_wait(self, try_submit, call, route->timeout_ns);
    if (route->timeout_ns > 0)
        route->timeout_ns -= Py_MIN(route->timeout_ns, now_ns() - start);
    return result;
}

static int submit(const char *function, PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                  PyObject *kwnames, struct call *call)
{
    const struct signature signature = {function, 0, 2, {"value", "timeout", "give"}};
    PyObject *values[3] = {0};
    bool gives = false;
    call->route = (struct route){submit_handle, ACCEL_FOREVER};
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_timeout(values[1], &call->route.timeout_ns) < 0 || parse_flag(values[2], &gives) < 0)
        return -1;
    return is_given(values[0]) ? transfer_along(self, values[0], gives, &call->route)
                               : submit_handle(self, NULL, &call->route);
}

static PyObject *client_submit(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    struct call call = {.flags = ACCEL_CALL_GIVE};
    if (submit("submit", self, args, nargs, kwnames, &call) < 0)
        return NULL;
    return PyLong_FromUnsignedLongLong(call.completion.id);
}

static accel_status try_wait(void *client, void *argument, int64_t timeout_ns)
{
    accel_completion *completion = argument;
    return accel_client_wait(client, completion->id, completion, timeout_ns);
}

/* The call's result, or NULL with its failure raised. */
static PyObject *outcome(const accel_completion *completion)
{
    if (completion->status == ACCEL_OK)
        return service_unpack(completion->result);
    return PyErr_Format(exception_for(completion->status), "%s", completion->message);
}

static PyObject *client_call(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    struct call call = {.flags = ACCEL_CALL_GIVE | ACCEL_CALL_UNLISTED};
    if (submit("call", self, args, nargs, kwnames, &call) < 0)
        return NULL;
    if (resource_wait(self, try_wait, &call.completion, call.route.timeout_ns) == 0)
        return outcome(&call.completion);
    if (!((Resource *)self)->closed)
        accel_client_cancel(resource_handle(self), call.completion.id);
    return NULL;
}

static int parse_id(PyObject *object, accel_call_id *id)
{
    if (is_given(object))
        return parse_count(object, "id", UINT64_MAX, id);
    PyErr_SetString(PyExc_TypeError, "id must be an int, not None");
    return -1;
}

static PyObject *client_wait(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    static const struct signature signature = {"wait", 1, 2, {"id", "timeout"}};
    PyObject *values[2] = {0};
    int64_t timeout_ns = ACCEL_FOREVER;
    accel_completion completion;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_id(values[0], &completion.id) < 0 || parse_timeout(values[1], &timeout_ns) < 0 ||
        resource_wait(self, try_wait, &completion, timeout_ns) < 0)
        return NULL;
    return outcome(&completion);
}

static accel_status try_collect(void *client, void *completion, int64_t timeout_ns)
{
    return accel_client_collect(client, completion, timeout_ns);
}

static PyObject *client_collect(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                PyObject *kwnames)
{
    static const struct signature signature = {"collect", 0, 1, {"timeout"}};
    PyObject *timeout = NULL;
    int64_t timeout_ns = ACCEL_FOREVER;
    accel_completion completion;
    if (parse_arguments(&signature, args, nargs, kwnames, &timeout) < 0 ||
        parse_timeout(timeout, &timeout_ns) < 0 ||
        resource_wait(self, try_collect, &completion, timeout_ns) < 0)
        return NULL;
    PyObject *value = outcome(&completion);
    PyObject *error = value ? Py_NewRef(Py_None) : take_exception();
    return PyObject_CallFunction((PyObject *)completion_type, "((KNN))",
                                 (unsigned long long)completion.id,
                                 value ? value : Py_NewRef(Py_None), error);
}

static PyObject *client_cancel(PyObject *self, PyObject *object)
{
    accel_call_id id;
    accel_client *client = parse_id(object, &id) < 0 ? NULL : resource_handle(self);
    return client ? none_or_raise(accel_client_cancel(client, id)) : NULL;
}

static int get_fd(void *client, unsigned role)
{
    return accel_client_fd(client, role);
}

static PyObject *client_fileno(PyObject *self, PyObject *unused)
{
    return resource_descriptor(self, get_fd, ACCEL_RECV);
}

static PyObject *client_watch(PyObject *self, PyObject *sending)
{
    ((ServiceObject *)self)->is_awaited = true;
    return resource_descriptor(self, get_fd, sending == Py_True ? ACCEL_SEND : ACCEL_RECV);
}

static PyObject *client_open_twin(PyObject *object, PyObject *unused)
{
    ServiceObject *self = (ServiceObject *)object;
    return service_open(&client_kind, object, self->resource.owner, self->name, &self->options);
}

static PyObject *client_acall(PyObject *self, PyObject *args, PyObject *kwargs)
{
    ((ServiceObject *)self)->is_awaited = true;
    return call_as_method("accel._calls", "acall", self, args, kwargs);
}

static PyMethodDef methods[] = {
    {"call", AS_METHOD(client_call), METH_FAST,
     "call($self, value=None, timeout=None, *, give=False)\n--\n\n"
     "Call the service with any value that a channel can carry, and return its result.\n\n"
     "A server's exception is raised here, with its message. A call that times out or is\n"
     "interrupted is cancelled. With give=True the value's Tensors are given away."},
    {"acall", AS_METHOD(client_acall), METH_VARARGS | METH_KEYWORDS,
     "acall($self, value=None, timeout=None, *, give=False)\n--\n\n"
     "call() for asyncio. Cancelling the task cancels the call."},
    {"submit", AS_METHOD(client_submit), METH_FAST,
     "submit($self, value=None, timeout=None, *, give=False)\n--\n\n"
     "Start a call, and return its id for wait(), collect() or cancel(), one of which must\n"
     "finish it. It waits only while the service is at its capacity."},
    {"wait", AS_METHOD(client_wait), METH_FAST,
     "wait($self, id, timeout=None)\n--\n\n"
     "Finish that call, as call() does. If the wait times out, the call goes on."},
    {"collect", AS_METHOD(client_collect), METH_FAST,
     "collect($self, timeout=None)\n--\n\n"
     "Finish any submitted call that has ended, and return its Completion."},
    {"cancel", client_cancel, METH_O,
     "cancel($self, id, /)\n--\n\nFinish that call without its answer."},
    {"fileno", client_fileno, METH_NOARGS,
     "fileno($self, /)\n--\n\n"
     "A descriptor that is readable when collect() would not wait.\n\n"
     "It stays so until collect(timeout=0) raises TimeoutError."},
    {"close", service_close, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Cancel the unfinished calls. Waits in other threads and tasks end with ValueError."},
    {"_open_twin", client_open_twin, METH_NOARGS, NULL},
    {"_watch", client_watch, METH_O, NULL},
    {"__reduce__", service_reduce, METH_NOARGS, NULL},
    {0},
};

static PyTypeObject ClientType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Client",
    .tp_doc = "Calls a named service. Context.client() opens one.",
    .tp_base = &ResourceType,
    .tp_basicsize = sizeof(ServiceObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = service_dealloc,
    .tp_repr = service_repr,
    .tp_methods = methods,
    .tp_getset = service_properties,
};

int client_add_to_module(PyObject *module)
{
    static PyStructSequence_Field fields[] = {{"id", "What submit() returned."},
                                              {"value", "The result, or None after a failure."},
                                              {"error", "The exception, or None."},
                                              {0}};
    static PyStructSequence_Desc description = {"accel.Completion", "How a call ended.", fields, 3};
    completion_type = PyStructSequence_NewType(&description);
    return completion_type && PyModule_AddType(module, completion_type) == 0
               ? PyModule_AddType(module, &ClientType)
               : -1;
}
