#include "python/src/dmabuf.h"

#include <accel/dmabuf.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/errors.h"
#include "python/src/tensor.h"

static void close_dmabuf(void *handle)
{
    accel_dmabuf_close(handle);
}

static const struct resource_kind dmabuf_kind = {.noun = "dma-buf", .close = close_dmabuf};

/* As resource_enter(), for the calls that mutate the handle, and so must have it to themselves. */
static accel_dmabuf *enter_alone(PyObject *self)
{
    accel_dmabuf *dmabuf = resource_enter(self);
    if (!dmabuf || ((Resource *)self)->users == 1)
        return dmabuf;
    resource_leave(self);
    PyErr_SetString(PyExc_RuntimeError, "another thread is waiting on this dma-buf");
    return NULL;
}

static PyObject *wait_for(PyObject *self, const struct signature *signature, attempt_fn *attempt,
                          PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    PyObject *timeout = NULL;
    int64_t timeout_ns = ACCEL_FOREVER;
    if (parse_arguments(signature, args, nargs, kwnames, &timeout) < 0 ||
        parse_timeout(timeout, &timeout_ns) < 0 || !enter_alone(self))
        return NULL;
    int result = resource_wait(self, attempt, NULL, timeout_ns);
    resource_leave(self);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static accel_status try_begin_write(void *dmabuf, void *unused, int64_t timeout_ns)
{
    return accel_dmabuf_begin_write(dmabuf, timeout_ns);
}

static PyObject *begin_write(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    static const struct signature signature = {"begin_write", 0, 1, {"timeout"}};
    return wait_for(self, &signature, try_begin_write, args, nargs, kwnames);
}

static accel_status try_wait_released(void *dmabuf, void *unused, int64_t timeout_ns)
{
    return accel_dmabuf_wait_released(dmabuf, timeout_ns);
}

static PyObject *wait_released(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    static const struct signature signature = {"wait_released", 0, 1, {"timeout"}};
    return wait_for(self, &signature, try_wait_released, args, nargs, kwnames);
}

static PyObject *end_write(PyObject *self, PyObject *unused)
{
    accel_dmabuf *dmabuf = enter_alone(self);
    if (!dmabuf)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_tensor *written = accel_dmabuf_end_write(dmabuf);
    PyEval_RestoreThread(thread);
    PyObject *tensor = tensor_wrap(written);
    resource_leave(self);
    return tensor;
}

static PyObject *get_fileno(PyObject *self, PyObject *unused)
{
    accel_dmabuf *dmabuf = enter_alone(self);
    if (!dmabuf)
        return NULL;
    int fd = accel_dmabuf_fd(dmabuf);
    resource_leave(self);
    return fd < 0 ? raise_last_error() : PyLong_FromLong(fd);
}

static PyObject *get_released_fd(PyObject *self, void *unused)
{
    accel_dmabuf *dmabuf = resource_handle(self);
    return dmabuf ? PyLong_FromLong(accel_dmabuf_released_fd(dmabuf)) : NULL;
}

static PyObject *get_nbytes(PyObject *self, void *unused)
{
    accel_dmabuf *dmabuf = resource_handle(self);
    return dmabuf ? PyLong_FromSize_t(accel_dmabuf_size(dmabuf)) : NULL;
}

static PyObject *dmabuf_repr(PyObject *self)
{
    if (((Resource *)self)->closed)
        return PyUnicode_FromString("<accel.DmaBuf, closed>");
    return PyUnicode_FromFormat("<accel.DmaBuf of %zu bytes>",
                                accel_dmabuf_size(((Resource *)self)->handle));
}

static PyMethodDef methods[] = {
    {"fileno", get_fileno, METH_NOARGS,
     "fileno($self, /)\n--\n\nThe dma-buf's descriptor, which this object owns."},
    {"end_write", end_write, METH_NOARGS,
     "end_write($self, /)\n--\n\n"
     "End the device's turn, and return what it wrote, without a copy.\n\n"
     "No importer may write until begin_write() has returned."},
    {"begin_write", AS_METHOD(begin_write), METH_FAST,
     "begin_write($self, timeout=None)\n--\n\n"
     "Begin the device's next turn, once nothing but this export holds the storage."},
    {"wait_released", AS_METHOD(wait_released), METH_FAST,
     "wait_released($self, timeout=None)\n--\n\n"
     "Close the descriptor, and wait until the last importer has let go."},
    {0},
};

static PyGetSetDef properties[] = {
    {"nbytes", get_nbytes, NULL, "Its size, which is whole pages.", NULL},
    {"released_fd", get_released_fd, NULL,
     "A descriptor that polls readable once wait_released() would not wait.", NULL},
    {0},
};

static PyTypeObject DmaBufType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.DmaBuf",
    .tp_doc =
        "A tensor as a Linux dma-buf, which holds the storage until its last importer lets go.",
    .tp_base = &ResourceType,
    .tp_basicsize = sizeof(Resource),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_repr = dmabuf_repr,
    .tp_methods = methods,
    .tp_getset = properties,
};

static PyObject *export_tensor(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    static const struct signature signature = {"dmabuf", 1, 1, {"tensor", "writable"}};
    PyObject *values[2] = {0};
    bool is_writable = false;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_flag(values[1], &is_writable) < 0 || !resource_handle(self))
        return NULL;
    accel_tensor *tensor =
        is_writable ? tensor_unwrap_mutable(values[0]) : tensor_unwrap(values[0]);
    if (!tensor)
        return NULL;
    return resource_new(&DmaBufType, &dmabuf_kind,
                        accel_dmabuf_export(tensor, is_writable ? ACCEL_DMABUF_WRITABLE : 0), self);
}

static PyMethodDef context_methods[] = {
    {"dmabuf", AS_METHOD(export_tensor), METH_FAST,
     "dmabuf($self, tensor, *, writable=False)\n--\n\n"
     "Export a host tensor for a device to read or write. It needs the kernel module.\n\n"
     "A writable export makes the tensor the only holder, copying if it must, and begins the\n"
     "device's turn: until end_write(), whatever would share the tensor takes a copy."},
    {0},
};

int dmabuf_add_to_module(PyObject *module)
{
    return PyModule_AddType(module, &DmaBufType) < 0 ? -1
                                                     : add_methods(&ContextType, context_methods);
}
