/* What accel.host_function() is built on. It calls the function itself, which can so take any
 * arguments and return any number of outputs, and whose exceptions need no carrying. */
#include <accel/hook.h>
#include <accel/host_function.h>
#include <accel/ops.h>
#include <accel/private/binding.h>
#include <accel/tape.h>

#include "python/src/arguments.h"
#include "python/src/convert.h"
#include "python/src/device_scope.h"
#include "python/src/gpu.h"
#include "python/src/tensor.h"

static PyObject *to_host(PyObject *module, PyObject *tensor)
{
    accel_tensor *handle = tensor_unwrap(tensor);
    if (!handle)
        return NULL;
    tensor_pin(tensor);
    PyObject *result = NULL;
    if (gpu_wait(handle, ACCEL_FOREVER) == 0) {
        PyThreadState *thread = release_gil_if(is_on_gpu(handle));
        accel_tensor *brought = accel_to_host(handle);
        restore_gil(thread);
        result = tensor_wrap(brought);
    }
    tensor_unpin(tensor);
    return result;
}

static PyObject *tensor_beside(PyObject *module, PyObject *args)
{
    PyObject *neighbour, *value, *dtype_name;
    accel_dtype dtype = 0;
    if (!PyArg_ParseTuple(args, "OOO", &neighbour, &value, &dtype_name) ||
        parse_dtype(dtype_name, &dtype) < 0)
        return NULL;
    accel_tensor *handle = tensor_unwrap(neighbour);
    if (!handle)
        return NULL;
    tensor_pin(neighbour); /* and so its context */
    const accel_device *host = accel_device_host(accel_device_context(accel_tensor_device(handle)));
    PyObject *result = tensor_wrap(convert_to_tensor(host, value, dtype));
    tensor_unpin(neighbour);
    return result;
}

static PyObject *save(PyObject *module, PyObject *tensor)
{
    accel_tensor *handle = tensor_unwrap(tensor);
    return handle ? tensor_wrap(accel_tape_save(handle)) : NULL;
}

struct invocation {
    PyObject *function, *args, *keywords, *result;
};

static accel_status invoke(void *state)
{
    struct invocation *call = state;
    call->result = PyObject_Call(call->function, call->args, call->keywords);
    return call->result ? ACCEL_OK : ACCEL_INTERNAL;
}

static PyObject *run_timed(PyObject *module, PyObject *args)
{
    const char *op, *name;
    struct invocation call;
    if (!PyArg_ParseTuple(args, "ssOO!O!", &op, &name, &call.function, &PyTuple_Type, &call.args,
                          &PyDict_Type, &call.keywords))
        return NULL;
    return accel_hook_run(op, name, invoke, &call) == ACCEL_OK ? call.result : NULL;
}

static PyMethodDef functions[] = {
    {"_run_timed", run_timed, METH_VARARGS,
     "_run_timed(op, name, function, args, kwargs, /)\n--\n\n"
     "Call the function, as an op that profiles show."},
    {"_to_host", to_host, METH_O,
     "_to_host(tensor, /)\n--\n\nThe same values on the host, in any scope. Tapes record it."},
    {"_tensor_beside", tensor_beside, METH_VARARGS,
     "_tensor_beside(neighbour, value, dtype, /)\n--\n\n"
     "A host tensor with a copy of the value, in the neighbour's context."},
    {"_save_for_backward", save, METH_O,
     "_save_for_backward(tensor, /)\n--\n\n"
     "The same tensor to every tape, but without keeping its own entry alive."},
    {0},
};

int host_function_add_to_module(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
