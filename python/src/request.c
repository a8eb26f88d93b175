#include "python/src/request.h"

#include "python/src/arguments.h"
#include "python/src/errors.h"
#include "python/src/service.h"
#include "python/src/transfer.h"
#include "python/src/values.h"

typedef struct {
    PyObject ob_base;
    PyObject *server;
    PyObject *value;
    accel_call_id id; /* 0 once it is answered */
} RequestObject;

static PyTypeObject RequestType;

/* NULL, with no exception, if the server is closed, which has failed its requests. */
static accel_server *open_server(PyObject *server)
{
    return ((Resource *)server)->closed ? NULL : ((Resource *)server)->handle;
}

/* The status that becomes the nearest exception at the caller's. */
static accel_status status_for(PyObject *exception)
{
    /* Those whose exceptions derive from others' come first. */
    static const accel_status statuses[] = {
        ACCEL_DATA_LOSS,  ACCEL_PEER_DIED,          ACCEL_INVALID_ARGUMENT,  ACCEL_CLOSED,
        ACCEL_TIMED_OUT,  ACCEL_RESOURCE_EXHAUSTED, ACCEL_PERMISSION_DENIED, ACCEL_UNAVAILABLE,
        ACCEL_INTERRUPTED};
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        if (PyErr_GivenExceptionMatches(exception, exception_for(statuses[i])))
            return statuses[i];
    if (PyErr_GivenExceptionMatches(exception, PyExc_LookupError))
        return ACCEL_NOT_FOUND;
    return PyErr_GivenExceptionMatches(exception, PyExc_TypeError) ? ACCEL_INVALID_ARGUMENT
                                                                   : ACCEL_INTERNAL;
}

/* It raises nothing itself. */
static accel_status fail_with(PyObject *server, accel_call_id id, PyObject *exception)
{
    const char *type = Py_TYPE(exception)->tp_name;
    PyObject *text = PyUnicode_FromFormat("%s: %S", type, exception);
    PyObject *bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : NULL;
    PyErr_Clear();
    accel_server *handle = open_server(server);
    accel_status status = handle ? accel_server_fail(handle, id, status_for(exception),
                                                     bytes ? PyBytes_AS_STRING(bytes) : type)
                                 : ACCEL_OK;
    Py_XDECREF(bytes);
    Py_XDECREF(text);
    return status;
}

static void raise_again(PyObject *exception)
{
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
}

PyObject *request_new(PyObject *server, accel_request request)
{
    PyObject *value = NULL;
    if (PyErr_Occurred())
        accel_tensor_release(request.argument);
    else
        value = service_unpack(request.argument);
    RequestObject *self = value ? PyObject_GC_New(RequestObject, &RequestType) : NULL;
    if (!self) {
        Py_XDECREF(value);
        PyObject *exception = take_exception();
        fail_with(server, request.id, exception);
        raise_again(exception);
        return NULL;
    }
    self->server = Py_NewRef(server);
    self->value = value;
    self->id = request.id;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static int request_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((RequestObject *)self)->value);
    return 0;
}

/* Its caller would otherwise wait for as long as the server is open. */
static void request_dealloc(PyObject *object)
{
    RequestObject *self = (RequestObject *)object;
    PyObject_GC_UnTrack(object);
    if (self->id && open_server(self->server))
        accel_server_fail(open_server(self->server), self->id, ACCEL_INTERNAL,
                          "the server dropped the request without answering it");
    Py_DECREF(self->value);
    Py_DECREF(self->server);
    PyObject_GC_Del(object);
}

static int check_unanswered(const RequestObject *self)
{
    if (self->id)
        return resource_handle(self->server) ? 0 : -1;
    PyErr_SetString(PyExc_RuntimeError, "the request has been answered already");
    return -1;
}

struct answer {
    struct route route;
    RequestObject *request;
};

static int give_handle(PyObject *server, accel_tensor *handle, struct route *route)
{
    RequestObject *self = ((struct answer *)route)->request;
    if (check_unanswered(self) < 0)
        return -1;
    if (accel_server_give(open_server(server), self->id, handle) != ACCEL_OK) {
        raise_last_error();
        return -1;
    }
    self->id = 0;
    return 0;
}

static PyObject *request_reply(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    static const struct signature signature = {"reply", 0, 1, {"value", "give"}};
    RequestObject *self = (RequestObject *)object;
    PyObject *values[2] = {0};
    bool gives = false;
    struct answer answer = {{give_handle, 0}, self};
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_flag(values[1], &gives) < 0)
        return NULL;
    int result = is_given(values[0]) ? transfer_along(self->server, values[0], gives, &answer.route)
                                     : give_handle(self->server, NULL, &answer.route);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *request_fail(PyObject *object, PyObject *exception)
{
    RequestObject *self = (RequestObject *)object;
    if (!PyExceptionInstance_Check(exception))
        return PyErr_Format(PyExc_TypeError, "fail() takes an exception, not %R", exception);
    if (check_unanswered(self) < 0)
        return NULL;
    if (fail_with(self->server, self->id, exception) != ACCEL_OK)
        return raise_last_error();
    self->id = 0;
    Py_RETURN_NONE;
}

/* The argument and the result are let go of before the answer, so that a caller that gets a tensor
 * which the function has not kept is its only holder. */
static PyObject *request_run(PyObject *object, PyObject *function)
{
    RequestObject *self = (RequestObject *)object;
    PyObject *result = PyObject_CallOneArg(function, self->value);
    Py_SETREF(self->value, Py_NewRef(Py_None));
    if (!result || !resource_enter(self->server)) {
        Py_XDECREF(result);
        return NULL;
    }
    bool is_none = result == Py_None;
    accel_tensor *packed = is_none ? NULL : value_pack(((Resource *)self->server)->context, result);
    Py_DECREF(result);
    struct answer answer = {{give_handle, 0}, self};
    int status = is_none || packed ? give_handle(self->server, packed, &answer.route) : -1;
    if (status < 0)
        accel_tensor_release(packed);
    resource_leave(self->server);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *get_value(PyObject *self, void *unused)
{
    return Py_NewRef(((RequestObject *)self)->value);
}

static PyObject *get_awaited(PyObject *object, void *unused)
{
    RequestObject *self = (RequestObject *)object;
    accel_server *server = self->id ? open_server(self->server) : NULL;
    return PyBool_FromLong(server && accel_server_is_awaited(server, self->id));
}

static PyMethodDef methods[] = {
    {"reply", AS_METHOD(request_reply), METH_FAST,
     "reply($self, value=None, *, give=False)\n--\n\n"
     "Answer with any value that a channel can carry. It never waits.\n\n"
     "With give=True the value's Tensors are given away, so the caller can write without a copy."},
    {"fail", request_fail, METH_O,
     "fail($self, error, /)\n--\n\nMake the caller raise the nearest standard exception to this."},
    {"_run", request_run, METH_O, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"value", get_value, NULL, "The caller's argument, with arrays as Tensors.", NULL},
    {"awaited", get_awaited, NULL, "Whether the caller still waits for the answer.", NULL},
    {0},
};

static PyTypeObject RequestType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Request",
    .tp_doc = "A call that a server has taken. One that is dropped unanswered fails.",
    .tp_basicsize = sizeof(RequestObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_GC,
    .tp_dealloc = request_dealloc,
    .tp_traverse = request_traverse,
    .tp_methods = methods,
    .tp_getset = properties,
};

int request_add_to_module(PyObject *module)
{
    return PyModule_AddType(module, &RequestType);
}
