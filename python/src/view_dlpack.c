/* Views through DLPack, for torch and for any other consumer. */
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

static PyObject *versioned_capsule(PyObject *self, accel_access access)
{
    accel_dl_versioned *managed = export_begin(self, access);
    PyObject *capsule = managed ? PyCapsule_New(managed, VERSIONED_CAPSULE, destroy_capsule) : NULL;
    if (managed && !capsule)
        export_end(managed);
    return capsule;
}

static PyObject *legacy_capsule(PyObject *self, accel_access access)
{
    accel_tensor *handle = export_source(self, &access);
    void *managed = handle ? accel_dlpack_export_legacy(handle, access) : NULL;
    if (!managed)
        return raise_last_error();
    PyObject *capsule = PyCapsule_New(managed, LEGACY_CAPSULE, destroy_capsule);
    if (!capsule)
        ((accel_dl_legacy *)managed)->deleter(managed);
    return capsule;
}

/* For a consumer that cannot be told to only read. */
static PyObject *writable_legacy_capsule(PyObject *self, bool may_copy)
{
    accel_dl_versioned *trial = export_begin(self, ACCEL_ACCESS_BEST);
    if (!trial)
        return NULL;
    bool is_writable = !(trial->flags & ACCEL_DL_READ_ONLY);
    export_end(trial);
    if (is_writable || may_copy)
        return legacy_capsule(self, is_writable ? ACCEL_ACCESS_WRITE : ACCEL_ACCESS_COPY);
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

PyObject *view_dlpack(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const struct signature signature = {
        "__dlpack__", 0, 0, {"stream", "max_version", "dl_device", "copy"}};
    PyObject *values[4] = {0};
    int64_t version[ACCEL_MAX_RANK] = {0};
    int64_t device[ACCEL_MAX_RANK] = {ACCEL_DL_CPU};
    bool copy = false;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_pair(values[1], "max_version", version) < 0 ||
        parse_pair(values[2], "dl_device", device) < 0 || parse_flag(values[3], &copy) < 0)
        return NULL;
    if (is_given(values[0]))
        return PyErr_Format(PyExc_ValueError, "stream must be None for host memory");
    if (device[0] != ACCEL_DL_CPU || device[1] != 0)
        return PyErr_Format(PyExc_BufferError, "cannot export to DLPack device %R", values[2]);
    if (version[0] >= ACCEL_DL_MAJOR)
        return versioned_capsule(self, copy ? ACCEL_ACCESS_COPY : ACCEL_ACCESS_BEST);
    return copy ? legacy_capsule(self, ACCEL_ACCESS_COPY)
                : writable_legacy_capsule(self, !is_given(values[3]));
}

PyObject *view_dlpack_device(PyObject *self, PyObject *unused)
{
    return Py_BuildValue("(ii)", ACCEL_DL_CPU, 0);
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
    static const struct signature signature = {"torch", 0, 1, {"writable"}};
    PyObject *value = NULL;
    bool writable = true;
    if (parse_arguments(&signature, args, nargs, kwnames, &value) < 0 ||
        parse_flag(value, &writable) < 0)
        return NULL;
    const struct torch *torch = torch_import();
    if (!torch || check_strides_for_torch(self, writable) < 0)
        return NULL;
    accel_access access = writable ? ACCEL_ACCESS_WRITE : ACCEL_ACCESS_READ;
    if (torch->table) {
        void *view = NULL;
        accel_dl_versioned *managed = export_begin(self, access);
        return managed && torch->table->to_object(managed, &view) == 0 ? view : NULL;
    }
    PyObject *capsule = legacy_capsule(self, access);
    PyObject *view = capsule ? PyObject_CallOneArg(torch->from_dlpack, capsule) : NULL;
    Py_XDECREF(capsule);
    return view;
}
