#include "python/src/transfer.h"

#include <accel/channel.h>
#include <accel/dlpack.h>
#include <accel/private/binding.h>

#include "python/src/errors.h"
#include "python/src/resource.h"
#include "python/src/tensor.h"
#include "python/src/values.h"

static accel_status try_give(void *channel, void *tensor, int64_t timeout_ns)
{
    return accel_channel_give(channel, tensor, timeout_ns);
}

static int give_to_channel(PyObject *self, accel_tensor *handle, struct route *route)
{
    int64_t timeout_ns = route->timeout_ns;
    accel_channel *channel = resource_handle(self);
    if (!channel)
        return -1;
    accel_status status = accel_channel_give(channel, handle, 0);
    if (status == ACCEL_OK)
        return 0;
    if (status != ACCEL_TIMED_OUT || timeout_ns == 0)
        raise_last_error();
    else if (resource_wait(self, try_give, handle, timeout_ns) == 0)
        return 0;
    if (PyErr_Occurred() == PyExc_EOFError) {
        PyErr_Clear();
        raise_last_error_as(PyExc_BrokenPipeError);
    }
    return -1;
}

static accel_tensor *pack_for(PyObject *self, PyObject *value, PyObject *shared)
{
    if (!resource_enter(self))
        return NULL;
    accel_tensor *packed = value_pack_listing(((Resource *)self)->context, value, shared);
    resource_leave(self);
    return packed;
}

static int send_value(PyObject *self, PyObject *value, struct route *route)
{
    accel_tensor *packed = pack_for(self, value, NULL);
    if (!packed)
        return -1;
    int result = route->give(self, packed, route);
    if (result < 0)
        accel_tensor_release(packed);
    return result;
}

static int check_can_give(PyObject *tensor)
{
    accel_tensor *handle = tensor_unwrap(tensor);
    if (handle && !accel_dlpack_has_writers(handle))
        return 0;
    if (handle)
        PyErr_SetString(PyExc_BufferError,
                        "the tensor has a writable view; delete that, or use send()");
    return -1;
}

static int give_tensor(PyObject *self, PyObject *tensor, struct route *route)
{
    accel_tensor *handle = check_can_give(tensor) < 0 ? NULL : tensor_detach(tensor);
    if (!handle)
        return -1;
    int result = route->give(self, handle, route);
    if (result < 0)
        ((TensorObject *)tensor)->handle = handle;
    return result;
}

/* Each entry of `shared` is a Tensor or None, as value_pack_listing() left them. */
static int let_go_of(PyObject *shared)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(shared); i++)
        if (is_tensor(PyList_GET_ITEM(shared, i)) && check_can_give(PyList_GET_ITEM(shared, i)) < 0)
            return -1;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(shared); i++) {
        PyObject *tensor = PyList_GET_ITEM(shared, i);
        if (!is_tensor(tensor) || !((TensorObject *)tensor)->handle) /* it may appear twice */
            continue;
        accel_tensor *handle = tensor_detach(tensor);
        if (!handle)
            return -1;
        accel_tensor_release(handle);
    }
    return 0;
}

/* Gives the Tensors their storage back from the variant, and keeps the exception that is set. */
static void take_back(PyObject *shared, accel_tensor *packed)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *leaves = PyList_New(0);
    if (leaves)
        value_leaves(packed, leaves);
    for (Py_ssize_t i = 0; leaves && i < PyList_GET_SIZE(leaves); i++) {
        PyObject *tensor = PyList_GET_ITEM(shared, i);
        if (is_tensor(tensor) && !((TensorObject *)tensor)->handle)
            ((TensorObject *)tensor)->handle = tensor_detach(PyList_GET_ITEM(leaves, i));
    }
    Py_XDECREF(leaves);
    PyErr_Restore(type, value, traceback);
}

/* The Tensors let go before the value is queued, so that the receiver never finds them there. */
static int give_container(PyObject *self, PyObject *value, struct route *route)
{
    PyObject *shared = PyList_New(0);
    accel_tensor *packed = shared ? pack_for(self, value, shared) : NULL;
    int result = packed && let_go_of(shared) == 0 ? route->give(self, packed, route) : -1;
    if (packed && result < 0) {
        take_back(shared, packed);
        accel_tensor_release(packed);
    }
    Py_XDECREF(shared);
    return result;
}

int transfer_along(PyObject *self, PyObject *value, bool gives, struct route *route)
{
    if (!gives)
        return send_value(self, value, route);
    return is_tensor(value) ? give_tensor(self, value, route) : give_container(self, value, route);
}

int transfer_send(PyObject *self, PyObject *value, int64_t timeout_ns)
{
    return send_value(self, value, &(struct route){give_to_channel, timeout_ns});
}

int transfer_give(PyObject *self, PyObject *value, int64_t timeout_ns)
{
    return transfer_along(self, value, true, &(struct route){give_to_channel, timeout_ns});
}

static accel_status try_receive(void *channel, void *result, int64_t timeout_ns)
{
    accel_tensor *tensor = accel_channel_recv(channel, timeout_ns);
    *(accel_tensor **)result = tensor;
    return tensor ? ACCEL_OK : accel_last_status();
}

PyObject *transfer_receive(PyObject *self, int64_t timeout_ns)
{
    accel_channel *channel = resource_handle(self);
    if (!channel)
        return NULL;
    /* Looking first saves the cost of a failure, which formats a message. */
    bool polls = timeout_ns == 0 || accel_channel_length(channel) > 0;
    accel_tensor *tensor = polls ? accel_channel_recv(channel, 0) : NULL;
    if (!tensor && timeout_ns != 0 &&
        resource_wait(self, try_receive, (void *)&tensor, timeout_ns) < 0)
        return NULL;
    return value_unpack(tensor);
}
