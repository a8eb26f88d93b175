/* Tensor.debug_info(), whose classes are in accel._debug. */
#include "python/src/debug.h"

#include <accel/debug.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/errors.h"
#include "python/src/tensor.h"

/* Names are the user's bytes, and one that was cut short may end within a character. */
static PyObject *holder_at(const accel_debug_info *info, size_t index)
{
    static const char *const kinds[] = {
        [ACCEL_HOLDER_MEMBER] = "member",     [ACCEL_HOLDER_CHANNEL] = "channel",
        [ACCEL_HOLDER_VARIABLE] = "variable", [ACCEL_HOLDER_VARIANT] = "variant",
        [ACCEL_HOLDER_VIEW] = "view",         [ACCEL_HOLDER_EXPORT] = "export",
        [ACCEL_HOLDER_SERVICE] = "service",   [ACCEL_HOLDER_REPLICA] = "replica",
        [ACCEL_HOLDER_GROUP] = "group",       [ACCEL_HOLDER_UNKNOWN] = "unknown"};
    accel_holder holder = {.size = sizeof holder};
    if (accel_debug_info_holder(info, index, &holder) != ACCEL_OK)
        return raise_last_error();
    return Py_BuildValue(
        "(sNiKLLKKK)", kinds[holder.kind],
        PyUnicode_DecodeUTF8(holder.name, (Py_ssize_t)strlen(holder.name), "surrogateescape"),
        holder.depth, (unsigned long long)holder.references, (long long)holder.index,
        (long long)holder.pid, (unsigned long long)holder.handles,
        (unsigned long long)holder.held_id, (unsigned long long)holder.own_id);
}

static PyObject *dim_at(const accel_debug_info *info, size_t index)
{
    return PyLong_FromLongLong(accel_debug_info_dim(info, (int)index));
}

static PyObject *axis_at(const accel_debug_info *info, size_t index)
{
    return PyLong_FromLong(accel_debug_info_axis(info, (int)index));
}

static PyObject *node_at(const accel_debug_info *info, size_t index)
{
    return Py_BuildValue("(iK)", accel_debug_info_node(info, index),
                         (unsigned long long)accel_debug_info_node_bytes(info, index));
}

static PyObject *tuple_of(const accel_debug_info *info, size_t count,
                          PyObject *(*item_at)(const accel_debug_info *info, size_t index))
{
    PyObject *tuple = PyErr_Occurred() ? NULL : PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = item_at(info, i);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *convert(const accel_debug_info *info)
{
    static const char *const layouts[] = {[ACCEL_LAYOUT_DENSE] = "dense",
                                          [ACCEL_LAYOUT_PADDED] = "padded",
                                          [ACCEL_LAYOUT_STRIDED] = "strided"};
    static const char *const pin_states[] = {[ACCEL_PAGES_UNLOCKED] = "unlocked",
                                             [ACCEL_PAGES_LOCKED] = "locked",
                                             [ACCEL_PAGES_PINNED] = "pinned"};
    const accel_status status = accel_debug_info_status(info);
    const char *state = status == ACCEL_OK          ? "ready"
                        : status == ACCEL_TIMED_OUT ? "pending"
                                                    : "lost";
    const size_t ndim = (size_t)accel_debug_info_ndim(info);
#define COUNT(name) #name, (unsigned long long)accel_debug_info_##name(info)
    return call_python(
        "accel._debug", "build", "({sN sN sN sN sO ss ss ss ss ss sK sK sK sK sK})", "device_shape",
        tuple_of(info, ndim, dim_at), "axes", tuple_of(info, ndim, axis_at), "nodes",
        tuple_of(info, accel_debug_info_node_count(info), node_at), "holders",
        tuple_of(info, accel_debug_info_holder_count(info), holder_at), "dtype",
        dtype_object(accel_debug_info_dtype(info)), "device", accel_debug_info_device(info),
        "layout", layouts[accel_debug_info_layout(info)], "state", state, "pin_state",
        pin_states[accel_debug_info_pin_state(info)], "text", accel_debug_info_text(info),
        COUNT(storage_id), COUNT(logical_bytes), COUNT(reserved_bytes), COUNT(padding_bytes),
        COUNT(page_size));
#undef COUNT
}

static PyObject *tensor_debug_info(PyObject *self, PyObject *unused)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    tensor_pin(self);
    PyThreadState *thread = PyEval_SaveThread();
    accel_debug_info *info = accel_tensor_debug_info(handle);
    PyEval_RestoreThread(thread);
    PyObject *result = info ? convert(info) : raise_last_error();
    accel_debug_info_free(info);
    tensor_unpin(self);
    return result;
}

static PyObject *get_storage_id(PyObject *self, void *unused)
{
    accel_tensor *handle = tensor_unwrap(self);
    uint64_t id = handle ? accel_tensor_storage_id(handle) : 0;
    return id ? PyLong_FromUnsignedLongLong(id) : raise_last_error();
}

static PyMethodDef methods[] = {
    {"debug_info", tensor_debug_info, METH_NOARGS,
     "debug_info($self, /)\n--\n\n"
     "A snapshot of how the tensor lies in memory, where that is, and who holds it. Print it."},
    {0},
};

static PyGetSetDef storage_id = {"storage_id", get_storage_id, NULL,
                                 "A number for the storage, the same in every process.", NULL};

int debug_add_to_module(PyObject *module)
{
    bool failed = add_methods(&TensorType, methods) < 0 ||
                  add_attribute(&TensorType, storage_id.name,
                                PyDescr_NewGetSet(&TensorType, &storage_id)) < 0 ||
                  padding_add_to_module(module) < 0 || weak_add_to_module(module) < 0;
    return failed ? -1 : 0;
}
