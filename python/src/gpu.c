#include "python/src/gpu.h"

#include <accel/ops.h>
#include <accel/padding.h>
#include <accel/private/binding.h>
#include <accel/stream.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/exchange.h"
#include "python/src/work.h"

static PyObject *is_cuda_name;

const accel_device *host_for(const accel_device *device)
{
    return accel_device_is_gpu(device) ? accel_device_host(accel_device_context(device))
                                       : accel_device_base(device);
}

int gpu_ordinal(const accel_device *device)
{
    if (!accel_device_nearest(device)) { /* which fails, with the cause, for a GPU out of reach */
        raise_last_error();
        return -1;
    }
    accel_device_scope *suspended = accel_device_scope_suspend();
    const char *name = accel_device_name(device);
    accel_device_scope_resume(suspended);
    return (int)strtol(name + strlen("GPU:"), NULL, 10);
}

/* Spares the common arrays a call into Python. */
static bool is_surely_on_host(PyObject *array)
{
    if (PyObject_CheckBuffer(array) || PyList_Check(array) || PyTuple_Check(array) ||
        PyLong_Check(array) || PyFloat_Check(array))
        return true;
    const struct torch *torch = torch_if_imported();
    if (!torch || !Py_IS_TYPE(array, torch->tensor_type))
        return false;
    PyObject *is_cuda = PyObject_GetAttr(array, is_cuda_name);
    if (!is_cuda)
        PyErr_Clear();
    Py_XDECREF(is_cuda);
    return is_cuda == Py_False;
}

const accel_device *device_for(accel_context *context, PyObject *array)
{
    accel_tensor *handle = is_tensor(array) ? ((TensorObject *)array)->handle : NULL;
    if (!(handle && is_on_gpu(handle)) && is_surely_on_host(array))
        return accel_device_host(context);
    if (handle && is_on_gpu(handle) && accel_device_context(accel_tensor_device(handle)) == context)
        return accel_device_base(accel_tensor_device(handle));
    PyObject *name = call_python("accel._foreign", "gpu_of", "(O)", array);
    /* That is this process's number, and no scope moves a host's array. */
    accel_device_scope *suspended = accel_device_scope_suspend();
    const accel_device *device = name ? parse_device(context, name) : NULL;
    accel_device_scope_resume(suspended);
    Py_XDECREF(name);
    return device;
}

static accel_status try_wait(void *handle, void *unused, int64_t timeout_ns)
{
    return accel_tensor_wait(handle, timeout_ns);
}

static accel_status try_wait_to_use(void *handle, void *unused, int64_t timeout_ns)
{
    return accel_tensor_wait_to_use(handle, timeout_ns);
}

int gpu_wait(accel_tensor *handle, int64_t timeout_ns)
{
    return accel_tensor_wait(handle, 0) == ACCEL_OK ? 0
                                                    : wait_for_gpu(try_wait, handle, timeout_ns);
}

int gpu_wait_to_use(accel_tensor *handle)
{
    return scope_names_task() || accel_tensor_wait_to_use(handle, 0) == ACCEL_OK
               ? 0
               : wait_for_gpu(try_wait_to_use, handle, ACCEL_FOREVER);
}

accel_tensor *move_to_device(accel_tensor *handle, const accel_device *device)
{
    if (!handle)
        return (accel_tensor *)raise_last_error();
    if (accel_tensor_device(handle) == device)
        return handle;
    accel_tensor *copy = NULL;
    if (gpu_wait_to_copy(handle, device) == 0) {
        PyThreadState *thread = PyEval_SaveThread();
        copy = accel_tensor_copy(handle, device);
        PyEval_RestoreThread(thread);
    }
    if (!copy)
        raise_last_error();
    accel_tensor_release(handle);
    return copy;
}

accel_tensor *move_to_host(accel_tensor *handle)
{
    return move_to_device(handle, handle ? host_for(accel_tensor_device(handle)) : NULL);
}

int gpu_wait_to_copy(accel_tensor *handle, const accel_device *device)
{
    if (!is_on_gpu(handle) || scope_names_task())
        return 0;
    bool stays = !device || strcmp(accel_device_uuid(device),
                                   accel_device_uuid(accel_tensor_device(handle))) == 0;
    return stays ? gpu_wait_to_use(handle) : gpu_wait(handle, ACCEL_FOREVER);
}

static PyObject *tensor_to(PyObject *self, PyObject *name)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    tensor_pin(self);
    const accel_device *own = accel_tensor_device(handle);
    const accel_device *device = parse_device(accel_device_context(own), name);
    PyObject *result = NULL;
    if (device && gpu_wait_to_copy(handle, device) == 0) {
        PyThreadState *released = work_begin(device == own ? 0 : LARGE_WORK);
        accel_tensor *moved = accel_to_device(handle, device);
        restore_gil(released);
        result = tensor_wrap(moved);
    }
    tensor_unpin(self);
    return result;
}

static PyObject *tensor_wait(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    static const struct signature signature = {"wait", 0, 1, {"timeout"}};
    PyObject *timeout = NULL;
    int64_t timeout_ns = ACCEL_FOREVER;
    if (parse_arguments(&signature, args, nargs, kwnames, &timeout) < 0 ||
        parse_timeout(timeout, &timeout_ns) < 0)
        return NULL;
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    tensor_pin(self);
    int result = gpu_wait(handle, timeout_ns);
    tensor_unpin(self);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *gpu_count(PyObject *module, PyObject *unused)
{
    PyThreadState *thread = PyEval_SaveThread();
    size_t count = accel_gpu_count();
    PyEval_RestoreThread(thread);
    return PyLong_FromSize_t(count);
}

static PyObject *finish_gpu_work(PyObject *module, PyObject *unused)
{
    PyThreadState *thread = PyEval_SaveThread();
    accel_gpu_finish();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyMethodDef tensor_methods[] = {
    {"to", tensor_to, METH_O,
     "to($self, device, /)\n--\n\n"
     "The same values on that device, without a copy if they are there. Tapes record it."},
    {"wait", AS_METHOD(tensor_wait), METH_FAST,
     "wait($self, timeout=None)\n--\n\n"
     "Wait until a GPU has produced the elements. Nothing needs this in order to use them."},
    {0},
};

static PyMethodDef functions[] = {
    {"gpu_count", gpu_count, METH_NOARGS,
     "gpu_count()\n--\n\nHow many GPUs this process can use. It loads the CUDA driver."},
    {"_finish_gpu_work", finish_gpu_work, METH_NOARGS,
     "_finish_gpu_work()\n--\n\nWait for the GPU work of every context, open or closed."},
    {0},
};

int gpu_add_to_module(PyObject *module)
{
    is_cuda_name = PyUnicode_InternFromString("is_cuda");
    bool failed = !is_cuda_name || add_methods(&TensorType, tensor_methods) < 0 ||
                  PyModule_AddFunctions(module, functions) < 0 || stream_add_to_module(module) < 0;
    return failed ? -1 : 0;
}
