/* Views through DLPack, for torch and for any other consumer. */
#include <accel/hook.h>
#include <accel/private/binding.h>
#include <accel/private/dlpack_layout.h>

#include "python/src/gpu.h"
#include "python/src/views.h"

#include "python/src/arguments.h"
#include "python/src/errors.h"
#include "python/src/exchange.h"
#include "python/src/tensor.h"

/* A consumer renames the capsule, and then the export is its own to end. */
static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
        export_end(PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE));
    } else if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        void *managed = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
        ((accel_dl_legacy *)managed)->deleter(managed);
    }
}

static PyObject *versioned_capsule(PyObject *self, accel_dlpack_access access, void *stream)
{
    accel_dl_versioned *managed = export_begin(self, access, stream);
    PyObject *capsule = managed ? PyCapsule_New(managed, VERSIONED_CAPSULE, destroy_capsule) : NULL;
    if (managed && !capsule)
        export_end(managed);
    return capsule;
}

static PyObject *legacy_capsule(PyObject *self, accel_dlpack_access access, void *stream)
{
    accel_tensor *handle = export_source(self, &access);
    void *managed = handle ? accel_dlpack_export_legacy_on(handle, access, stream) : NULL;
    if (!managed)
        return raise_last_error();
    PyObject *capsule = PyCapsule_New(managed, LEGACY_CAPSULE, destroy_capsule);
    if (!capsule)
        ((accel_dl_legacy *)managed)->deleter(managed);
    return capsule;
}

/* For a consumer that cannot be told to only read. */
static PyObject *writable_legacy_capsule(PyObject *self, bool may_copy, void *stream)
{
    accel_dl_versioned *trial = export_begin(self, ACCEL_DLPACK_BEST, stream);
    if (!trial)
        return NULL;
    bool is_writable = !(trial->flags & ACCEL_DL_READ_ONLY);
    export_end(trial);
    if (!is_writable && may_copy)
        accel_hook_note_copy(tensor_unwrap(self), "old DLPack");
    if (is_writable || may_copy)
        return legacy_capsule(self, is_writable ? ACCEL_DLPACK_WRITE : ACCEL_DLPACK_COPY, stream);
    return PyErr_Format(PyExc_BufferError, "the tensor cannot be written in place, and DLPack "
                                           "before 1.0 has no read-only tensors");
}

static int parse_pair(PyObject *object, const char *what, int64_t pair[ACCEL_MAX_RANK])
{
    int count = 2;
    if (is_given(object) && parse_shape(object, &count, pair) < 0)
        return -1;
    if (count != 2)
        PyErr_Format(PyExc_TypeError, "%s must be a pair of integers", what);
    return count == 2 ? 0 : -1;
}

/* DLPack's type and number for the Tensor's device. */
static int find_device(PyObject *self, int64_t device[2])
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return -1;
    device[0] = is_on_gpu(handle) ? ACCEL_DL_CUDA : ACCEL_DL_CPU;
    device[1] = is_on_gpu(handle) ? gpu_ordinal(accel_tensor_device(handle)) : 0;
    return device[1] < 0 ? -1 : 0;
}

/* So that the export, which keeps the GIL, does not wait for another process. */
static int wait_to_export(PyObject *self)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return -1;
    tensor_pin(self);
    int result = gpu_wait_to_use(handle);
    tensor_unpin(self);
    return result;
}

static int parse_stream(PyObject *object, int64_t device_type, void **stream)
{
    if (device_type == ACCEL_DL_CPU) {
        if (is_given(object))
            PyErr_SetString(PyExc_ValueError, "stream must be None for host memory");
        return is_given(object) ? -1 : 0;
    }
    Py_ssize_t number = is_given(object) ? PyNumber_AsSsize_t(object, PyExc_OverflowError)
                                         : ACCEL_DLPACK_LEGACY_STREAM;
    if (number == 0 || number < ACCEL_DLPACK_UNORDERED)
        PyErr_Format(PyExc_ValueError, "stream cannot be %zd; CUDA's default stream is None or 1",
                     number);
    *stream = stream_of_number(number);
    return PyErr_Occurred() ? -1 : 0;
}

struct request {
    int64_t version[ACCEL_MAX_RANK];
    int64_t device[ACCEL_MAX_RANK];
    void *stream;
    bool must_copy, may_copy;
};

