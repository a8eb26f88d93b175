#include "python/src/tensor.h"

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/elements.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/views.h"

enum { MOST_SPARES = 256 };

/* The head of the circular list of live objects. */
static TensorObject alive = {.previous = &alive, .next = &alive};

/* Freed objects, linked through `next`. */
static TensorObject *spares;
static unsigned spare_count;

PyObject *tensor_wrap(accel_tensor *handle)
{
    if (!handle)
        return raise_last_error();
    TensorObject *self = spares;
    if (self) {
        spares = self->next;
        spare_count--;
    } else {
        self = PyObject_Calloc(1, sizeof *self);
    }
    if (!self) {
        accel_tensor_release(handle);
        return PyErr_NoMemory();
    }
    self->handle = handle;
    self->previous = &alive;
    self->next = alive.next;
    alive.next->previous = self;
    alive.next = self;
    return PyObject_Init((PyObject *)self, &TensorType);
}

static void tensor_dealloc(PyObject *object)
{
    TensorObject *self = (TensorObject *)object;
    /* First, since callbacks may run below, and must not find the object. */
    self->previous->next = self->next;
    self->next->previous = self->previous;
    if (self->weak_references)
        PyObject_ClearWeakRefs(object);
    Py_CLEAR(self->retired);
    self->pins = 0; /* a retired handle's keeper has one for good */
    accel_tensor_release(self->handle);
    if (spare_count == MOST_SPARES) {
        PyObject_Free(self);
        return;
    }
    self->next = spares;
    spares = self;
    spare_count++;
}

accel_tensor *tensor_refuse(PyObject *object)
{
    if (is_tensor(object))
        PyErr_SetString(PyExc_ValueError, "the tensor was given away, or dropped by a DataLoader "
                                          "worker whose dataset does not refer to it");
    else
        PyErr_Format(PyExc_TypeError, "expected an accel.Tensor, not %s", Py_TYPE(object)->tp_name);
    return NULL;
}

/* Leaves the handle to whoever has pinned it, and carries on with a sharing copy. */
static accel_tensor *retire_handle(TensorObject *self)
{
    TensorObject *keeper = (TensorObject *)tensor_wrap(accel_tensor_share(self->handle));
    if (!keeper)
        return NULL;
    accel_tensor *fresh = keeper->handle;
    keeper->handle = self->handle;
    keeper->retired = self->retired;
    keeper->pins = 1; /* so that it stays as it is, too */
    self->retired = keeper;
    self->handle = fresh;
    return fresh;
}

accel_tensor *tensor_unwrap_mutable(PyObject *object)
{
    accel_tensor *handle = tensor_unwrap(object);
    return handle && ((TensorObject *)object)->pins ? retire_handle((TensorObject *)object)
                                                    : handle;
}

accel_tensor *tensor_detach(PyObject *tensor)
{
    accel_tensor *handle = tensor_unwrap_mutable(tensor);
    if (handle)
        ((TensorObject *)tensor)->handle = NULL;
    return handle;
}

static PyObject *tensor_share(PyObject *self, PyObject *unused)
{
    accel_tensor *handle = tensor_unwrap(self);
    return handle ? tensor_wrap(accel_tensor_share(handle)) : NULL;
}

static PyObject *copy_to(PyObject *self, PyObject *name)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    const accel_device *device = accel_tensor_device(handle);
    tensor_pin(self);
    if (is_given(name))
        device = parse_device(accel_device_context(device), name);
    tensor_unpin(self);
    return device ? tensor_wrap(tensor_copy_to(self, device)) : NULL;
}

accel_tensor *tensor_copy_to(PyObject *tensor, const accel_device *device)
{
    accel_tensor *handle = tensor_unwrap(tensor);
    if (!handle)
        return NULL;
    tensor_pin(tensor);
    accel_tensor *copy = NULL;
    if (gpu_wait_to_copy(handle, device) == 0) {
        PyThreadState *thread =
            release_gil_if(tensor_bytes(handle) >= LARGE_BYTES || is_on_gpu(handle));
        copy = accel_tensor_copy(handle, device);
        restore_gil(thread);
    }
    if (!copy)
        raise_last_error();
    tensor_unpin(tensor);
    return copy;
}

static PyObject *tensor_copy(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    static const struct signature signature = {"copy", 0, 1, {"device"}};
    PyObject *device = NULL;
    return parse_arguments(&signature, args, nargs, kwnames, &device) < 0 ? NULL
                                                                          : copy_to(self, device);
}

static PyObject *tensor_deepcopy(PyObject *self, PyObject *memo)
{
    return copy_to(self, NULL);
}

