/* accel.Stream: a Resource whose `with` block selects it, and does not close it. */
#include <accel/stream.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/errors.h"
#include "python/src/exchange.h"
#include "python/src/gpu.h"

/* An open `with` block. It keeps the stream alive and open. */
struct block {
    struct block *outer;
    PyObject *stream;
    accel_stream *before;
};

static _Thread_local struct block *innermost;

static const char *const waitings[] = {"host", "stream", NULL};

static void close_stream(void *handle)
{
    accel_stream_close(handle);
}

static const struct resource_kind stream_kind = {.noun = "stream", .close = close_stream};

static PyObject *enter_block(PyObject *self, PyObject *unused)
{
    struct block *block = PyMem_Malloc(sizeof *block);
    if (!block)
        return PyErr_NoMemory();
    accel_stream *stream = resource_enter(self);
    if (!stream) {
        PyMem_Free(block);
        return NULL;
    }
    *block = (struct block){innermost, Py_NewRef(self), accel_stream_select(stream)};
    innermost = block;
    return Py_NewRef(self);
}

static PyObject *exit_block(PyObject *self, PyObject *unused)
{
    struct block *block = innermost;
    if (!block || block->stream != self)
        return PyErr_Format(PyExc_RuntimeError, "the stream is not this thread's innermost");
    innermost = block->outer;
    accel_stream_select(block->before);
    PyMem_Free(block);
    resource_leave(self);
    Py_DECREF(self);
    Py_RETURN_NONE;
}

static accel_status try_stream(void *stream, void *unused, int64_t timeout_ns)
{
    return accel_stream_synchronize(stream, timeout_ns);
}

static accel_status try_context(void *context, void *unused, int64_t timeout_ns)
{
    return accel_context_synchronize(context, timeout_ns);
}

static PyObject *synchronize(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    static const struct signature signature = {"synchronize", 0, 1, {"timeout"}};
    PyObject *timeout = NULL;
    int64_t timeout_ns = ACCEL_FOREVER;
    attempt_fn *attempt = Py_IS_TYPE(self, &ContextType) ? try_context : try_stream;
    if (parse_arguments(&signature, args, nargs, kwnames, &timeout) < 0 ||
        parse_timeout(timeout, &timeout_ns) < 0 ||
        resource_wait(self, attempt, NULL, timeout_ns) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *get_handle(PyObject *self, void *unused)
{
    accel_stream *stream = resource_handle(self);
    return stream ? PyLong_FromVoidPtr(accel_stream_handle(stream)) : NULL;
}

static PyObject *get_device(PyObject *self, void *unused)
{
    accel_stream *stream = resource_handle(self);
    return stream ? PyUnicode_FromString(accel_device_name(accel_stream_device(stream))) : NULL;
}

static PyObject *stream_repr(PyObject *self)
{
    if (((Resource *)self)->closed)
        return PyUnicode_FromString("<accel.Stream, closed>");
    accel_stream *stream = ((Resource *)self)->handle;
    return PyUnicode_FromFormat("<accel.Stream %p on %s>", accel_stream_handle(stream),
                                accel_device_name(accel_stream_device(stream)));
}

static PyMethodDef methods[] = {
    {"synchronize", AS_METHOD(synchronize), METH_FAST,
     "synchronize($self, timeout=None)\n--\n\nWait for all that accel has queued on the stream."},
    {"__enter__", enter_block, METH_NOARGS, NULL},
    {"__exit__", exit_block, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"handle", get_handle, NULL, "Its CUstream, as an integer.", NULL},
    {"device", get_device, NULL, "'GPU:0' and so on.", NULL},
    {0},
};

static PyTypeObject StreamType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Stream",
    .tp_doc =
        "A queue of work on a GPU. In its `with` block, the thread's ops and copies go there.",
    .tp_base = &ResourceType,
    .tp_basicsize = sizeof(Resource),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_repr = stream_repr,
    .tp_methods = methods,
    .tp_getset = properties,
};

/* torch calls CUDA's default stream 0, which in the library asks for a new one. */
static int parse_handle(PyObject *object, void **handle)
{
    uint64_t number = 0;
    if (parse_count(object, "handle", UINTPTR_MAX, &number) < 0)
        return -1;
    *handle = stream_of_number(number == 0 && is_given(object) ? ACCEL_DLPACK_LEGACY_STREAM
                                                               : (intptr_t)number);
    return 0;
}

static PyObject *open_stream(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    static const struct signature signature = {"stream", 1, 2, {"device", "handle", "waiting"}};
    PyObject *values[3] = {0};
    void *handle;
    int waiting = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_handle(values[1], &handle) < 0 ||
        parse_choice(values[2], "waiting", waitings, &waiting) < 0)
        return NULL;
    const accel_device *device = context_device(self, values[0]);
    if (!device || !resource_enter(self))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_stream *stream = accel_stream_open(device, handle);
    PyEval_RestoreThread(thread);
    if (stream && is_given(values[2]))
        accel_stream_set_waiting(stream, (accel_waiting)waiting);
    PyObject *object = resource_new(&StreamType, &stream_kind, stream, self);
    resource_leave(self);
    return object;
}

static PyMethodDef context_methods[] = {
    {"stream", AS_METHOD(open_stream), METH_FAST,
     "stream($self, device, handle=None, *, waiting=None)\n--\n\n"
     "A new stream on a GPU or, with a handle, another library's, which must outlast it.\n\n"
     "waiting says where its work waits for another process's unfinished tensors: on the\n"
     "'host', which is the default, or in the 'stream'."},
    {"synchronize", AS_METHOD(synchronize), METH_FAST,
     "synchronize($self, timeout=None)\n--\n\nWait for all that this context has queued on GPUs."},
    {0},
};

int stream_add_to_module(PyObject *module)
{
    return PyModule_AddType(module, &StreamType) < 0 ? -1
                                                     : add_methods(&ContextType, context_methods);
}
