/* accel.WeakTensor. Unlike a weakref.ref, it is about the value, and ends at a write. */
#include <accel/weak.h>

#include "python/src/compute.h"
#include "python/src/debug.h"
#include "python/src/errors.h"
#include "python/src/tensor.h"

typedef struct {
    PyObject ob_base;
    accel_weak_tensor *handle;
} WeakObject;

static void weak_dealloc(PyObject *self)
{
    accel_weak_tensor_free(((WeakObject *)self)->handle);
    PyObject_Free(self);
}

static PyObject *weak_lock(PyObject *self, PyObject *unused)
{
    accel_tensor *tensor = accel_weak_tensor_lock(((WeakObject *)self)->handle);
    return !tensor && accel_last_status() == ACCEL_NOT_FOUND ? Py_NewRef(Py_None)
                                                             : tensor_wrap(tensor);
}

static PyObject *get_alive(PyObject *self, void *unused)
{
    return PyBool_FromLong(accel_weak_tensor_is_alive(((WeakObject *)self)->handle));
}

static PyMethodDef methods[] = {
    {"lock", weak_lock, METH_NOARGS,
     "lock($self, /)\n--\n\nA sharing copy of the tensor, or None if the reference has ended."},
    {0},
};

static PyGetSetDef properties[] = {
    {"alive", get_alive, NULL, "Whether lock() would have given a tensor just now.", NULL},
    {0},
};

static PyTypeObject WeakType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.WeakTensor",
    .tp_doc = "A way back to a tensor's value that keeps nothing alive. Tensor.weaken() makes one.",
    .tp_basicsize = sizeof(WeakObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = weak_dealloc,
    .tp_methods = methods,
    .tp_getset = properties,
};

static PyObject *tensor_weaken(PyObject *self, PyObject *unused)
{
    WeakObject *weak = PyObject_New(WeakObject, &WeakType);
    if (!weak)
        return NULL;
    accel_tensor *handle = tensor_unwrap(self);
    weak->handle = handle ? accel_weak_tensor_new(handle) : NULL;
    if (weak->handle)
        return (PyObject *)weak;
    Py_DECREF(weak);
    return raise_last_error();
}

static PyMethodDef tensor_methods[] = {
    {"weaken", tensor_weaken, METH_NOARGS,
     "weaken($self, /)\n--\n\n"
     "A weak reference, which ends when this tensor is freed, given or readied for a write."},
    {0},
};

int weak_add_to_module(PyObject *module)
{
    return PyModule_AddType(module, &WeakType) < 0 ? -1 : add_methods(&TensorType, tensor_methods);
}