static PyObject *tensor_as_strided(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                   PyObject *kwnames)
{
    static const struct signature signature = {"as_strided", 2, 3, {"shape", "strides", "offset"}};
    PyObject *values[3] = {0};
    int ndim, stride_count;
    int64_t shape[ACCEL_MAX_RANK], strides[ACCEL_MAX_RANK];
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_shape(values[0], &ndim, shape) < 0 ||
        parse_shape(values[1], &stride_count, strides) < 0)
        return NULL;
    if (stride_count != ndim)
        return PyErr_Format(PyExc_ValueError, "there are %d strides for %d dimensions",
                            stride_count, ndim);
    int64_t offset = values[2] ? PyLong_AsLongLong(values[2]) : 0;
    accel_tensor *handle = PyErr_Occurred() ? NULL : tensor_unwrap(self);
    return handle ? tensor_wrap(accel_tensor_view(handle, ndim, shape, strides, offset)) : NULL;
}

static PyObject *tensor_abandon(PyObject *object, PyObject *unused)
{
    TensorObject *self = (TensorObject *)object;
    if (!self->pins) {
        accel_tensor *handle = self->handle;
        self->handle = NULL;
        accel_tensor_release(handle);
    }
    Py_RETURN_NONE;
}

static PyObject *tensor_reduce(PyObject *self, PyObject *unused)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    accel_context *context = accel_device_context(accel_tensor_device(handle));
    return call_python("accel._pickling", "reduce_tensor", "(Os)", self,
                       accel_context_domain(context));
}

static PyObject *tensor_repr(PyObject *self)
{
    if (!((TensorObject *)self)->handle)
        return PyUnicode_FromString("<accel.Tensor, given away>");
    return call_python("accel._printing", "describe", "(O)", self);
}

static Py_ssize_t tensor_length(PyObject *self)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (handle && accel_tensor_ndim(handle) > 0)
        return accel_tensor_shape(handle)[0];
    if (handle)
        PyErr_SetString(PyExc_TypeError, "a tensor with no dimensions has no len()");
    return -1;
}

static PyObject *shape_of(accel_tensor *handle)
{
    return tuple_of_integers(accel_tensor_ndim(handle), accel_tensor_shape(handle));
}

static PyObject *strides_of(accel_tensor *handle)
{
    return tuple_of_integers(accel_tensor_ndim(handle), accel_tensor_strides(handle));
}

static PyObject *dtype_of(accel_tensor *handle)
{
    return Py_NewRef(dtype_object(accel_tensor_dtype(handle)));
}

static PyObject *device_of(accel_tensor *handle)
{
    return PyUnicode_FromString(accel_device_name(accel_tensor_device(handle)));
}

static PyObject *ndim_of(accel_tensor *handle)
{
    return PyLong_FromLong(accel_tensor_ndim(handle));
}

static PyObject *size_of(accel_tensor *handle)
{
    return PyLong_FromLongLong(accel_tensor_elements(handle));
}

static PyObject *nbytes_of(accel_tensor *handle)
{
    return PyLong_FromSize_t(tensor_bytes(handle));
}

static PyObject *aliased_of(accel_tensor *handle)
{
    return PyBool_FromLong(accel_tensor_storage_flags(handle) & ACCEL_STORAGE_ALIASED);
}

static PyObject *storage_flags_of(accel_tensor *handle)
{
    unsigned flags = accel_tensor_storage_flags(handle);
    return Py_BuildValue("{sNsNsNsNsN}", "bound", PyBool_FromLong(flags & ACCEL_STORAGE_BOUND),
                         "locked", PyBool_FromLong(flags & ACCEL_STORAGE_LOCKED), "pinned",
                         PyBool_FromLong(flags & ACCEL_STORAGE_PINNED), "huge_pages",
                         PyBool_FromLong(flags & ACCEL_STORAGE_HUGE_PAGES), "interleaved",
                         PyBool_FromLong(flags & ACCEL_STORAGE_INTERLEAVED));
}

struct property {
    PyObject *(*read)(accel_tensor *handle);
};

static PyObject *get_property(PyObject *self, void *property)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    tensor_pin(self); /* making a tuple can start the garbage collector */
    PyObject *value = ((struct property *)property)->read(handle);
    tensor_unpin(self);
    return value;
}

#define PROPERTY(name, doc)                                                                        \
    {                                                                                              \
#name, get_property, NULL, doc, &(struct property)                                         \
        {                                                                                          \
            name##_of                                                                              \
        }                                                                                          \
    }

static PyGetSetDef properties[] = {
    PROPERTY(shape, "The extent of each dimension."),
    PROPERTY(strides, "The step along each dimension, in elements."),
    PROPERTY(dtype, "'float32' and so on."),
    PROPERTY(device, "'CPU:0', 'GPU:0' and so on."),
    PROPERTY(ndim, "The number of dimensions."),
    PROPERTY(size, "The number of elements."),
    PROPERTY(nbytes, "The size of the elements, in bytes."),
    PROPERTY(aliased, "Whether all holders write the storage in place."),
    PROPERTY(
        storage_flags,
        "What the system granted, as a dict: bound, interleaved, locked, pinned and huge_pages."),
    {0},
};

