#include "python/src/foreign.h"

#include <accel/private/dlpack_layout.h>

#include "python/src/arguments.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/exchange.h"
#include "python/src/gpu.h"
#include "python/src/tensor.h"

static PyObject *is_conj_name;
static PyObject *is_neg_name;

static accel_tensor *checked(accel_tensor *tensor)
{
    if (!tensor)
        raise_last_error();
    return tensor;
}

/* False if a stride is not a whole number of items, as in a field of a packed record. */
static bool strides_in_items(const Py_buffer *buffer, int64_t *strides)
{
    for (int axis = 0; axis < buffer->ndim; axis++) {
        if (buffer->strides[axis] % buffer->itemsize != 0)
            return false;
        strides[axis] = buffer->strides[axis] / buffer->itemsize;
    }
    return true;
}

static accel_tensor *copy_buffer(const accel_device *device, Py_buffer *buffer, accel_dtype dtype)
{
    int64_t strides[PyBUF_MAX_NDIM];
    bool is_dense = PyBuffer_IsContiguous(buffer, 'C');
    if (is_dense || strides_in_items(buffer, strides)) {
        PyThreadState *thread =
            release_gil_if(buffer->len >= LARGE_BYTES || waits_for_task(device));
        accel_tensor *tensor = accel_tensor_from_strided(device, dtype, buffer->ndim, buffer->shape,
                                                         is_dense ? NULL : strides, buffer->buf);
        restore_gil(thread);
        return checked(tensor);
    }
    accel_tensor *tensor =
        checked(accel_tensor_new(host_for(device), dtype, buffer->ndim, buffer->shape));
    if (!tensor ||
        PyBuffer_ToContiguous(accel_tensor_mutable_data(tensor), buffer, buffer->len, 'C') == 0)
        return move_to_device(tensor, device);
    accel_tensor_release(tensor);
    return NULL;
}

/* NumPy's dates and other odd scalars offer their bytes as if those were the values. */
static bool is_opaque_scalar(PyObject *object, const Py_buffer *buffer)
{
    return buffer->ndim == 1 && !PySequence_Check(object) &&
           strncmp(Py_TYPE(object)->tp_name, "numpy.", strlen("numpy.")) == 0;
}

/* With a dtype, the items' bits are taken to be of that. NULL without an exception if the object
 * offers no buffer that accel can use as it is. */
static accel_tensor *import_buffer(const accel_device *device, PyObject *object, accel_dtype dtype)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(object, &buffer, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear();
        return NULL;
    }
    if (!dtype && !is_opaque_scalar(object, &buffer))
        dtype = dtype_of_buffer(&buffer);
    accel_tensor *tensor = dtype && accel_dtype_size(dtype) == (size_t)buffer.itemsize
                               ? copy_buffer(device, &buffer, dtype)
                               : NULL;
    PyBuffer_Release(&buffer);
    return tensor;
}

/* Leaves the deleter, which may need the GIL, to the caller. */
static accel_tensor *copy_described(const accel_device *device, const accel_dl_tensor *foreign,
                                    void *stream)
{
    accel_dl_versioned borrowed = {.major = ACCEL_DL_MAJOR, .tensor = *foreign};
    double bytes = foreign->bits / 8.0;
    for (int axis = 0; foreign->shape && axis < foreign->ndim; axis++)
        bytes *= (double)foreign->shape[axis];
    PyThreadState *thread =
        release_gil_if(bytes >= LARGE_BYTES || foreign->device_type == ACCEL_DL_CUDA);
    accel_tensor *tensor = accel_dlpack_import_on(device, (void *)&borrowed, stream);
    restore_gil(thread);
    return checked(tensor);
}

static accel_tensor *import_versioned(const accel_device *device, accel_dl_versioned *managed,
                                      void *stream)
{
    accel_tensor *tensor = managed->major == ACCEL_DL_MAJOR
                               ? copy_described(device, &managed->tensor, stream)
                               : checked(accel_dlpack_import(device, (void *)managed));
    if (tensor && managed->deleter)
        managed->deleter((void *)managed);
    return tensor;
}

