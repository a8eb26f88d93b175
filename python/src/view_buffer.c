/* Views through the buffer protocol, for NumPy and for any other consumer. */
#include <accel/private/dlpack_layout.h>

#include "python/src/gpu.h"
#include "python/src/views.h"

#include "python/src/arguments.h"
#include "python/src/exchange.h"
#include "python/src/tensor.h"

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

static accel_dl_versioned *export_from_host(PyObject *self, accel_dlpack_access access)
{
    accel_tensor *handle = tensor_unwrap(self);
    if (!handle || !is_on_gpu(handle))
        return handle ? export_begin(self, access, NULL) : NULL;
    PyErr_Format(PyExc_BufferError,
                 "the tensor is on %s, which the host cannot read; use to(ctx.host) first",
                 accel_device_name(accel_tensor_device(handle)));
    return NULL;
}

int view_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    view->obj = NULL;
    accel_dl_versioned *managed = export_from_host(self, ACCEL_DLPACK_BEST);
    if (!managed)
        return -1;
    if (fill_buffer(view, managed, accel_tensor_dtype(tensor_unwrap(self)), flags) < 0) {
        export_end(managed);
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
        export_end(export->managed);
    PyMem_Free(export);
}

/* An array's base, which has its export. */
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
    export_end(((LoanObject *)self)->managed);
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

static PyObject *array_of(PyObject *self, accel_dlpack_access access, accel_dtype dtype)
{
    PyObject *asarray = numpy_asarray();
    accel_dl_versioned *managed = asarray ? export_from_host(self, access) : NULL;
    if (!managed)
        return NULL;
    LoanObject *loan = PyObject_New(LoanObject, &LoanType);
    if (!loan) {
        export_end(managed);
        return NULL;
    }
    loan->managed = managed;
    loan->dtype = dtype;
    PyObject *array = PyObject_CallOneArg(asarray, (PyObject *)loan);
    Py_DECREF(loan);
    return array;
}

static PyObject *to_numpy(PyObject *self, accel_dlpack_access access)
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
    static const struct signature signature = {"numpy", 0, 0, {"writable"}};
    PyObject *value = NULL;
    bool writable = false;
    if (parse_arguments(&signature, args, nargs, kwnames, &value) < 0 ||
        parse_flag(value, &writable) < 0)
        return NULL;
    return to_numpy(self, writable ? ACCEL_DLPACK_WRITE : ACCEL_DLPACK_READ);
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
    return to_numpy(self, copy ? ACCEL_DLPACK_COPY : ACCEL_DLPACK_BEST);
}

int views_init(void)
{
    return PyType_Ready(&LoanType);
}
