#include "python/src/exchange.h"

#include <accel/private/binding.h>
#include <accel/private/dlpack_layout.h>

#include "python/src/arguments.h"
#include "python/src/errors.h"
#include "python/src/tensor.h"

accel_tensor *export_source(PyObject *tensor, accel_dlpack_access *access)
{
    accel_tensor *handle = tensor_unwrap(tensor);
    if (!handle || !((TensorObject *)tensor)->pins || accel_dlpack_has_writers(handle) ||
        accel_tensor_storage_flags(handle) & ACCEL_STORAGE_ALIASED)
        return handle;
    if (*access == ACCEL_DLPACK_BEST)
        *access = ACCEL_DLPACK_READ;
    return *access == ACCEL_DLPACK_WRITE ? tensor_unwrap_mutable(tensor) : handle;
}

accel_dl_versioned *export_begin(PyObject *tensor, accel_dlpack_access access, void *stream)
{
    accel_tensor *handle = export_source(tensor, &access);
    void *managed = handle ? accel_dlpack_export_on(handle, access, stream) : NULL;
    if (!managed)
        raise_last_error();
    return managed;
}

void export_end(accel_dl_versioned *managed)
{
    managed->deleter((struct DLManagedTensorVersioned *)managed);
}

void *torch_stream(int ordinal)
{
    PyObject *number = call_python("accel._foreign", "torch_stream", "(i)", ordinal);
    void *stream = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return stream;
}

static struct torch torch;

static const struct exchange_table *table_of(PyObject *type)
{
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const struct exchange_table *table =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule); /* the table is static */
    PyErr_Clear();
    while (table && table->major != ACCEL_DL_MAJOR)
        table = table->older;
    return table;
}

const struct torch *torch_import(void)
{
    if (torch.tensor_type)
        return &torch;
    PyObject *module = PyImport_ImportModule("torch");
    PyObject *from_dlpack = module ? PyObject_GetAttrString(module, "from_dlpack") : NULL;
    PyObject *type = from_dlpack ? PyObject_GetAttrString(module, "Tensor") : NULL;
    Py_XDECREF(module);
    if (type && PyType_Check(type)) {
        torch = (struct torch){(PyTypeObject *)type, from_dlpack, table_of(type)};
        return &torch;
    }
    if (type)
        PyErr_SetString(PyExc_ImportError, "torch.Tensor is not a class");
    Py_XDECREF(type);
    Py_XDECREF(from_dlpack);
    return NULL;
}

const struct torch *torch_if_imported(void)
{
    if (!torch.tensor_type && !PyDict_GetItemString(PyImport_GetModuleDict(), "torch"))
        return NULL;
    const struct torch *found = torch_import();
    if (!found)
        PyErr_Clear();
    return found;
}

const char *format_of_dtype(accel_dtype dtype)
{
    /* 'l' is what NumPy's int64 has on LP64; 'q' would make its distinct longlong type. */
    static const char *const formats[ACCEL_VARIANT + 1] = {
        [ACCEL_BOOL] = "?",       [ACCEL_INT8] = "b",       [ACCEL_INT16] = "h",
        [ACCEL_INT32] = "i",      [ACCEL_INT64] = "l",      [ACCEL_UINT8] = "B",
        [ACCEL_UINT16] = "H",     [ACCEL_UINT32] = "I",     [ACCEL_UINT64] = "L",
        [ACCEL_FLOAT16] = "e",    [ACCEL_FLOAT32] = "f",    [ACCEL_FLOAT64] = "d",
        [ACCEL_COMPLEX64] = "Zf", [ACCEL_COMPLEX128] = "Zd"};
    return formats[dtype];
}

/* The dtype of that size from `first` to `last`, or 0. */
static accel_dtype sized(accel_dtype first, accel_dtype last, Py_ssize_t size)
{
    for (accel_dtype dtype = first; dtype <= last; dtype++)
        if (accel_dtype_size(dtype) == (size_t)size)
            return dtype;
    return 0;
}

accel_dtype dtype_of_buffer(const Py_buffer *buffer)
{
    const char *format = buffer->format ? buffer->format : "B";
    if (*format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>'))
        format++;
    if (format[0] && !format[1] && strchr("bhilqn", format[0]))
        return sized(ACCEL_INT8, ACCEL_INT64, buffer->itemsize);
    if (format[0] && !format[1] && strchr("BHILQN", format[0]))
        return sized(ACCEL_UINT8, ACCEL_UINT64, buffer->itemsize);
    for (accel_dtype dtype = ACCEL_COMPLEX128; dtype >= ACCEL_BOOL; dtype--) {
        const char *known = format_of_dtype(dtype);
        if (known && known[0] == format[0] && strcmp(known, format) == 0)
            return sized(dtype, dtype, buffer->itemsize);
    }
    return 0;
}