static accel_tensor *import_legacy(const accel_device *device, accel_dl_legacy *managed)
{
    accel_tensor *tensor = copy_described(device, &managed->tensor, NULL);
    if (tensor && managed->deleter)
        managed->deleter((void *)managed);
    return tensor;
}

/* The capsule is marked as used first, since another thread may run during the copy. */
static accel_tensor *import_capsule(const accel_device *device, PyObject *capsule)
{
    const char *name = PyCapsule_GetName(capsule);
    bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED_CAPSULE);
    if (!is_versioned && !PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        PyErr_SetString(PyExc_ValueError, "the capsule has no DLPack tensor, or was used already");
        return NULL;
    }
    void *managed = PyCapsule_GetPointer(capsule, name);
    PyCapsule_SetName(capsule, is_versioned ? "used_" VERSIONED_CAPSULE : "used_" LEGACY_CAPSULE);
    accel_tensor *tensor =
        is_versioned ? import_versioned(device, managed, NULL) : import_legacy(device, managed);
    if (!tensor)
        PyCapsule_SetName(capsule, name);
    return tensor;
}

static bool says_no(PyObject *object, PyObject *method)
{
    PyObject *answer = PyObject_CallMethodNoArgs(object, method);
    Py_XDECREF(answer);
    return answer == Py_False;
}

/* NULL without an exception for whatever needs more care. DLPack has no way to say that torch has
 * put off a conjugation or negation. */
static accel_tensor *import_torch(const accel_device *device, PyObject *object)
{
    const struct torch *torch = torch_if_imported();
    accel_dl_versioned *managed;
    if (!torch || !torch->table || !Py_IS_TYPE(object, torch->tensor_type))
        return NULL;
    if (!says_no(object, is_neg_name) || !says_no(object, is_conj_name) ||
        torch->table->from_object(object, &managed) != 0) {
        PyErr_Clear();
        return NULL;
    }
    bool is_cuda = managed->major == ACCEL_DL_MAJOR && managed->tensor.device_type == ACCEL_DL_CUDA;
    void *stream = is_cuda ? torch_stream(managed->tensor.device_id) : NULL;
    accel_tensor *tensor = is_cuda && !stream ? NULL : import_versioned(device, managed, stream);
    if (!tensor) {
        PyErr_Clear();
        managed->deleter((void *)managed);
    }
    return tensor;
}

static accel_tensor *import_simplified(const accel_device *device, PyObject *object)
{
    PyObject *pair = call_python("accel._foreign", "simplify", "(OO)", object,
                                 accel_device_is_gpu(device) ? Py_True : Py_False);
    PyObject *simple, *label;
    accel_dtype dtype = 0;
    accel_tensor *tensor = NULL;
    if (pair && PyArg_ParseTuple(pair, "OO", &simple, &label) && parse_dtype(label, &dtype) == 0)
        tensor = PyCapsule_CheckExact(simple) ? import_capsule(device, simple)
                                              : import_buffer(device, simple, dtype);
    Py_XDECREF(pair);
    if (!tensor && !PyErr_Occurred())
        PyErr_Format(PyExc_TypeError, "accel cannot read this %s", Py_TYPE(object)->tp_name);
    return tensor;
}

accel_tensor *foreign_import(const accel_device *device, PyObject *object)
{
    if (PyCapsule_CheckExact(object))
        return import_capsule(device, object);
    accel_tensor *tensor = PyObject_CheckBuffer(object) ? import_buffer(device, object, 0)
                                                        : import_torch(device, object);
    return tensor || PyErr_Occurred() ? tensor : import_simplified(device, object);
}

int foreign_init(void)
{
    is_conj_name = PyUnicode_InternFromString("is_conj");
    is_neg_name = is_conj_name ? PyUnicode_InternFromString("is_neg") : NULL;
    return is_neg_name ? 0 : -1;
}