static PyMethodDef methods[] = {
    {"numpy", AS_METHOD(view_numpy), METH_FAST,
     "numpy($self, *, writable=False)\n--\n\n"
     "A NumPy view of the elements.\n\n"
     "A writable one first makes this tensor the only holder, copying if it must."},
    {"torch", AS_METHOD(view_torch), METH_FAST,
     "torch($self, *, writable=True)\n--\n\n"
     "A torch view of the elements.\n\n"
     "A writable one first makes this tensor the only holder, copying if it must. The other\n"
     "kind never copies, and on the host a write through it is a segmentation fault.\n"
     "On a GPU, use the view on the stream that is torch's current one now."},
    {"share", tensor_share, METH_NOARGS,
     "share($self, /)\n--\n\nAnother tensor on the same storage. A write to either copies first."},
    {"copy", AS_METHOD(tensor_copy), METH_FAST,
     "copy($self, device=None)\n--\n\nThe same values, row-major, in new storage."},
    {"as_strided", AS_METHOD(tensor_as_strided), METH_FAST,
     "as_strided($self, shape, strides, offset=0)\n--\n\n"
     "A sharing copy with another layout, counted in elements. No tape records it."},
    {"tolist", elements_tolist, METH_NOARGS,
     "tolist($self, /)\n--\n\nThe elements as nested lists of Python numbers."},
    {"item", elements_item, METH_NOARGS,
     "item($self, /)\n--\n\nThe only element, as a Python number."},
    {"tobytes", elements_tobytes, METH_NOARGS,
     "tobytes($self, /)\n--\n\nA copy of the elements' bytes, in row-major order."},
    {"__array__", AS_METHOD(view_array), METH_FAST, NULL},
    {"__dlpack__", AS_METHOD(view_dlpack), METH_FAST,
     "__dlpack__($self, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"
     "A DLPack capsule, which is writable only for the only holder."},
    {"__dlpack_device__", view_dlpack_device, METH_NOARGS, NULL},
    {"_dlpack_for_reading", view_for_reading, METH_NOARGS,
     "_dlpack_for_reading($self, /)\n--\n\nA capsule from before DLPack 1.0, for reading on any "
     "stream."},
    {"__complex__", elements_complex, METH_NOARGS, NULL},
    {"__format__", elements_format, METH_O, NULL},
    {"__copy__", tensor_share, METH_NOARGS, NULL},
    {"__deepcopy__", tensor_deepcopy, METH_O, NULL},
    {"__reduce__", tensor_reduce, METH_NOARGS, NULL},
    {"_fill", elements_fill, METH_O, "_fill($self, bytes, /)\n--\n\nThe reverse of tobytes()."},
    {"_abandon", tensor_abandon, METH_NOARGS,
     "_abandon($self, /)\n--\n\nLet go of the storage, as give() does. Views stay valid."},
    {0},
};

static PyNumberMethods as_number = {
    .nb_bool = elements_bool,
    .nb_int = elements_int,
    .nb_float = elements_float,
    .nb_index = elements_index,
};

static PyMappingMethods as_mapping = {.mp_length = tensor_length};

static PyBufferProcs as_buffer = {view_get_buffer, view_release_buffer};

PyTypeObject TensorType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Tensor",
    .tp_doc = "An array in a domain's shared memory. It is a value: nothing that is done with\n"
              "another tensor, in any process, changes it. A Context makes them.",
    .tp_basicsize = sizeof(TensorObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = tensor_dealloc,
    .tp_repr = tensor_repr,
    .tp_as_number = &as_number,
    .tp_as_mapping = &as_mapping,
    .tp_as_buffer = &as_buffer,
    .tp_weaklistoffset = offsetof(TensorObject, weak_references),
    .tp_methods = methods,
    .tp_getset = properties,
};

static PyObject *live_tensors(PyObject *module, PyObject *unused)
{
    PyObject *list = PyList_New(0);
    for (TensorObject *tensor = alive.next; list && tensor != &alive; tensor = tensor->next)
        if (tensor->handle && PyList_Append(list, (PyObject *)tensor) < 0)
            Py_CLEAR(list);
    return list;
}

static PyMethodDef functions[] = {
    {"_live_tensors", live_tensors, METH_NOARGS,
     "_live_tensors()\n--\n\nEvery Tensor of this process that holds storage."},
    {0},
};

int tensor_add_to_module(PyObject *module)
{
    compute_fill_slots(&TensorType);
    return PyModule_AddType(module, &TensorType) < 0 ? -1
                                                     : PyModule_AddFunctions(module, functions);
}
