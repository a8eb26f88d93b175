/* What importing and exporting arrays have in common. */
#ifndef ACCEL_PYTHON_EXCHANGE_H
#define ACCEL_PYTHON_EXCHANGE_H

#include <Python.h>
#include <accel/dlpack.h>
#include <accel/private/dlpack_layout.h>

#define VERSIONED_CAPSULE "dltensor_versioned"
#define LEGACY_CAPSULE "dltensor"

/* The handle to export a Tensor from, with the access to ask for: storage that another thread is
 * reading may not get a writer. NULL with an exception set on failure, as in the next. */
accel_tensor *export_source(PyObject *tensor, accel_dlpack_access *access);

/* The stream is as for accel_dlpack_export_on(). */
accel_dl_versioned *export_begin(PyObject *tensor, accel_dlpack_access access, void *stream);
void export_end(accel_dl_versioned *managed);

static inline void *stream_of_number(intptr_t number)
{
    return (void *)number; /* NOLINT(performance-no-int-to-ptr): Python has no pointers */
}

/* torch's current stream on a GPU, or NULL with an exception set. */
void *torch_stream(int ordinal);

/* DLPack's table of C functions, which skips a producer's Python code. Each returns 0, or -1 with
 * an exception set. */
struct exchange_table {
    uint32_t major;
    uint32_t minor;
    const struct exchange_table *older;
    void *allocate;
    int (*from_object)(void *object, accel_dl_versioned **managed);
    int (*to_object)(accel_dl_versioned *managed, void **object);
};

struct torch {
    PyTypeObject *tensor_type;
    PyObject *from_dlpack;
    const struct exchange_table *table; /* NULL in older releases */
};

/* NULL, with no exception set, unless the program has imported torch. */
const struct torch *torch_if_imported(void);

/* Imports it. NULL with an exception set on failure. */
const struct torch *torch_import(void);

/* The dtype's format in the buffer protocol, or NULL if it has none. */
const char *format_of_dtype(accel_dtype dtype);

/* The dtype of a buffer's items, or 0 if they are of another type or byte order. */
accel_dtype dtype_of_buffer(const Py_buffer *buffer);

#endif
