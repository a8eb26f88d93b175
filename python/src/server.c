/* accel.Server. */
#include "python/src/arguments.h"
#include "python/src/awaited.h"
#include "python/src/errors.h"
#include "python/src/request.h"
#include "python/src/service.h"

static PyTypeObject ServerType;

static void *open_server(accel_context *context, const char *name,
                         const accel_service_options *options)
{
    return accel_server_open(context, name, options);
}

static void close_server(void *handle)
{
    accel_server_close(handle);
}

static void interrupt_server(void *handle)
{
    accel_server_interrupt(handle);
}

static const struct service_kind server_kind = {
    &ServerType, {"server", close_server, interrupt_server, .closes_at_exit = true}, open_server};

PyObject *server_open(PyObject *context, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const struct signature signature = {"server", 1, 1, {"name", "capacity", "spin"}};
    PyObject *values[3] = {0};
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0)
        return NULL;
    return service_new(&server_kind, context, values, 0);
}

static accel_status try_receive(void *server, void *request, int64_t timeout_ns)
{
    return accel_server_recv(server, request, timeout_ns);
}

static PyObject *server_recv(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    static const struct signature signature = {"recv", 0, 1, {"timeout"}};
    PyObject *timeout = NULL;
    int64_t timeout_ns = ACCEL_FOREVER;
    accel_request request;
    if (parse_arguments(&signature, args, nargs, kwnames, &timeout) < 0 ||
        parse_timeout(timeout, &timeout_ns) < 0 ||
        resource_wait(self, try_receive, &request, timeout_ns) < 0)
        return NULL;
    return request_new(self, request);
}

struct batch {
    accel_request *requests;
    uint64_t most;
    size_t count;
    int64_t linger_ns;
};

static accel_status try_receive_batch(void *server, void *argument, int64_t timeout_ns)
{
    struct batch *batch = argument;
    batch->count =
        accel_server_recv_batch(server, batch->most, batch->requests, batch->linger_ns, timeout_ns);
    return batch->count > 0 ? ACCEL_OK : accel_last_status();
}

/* A request whose argument Python cannot represent has failed, and is left out. */
static PyObject *list_requests(PyObject *self, const struct batch *batch)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < batch->count; i++) {
        PyObject *request = request_new(self, batch->requests[i]);
        if (!request && list)
            PyErr_Clear();
        else if (request && PyList_Append(list, request) < 0)
            Py_CLEAR(list);
        Py_XDECREF(request);
    }
    return list;
}

static PyObject *server_take(PyObject *self, PyObject *args)
{
    PyObject *most, *linger, *timeout;
    struct batch batch = {0};
    int64_t timeout_ns = ACCEL_FOREVER;
    if (!PyArg_ParseTuple(args, "OOO", &most, &linger, &timeout) ||
        parse_count(most, "most", ACCEL_SERVICE_MAX_CAPACITY, &batch.most) < 0 ||
        parse_timeout(linger, &batch.linger_ns) < 0 || parse_timeout(timeout, &timeout_ns) < 0)
        return NULL;
    batch.requests = PyMem_Malloc(batch.most * sizeof *batch.requests);
    if (!batch.requests)
        return PyErr_NoMemory();
    PyObject *list = resource_wait(self, try_receive_batch, &batch, timeout_ns) == 0
                         ? list_requests(self, &batch)
                         : NULL;
    PyMem_Free(batch.requests);
    return list;
}

static int get_fd(void *server, unsigned role)
{
    return accel_server_fd(server);
}

static PyObject *server_fileno(PyObject *self, PyObject *unused)
{
    return resource_descriptor(self, get_fd, ACCEL_RECV);
}

static PyObject *server_watch(PyObject *self, PyObject *sending)
{
    ((ServiceObject *)self)->is_awaited = true;
    return server_fileno(self, NULL);
}

FORWARDED_METHOD(recv_batch)
FORWARDED_METHOD(arecv)
FORWARDED_METHOD(arecv_batch)
FORWARDED_METHOD(serve)
FORWARDED_METHOD(serve_batches)
FORWARDED_METHOD(aserve)

#define FORWARDED(name) #name, AS_METHOD(forward_##name), METH_VARARGS | METH_KEYWORDS

static PyMethodDef methods[] = {
    {FORWARDED(serve), "serve($self, function)\n--\n\n"
                       "Answer each call with function(value), until the server is closed.\n\n"
                       "An Exception that it raises goes to the caller, and serving goes on."},
    {FORWARDED(serve_batches),
     "serve_batches($self, function, most, linger=0.0)\n--\n\n"
     "As serve(), but function takes a list of values, as recv_batch() gathers them, and returns\n"
     "as many results. A result that is an exception fails just its own call."},
    {FORWARDED(aserve),
     "aserve($self, function)\n--\n\n"
     "serve() for asyncio, which awaits function(value) in a task for each call."},
    {"recv", AS_METHOD(server_recv), METH_FAST,
     "recv($self, timeout=None)\n--\n\nThe oldest call, as a Request to answer."},
    {FORWARDED(recv_batch), "recv_batch($self, most, linger=0.0, timeout=None)\n--\n\n"
                            "Wait for one Request, and take more until there are `most`, or "
                            "`linger` seconds have passed."},
    {FORWARDED(arecv),
     "arecv($self, timeout=None)\n--\n\nrecv() for asyncio. Cancelled, it takes nothing."},
    {FORWARDED(arecv_batch), "arecv_batch($self, most, linger=0.0, timeout=None)\n--\n\n"
                             "recv_batch() for asyncio. Cancelled, it fails those it has taken."},
    {"fileno", server_fileno, METH_NOARGS,
     "fileno($self, /)\n--\n\n"
     "A descriptor that is readable when recv() would not wait.\n\n"
     "It stays so until recv(timeout=0) raises TimeoutError."},
    {"close", service_close, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Stop serving. Unanswered requests fail with EOFError, serve() returns, and other waits end\n"
     "with ValueError."},
    {"_take", server_take, METH_VARARGS, NULL},
    {"_watch", server_watch, METH_O, NULL},
    {"__reduce__", service_reduce, METH_NOARGS, NULL},
    {0},
};

static PyTypeObject ServerType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Server",
    .tp_doc = "Answers calls to a named service. Context.server() opens one.",
    .tp_base = &ResourceType,
    .tp_basicsize = sizeof(ServiceObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = service_dealloc,
    .tp_repr = service_repr,
    .tp_methods = methods,
    .tp_getset = service_properties,
};

int server_add_to_module(PyObject *module)
{
    return request_add_to_module(module) < 0 ? -1 : PyModule_AddType(module, &ServerType);
}