static PyObject *capsule_for(PyObject *self, const struct request *request)
{
    if (request->version[0] >= ACCEL_DL_MAJOR)
        return versioned_capsule(self, request->must_copy ? ACCEL_DLPACK_COPY : ACCEL_DLPACK_BEST,
                                 request->stream);
    return request->must_copy ? legacy_capsule(self, ACCEL_DLPACK_COPY, request->stream)
                              : writable_legacy_capsule(self, request->may_copy, request->stream);
}

static PyObject *capsule_on_host(PyObject *self, struct request *request)
{
    accel_tensor *handle = tensor_unwrap(self);
    PyObject *copy =
        handle ? tensor_wrap(tensor_copy_to(self, host_for(accel_tensor_device(handle)))) : NULL;
    request->must_copy = false;
    PyObject *capsule = copy ? capsule_for(copy, request) : NULL;
    if (capsule && request->version[0] >= ACCEL_DL_MAJOR)
        ((accel_dl_versioned *)PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE))->flags |=
            ACCEL_DL_IS_COPIED;
    Py_XDECREF(copy);
    return capsule;
}

PyObject *view_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const struct signature signature = {
        "__dlpack__", 0, 0, {"stream", "max_version", "dl_device", "copy"}};
    PyObject *values[4] = {0};
    struct request request = {0};
    int64_t own[2];
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 || find_device(self, own) < 0)
        return NULL;
    memcpy(request.device, own, sizeof own);
    if (parse_pair(values[1], "max_version", request.version) < 0 ||
        parse_pair(values[2], "dl_device", request.device) < 0 ||
        parse_flag(values[3], &request.must_copy) < 0 ||
        parse_stream(values[0], request.device[0], &request.stream) < 0)
        return NULL;
    request.may_copy = request.must_copy || !is_given(values[3]);
    if (memcmp(request.device, own, sizeof own) == 0)
        return own[0] == ACCEL_DL_CUDA && wait_to_export(self) < 0 ? NULL
                                                                   : capsule_for(self, &request);
    if (request.device[0] == ACCEL_DL_CPU && request.device[1] == 0 && request.may_copy)
        return capsule_on_host(self, &request);
    return PyErr_Format(PyExc_BufferError, "cannot export to DLPack device %R", values[2]);
}

PyObject *view_dlpack_device(PyObject *self, PyObject *unused)
{
    int64_t device[2];
    return find_device(self, device) < 0 ? NULL : tuple_of_integers(2, device);
}

static int find_torch_stream(PyObject *self, void **stream)
{
    int64_t device[2];
    if (find_device(self, device) < 0)
        return -1;
    if (device[0] == ACCEL_DL_CPU)
        return 0;
    *stream = torch_stream((int)device[1]);
    return *stream ? wait_to_export(self) : -1;
}

static int check_strides_for_torch(PyObject *self, bool writable)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return -1;
    for (int axis = 0; axis < accel_tensor_ndim(handle); axis++)
        if (accel_tensor_strides(handle)[axis] < 0 &&
            (!writable || accel_tensor_storage_flags(handle) & ACCEL_STORAGE_ALIASED)) {
            PyErr_SetString(PyExc_BufferError, "torch has no negative strides; use copy() first");
            return -1;
        }
    return 0;
}

PyObject *view_torch(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const struct signature signature = {"torch", 0, 0, {"writable"}};
    PyObject *value = NULL;
    bool writable = true;
    if (parse_arguments(&signature, args, nargs, kwnames, &value) < 0 ||
        parse_flag(value, &writable) < 0)
        return NULL;
    const struct torch *torch = torch_import();
    void *stream = NULL;
    if (!torch || find_torch_stream(self, &stream) < 0 ||
        check_strides_for_torch(self, writable) < 0)
        return NULL;
    accel_dlpack_access access = writable ? ACCEL_DLPACK_WRITE : ACCEL_DLPACK_READ;
    if (torch->table) {
        void *view = NULL;
        accel_dl_versioned *managed = export_begin(self, access, stream);
        return managed && torch->table->to_object(managed, &view) == 0 ? view : NULL;
    }
    PyObject *capsule = legacy_capsule(self, access, stream);
    PyObject *view = capsule ? PyObject_CallOneArg(torch->from_dlpack, capsule) : NULL;
    Py_XDECREF(capsule);
    return view;
}

PyObject *view_for_reading(PyObject *self, PyObject *unused)
{
    return check_strides_for_torch(self, false) < 0 ? NULL
                                                    : legacy_capsule(self, ACCEL_DLPACK_READ, NULL);
}
