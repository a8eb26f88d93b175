/* accel.Tensor, which owns one dense handle. Variants appear in Python as dicts and lists.
 *
 * The library itself copies whatever would share a tensor that has a writable view, so a handle
 * from here may be passed to any function as it is. */
#ifndef ACCEL_PYTHON_TENSOR_H
#define ACCEL_PYTHON_TENSOR_H

#include <Python.h>
#include <accel/tensor.h>

typedef struct TensorObject {
    PyObject ob_base;
    accel_tensor *handle; /* NULL once given away */
    PyObject *weak_references;
    size_t pins;
    struct TensorObject *retired;         /* earlier handles, which the pins may still be using */
    struct TensorObject *previous, *next; /* in the list of all that are alive */
} TensorObject;

extern PyTypeObject TensorType;

static inline bool is_tensor(PyObject *object)
{
    return Py_IS_TYPE(object, &TensorType);
}

/* A new Tensor that takes over the handle, and releases it on failure. For NULL it calls
 * raise_last_error(). */
PyObject *tensor_wrap(accel_tensor *handle);

__attribute__((cold)) accel_tensor *tensor_refuse(PyObject *object);

/* The handle, for reading, borrowed until Python code runs or the GIL is released. NULL with an
 * exception set if the object is no Tensor, or was given away. */
static inline accel_tensor *tensor_unwrap(PyObject *object)
{
    if (is_tensor(object) && ((TensorObject *)object)->handle)
        return ((TensorObject *)object)->handle;
    return tensor_refuse(object);
}

/* The same, for a call that mutates the handle. */
accel_tensor *tensor_unwrap_mutable(PyObject *object);

/* Takes the handle out of a Tensor that has one, for the caller to release or put back. NULL with
 * an exception set on failure. */
accel_tensor *tensor_detach(PyObject *tensor);

/* Between these two, both under the GIL, the Tensor and the handle that it had stay alive and
 * unchanged, whatever other threads or callbacks do. */
static inline void tensor_pin(PyObject *tensor)
{
    ((TensorObject *)Py_NewRef(tensor))->pins++;
}

static inline void tensor_unpin(PyObject *tensor)
{
    TensorObject *self = (TensorObject *)tensor;
    if (--self->pins == 0)
        Py_CLEAR(self->retired);
    Py_DECREF(tensor);
}

/* accel_tensor_copy() of a Tensor, without the GIL if it is large. NULL with an exception set. */
accel_tensor *tensor_copy_to(PyObject *tensor, const accel_device *device);

static inline bool is_variant(const accel_tensor *handle)
{
    return accel_tensor_dtype(handle) == ACCEL_VARIANT;
}

static inline bool is_integer_dtype(accel_dtype dtype)
{
    return dtype >= ACCEL_INT8 && dtype <= ACCEL_UINT64;
}

/* The reals that C has no type for. */
static inline bool is_narrow_real(accel_dtype dtype)
{
    return dtype >= ACCEL_FLOAT8_E4M3FN && dtype <= ACCEL_BFLOAT16;
}

static inline size_t tensor_bytes(const accel_tensor *handle)
{
    return (size_t)accel_tensor_elements(handle) * accel_dtype_size(accel_tensor_dtype(handle));
}

/* Copying less is quicker than getting the GIL back from another thread. */
enum { LARGE_BYTES = 1 << 18 };

static inline PyThreadState *release_gil_if(bool is_slow)
{
    return is_slow ? PyEval_SaveThread() : NULL;
}

static inline void restore_gil(PyThreadState *thread)
{
    if (thread)
        PyEval_RestoreThread(thread);
}

int tensor_add_to_module(PyObject *module);

#endif
