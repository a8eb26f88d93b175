#include "python/src/views.h"

#include "python/src/arguments.h"
#include "python/src/errors.h"
#include "python/src/exchange.h"
#include "python/src/tensor.h"

/* The handle to export from. One that another thread is reading may not be given a writer. */
static accel_tensor *handle_for(PyObject *self, accel_access *access)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle || !((TensorObject *)self)->pins || accel_dlpack_has_writers(handle) ||
        accel_tensor_storage_flags(handle) & ACCEL_STORAGE_ALIASED)
        return handle;
    if (*access == ACCEL_ACCESS_BEST)
        *access = ACCEL_ACCESS_READ;
    return *access == ACCEL_ACCESS_WRITE ? tensor_unwrap_mutable(self) : handle;
}

static accel_dl_versioned *export(PyObject *self, accel_access access)
{
    accel_tensor *handle = handle_for(self, &access);
    void *managed = handle ? accel_dlpack_export(handle, access) : NULL;
    if (!managed)
        raise_last_error();
    return managed;
}

static void end_export(accel_dl_versioned *managed)
{
    managed->deleter((struct DLManagedTensorVersioned *)managed);
}

/* The buffer protocol. */

struct buffer_export {
    accel_dl_versioned *managed;
    Py_ssize_t dims[]; /* the shape, and the strides in bytes */
};

static int refuse_buffer(const char *why)
{
    PyErr_SetString(PyExc_BufferError, why);
    return -1;
}

static bool has_flags(int flags, int wanted)
{
    return (flags & wanted) == wanted;
}

/* Checks the consumer's demands, and leaves out what it did not ask for. */
static int fit_to_request(Py_buffer *view, int flags)
{
    if (has_flags(flags, PyBUF_WRITABLE) && view->readonly)
        return refuse_buffer("the tensor cannot be written in place, as when it has another "
                             "holder; use numpy(writable=True) or copy()");
    if (has_flags(flags, PyBUF_FORMAT) && !view->format)
        return refuse_buffer("the buffer protocol has no format for this dtype; use DLPack");
    bool wants_rows = has_flags(flags, PyBUF_C_CONTIGUOUS) || !has_flags(flags, PyBUF_STRIDES);
    if ((wants_rows && !PyBuffer_IsContiguous(view, 'C')) ||
        (has_flags(flags, PyBUF_F_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'F')) ||
        (has_flags(flags, PyBUF_ANY_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'A')))
        return refuse_buffer("the tensor is not contiguous in that order; use copy()");
    if (!has_flags(flags, PyBUF_FORMAT))
        view->format = NULL;
    if (!has_flags(flags, PyBUF_STRIDES) || view->ndim == 0)
        view->strides = NULL;
    if (!has_flags(flags, PyBUF_ND) || view->ndim == 0)
        view->shape = NULL;
    if (!has_flags(flags, PyBUF_ND))
        view->ndim = 1;
    return 0;
}

static int fill_buffer(Py_buffer *view, const accel_dl_versioned *managed, accel_dtype dtype,
                       int flags)
{
    const accel_dl_tensor *tensor = &managed->tensor;
    struct buffer_export *export =
        PyMem_Malloc(sizeof *export + 2 * sizeof(Py_ssize_t) * (size_t)tensor->ndim);
    if (!export) {
        PyErr_NoMemory();
        return -1;
    }
    export->managed = NULL;
    *view = (Py_buffer){.buf = tensor->data,
                        .len = tensor->bits / 8,
                        .itemsize = tensor->bits / 8,
                        .readonly = (managed->flags & ACCEL_DL_READ_ONLY) != 0,
                        .ndim = tensor->ndim,
                        .format = (char *)format_of_dtype(dtype),
                        .shape = export->dims,
                        .strides = export->dims + tensor->ndim,
                        .internal = export};
    for (int axis = 0; axis < tensor->ndim; axis++) {
        view->shape[axis] = tensor->shape[axis];
        view->strides[axis] = tensor->strides[axis] * view->itemsize;
        view->len *= tensor->shape[axis];
    }
    if (fit_to_request(view, flags) == 0)
        return 0;
    PyMem_Free(export);
    return -1;
}

int view_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    view->obj = NULL;
    accel_dl_versioned *managed = export(self, ACCEL_ACCESS_BEST);
    if (!managed)
        return -1;
    if (fill_buffer(view, managed, accel_tensor_dtype(tensor_unwrap(self)), flags) < 0) {
        end_export(managed);
        return -1;
    }
    ((struct buffer_export *)view->internal)->managed = managed;
    view->obj = Py_NewRef(self);
    return 0;
}

void view_release_buffer(PyObject *self, Py_buffer *view)
{
    struct buffer_export *export = view->internal;
    if (export->managed)
        end_export(export->managed);
    PyMem_Free(export);
}

/* NumPy. An array's base is a Loan, which has the export. */

typedef struct {
    PyObject ob_base;
    accel_dl_versioned *managed;
    accel_dtype dtype;
} LoanObject;

static int loan_get_buffer(PyObject *object, Py_buffer *view, int flags)
{
    LoanObject *self = (LoanObject *)object;
    view->obj = NULL;
    if (fill_buffer(view, self->managed, self->dtype, flags) < 0)
        return -1;
    view->obj = Py_NewRef(object);
    return 0;
}

static void loan_dealloc(PyObject *self)
{
    end_export(((LoanObject *)self)->managed);
    PyObject_Free(self);
}

static PyTypeObject LoanType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel._core._Loan",
    .tp_doc = "Keeps a tensor's elements alive for a NumPy array.",
    .tp_basicsize = sizeof(LoanObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = loan_dealloc,
    .tp_as_buffer = &(PyBufferProcs){loan_get_buffer, view_release_buffer},
};

static PyObject *numpy_asarray(void)
{
    static PyObject *asarray;
    if (!asarray) {
        PyObject *numpy = PyImport_ImportModule("numpy");
        asarray = numpy ? PyObject_GetAttrString(numpy, "asarray") : NULL;
        Py_XDECREF(numpy);
    }
    return asarray;
}

static PyObject *array_of(PyObject *self, accel_access access, accel_dtype dtype)
{
    PyObject *asarray = numpy_asarray();
    accel_dl_versioned *managed = asarray ? export(self, access) : NULL;
    if (!managed)
        return NULL;
    LoanObject *loan = PyObject_New(LoanObject, &LoanType);
    if (!loan) {
        end_export(managed);
        return NULL;
    }
    loan->managed = managed;
    loan->dtype = dtype;
    PyObject *array = PyObject_CallOneArg(asarray, (PyObject *)loan);
    Py_DECREF(loan);
    return array;
}

static PyObject *to_numpy(PyObject *self, accel_access access)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return NULL;
    accel_dtype dtype = accel_tensor_dtype(handle);
    if (format_of_dtype(dtype))
        return array_of(self, access, dtype);
    PyObject *label = call_python("accel._foreign", "narrow_dtype", "(O)", dtype_object(dtype));
    accel_dtype bits = accel_dtype_size(dtype) == 1 ? ACCEL_UINT8 : ACCEL_UINT16;
    PyObject *array = label ? array_of(self, access, bits) : NULL;
    if (array)
        Py_SETREF(array, PyObject_CallMethod(array, "view", "(O)", label));
    Py_XDECREF(label);
    return array;
}

PyObject *view_numpy(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const struct signature signature = {"numpy", 0, 1, {"writable"}};
    PyObject *value = NULL;
    bool writable = false;
    if (parse_arguments(&signature, args, nargs, kwnames, &value) < 0 ||
        parse_flag(value, &writable) < 0)
        return NULL;
    return to_numpy(self, writable ? ACCEL_ACCESS_WRITE : ACCEL_ACCESS_READ);
}

/* NumPy tries the buffer protocol first, and converts the dtype itself. */
PyObject *view_array(PyObject *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const struct signature signature = {"__array__", 0, 2, {"dtype", "copy"}};
    PyObject *values[2] = {0};
    bool copy = false;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_flag(values[1], &copy) < 0)
        return NULL;
    return to_numpy(self, copy ? ACCEL_ACCESS_COPY : ACCEL_ACCESS_BEST);
}

/* DLPack. A consumer renames the capsule, and then the export is its own to end. */

static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
        end_export(PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE));
    } else if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        void *managed = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
        ((accel_dl_legacy *)managed)->deleter(managed);
    }
}

static PyObject *versioned_capsule(PyObject *self, accel_access access)
{
    accel_dl_versioned *managed = export(self, access);
    PyObject *capsule = managed ? PyCapsule_New(managed, VERSIONED_CAPSULE, destroy_capsule) : NULL;
    if (managed && !capsule)
        end_export(managed);
    return capsule;
}

static PyObject *legacy_capsule(PyObject *self, accel_access access)
{
    accel_tensor *handle = handle_for(self, &access);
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
    accel_dl_versioned *trial = export(self, ACCEL_ACCESS_BEST);
    if (!trial)
        return NULL;
    bool is_writable = !(trial->flags & ACCEL_DL_READ_ONLY);
    end_export(trial);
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

/* torch. */

static int check_strides_for_torch(PyObject *self, bool writable)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle)
        return -1;
    for (int axis = 0; axis < accel_tensor_ndim(handle); axis++)
        if (accel_tensor_strides(handle)[axis] < 0 &&
            (!writable || accel_tensor_storage_flags(handle) & ACCEL_STORAGE_ALIASED))
            return refuse_buffer("torch has no negative strides; use copy() first");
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
        accel_dl_versioned *managed = export(self, access);
        return managed && torch->table->to_object(managed, &view) == 0 ? view : NULL;
    }
    PyObject *capsule = legacy_capsule(self, access);
    PyObject *view = capsule ? PyObject_CallOneArg(torch->from_dlpack, capsule) : NULL;
    Py_XDECREF(capsule);
    return view;
}

int views_init(void)
{
    return PyType_Ready(&LoanType);
}
