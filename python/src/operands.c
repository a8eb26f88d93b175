#include "python/src/operands.h"

#include <accel/hook.h>
#include <accel/ops.h>
#include <accel/private/binding.h>

#include "python/src/convert.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/variable.h"

static const long long EXACT_IN_DOUBLE = 1LL << 53;

static bool is_real_dtype(accel_dtype dtype)
{
    return dtype >= ACCEL_FLOAT8_E4M3FN && dtype <= ACCEL_FLOAT64;
}

bool is_operand(PyObject *object)
{
    if (is_tensor(object) || PyLong_Check(object) || PyFloat_Check(object) || is_variable(object) ||
        PyList_Check(object) || PyTuple_Check(object) || PyComplex_Check(object))
        return true;
    if (PyBytes_Check(object) || PyUnicode_Check(object))
        return false;
    return PyObject_CheckBuffer(object) || PyObject_HasAttrString(object, "__dlpack__");
}

PyObject *operand_read(PyObject *object)
{
    return is_variable(object) ? variable_value(object) : Py_NewRef(object);
}

/* Whether every element of `wide`, which is contiguous, survived as `narrow`. -1 on failure. */
static int is_unchanged(accel_tensor *wide, accel_tensor *narrow)
{
    accel_tensor *before = cast_here(wide, ACCEL_FLOAT64);
    accel_tensor *after = before ? cast_here(narrow, ACCEL_FLOAT64) : NULL;
    int unchanged = -1;
    if (after)
        unchanged = memcmp(accel_tensor_data(before), accel_tensor_data(after),
                           (size_t)accel_tensor_elements(wide) * sizeof(double)) == 0;
    else
        raise_last_error();
    accel_tensor_release(before);
    accel_tensor_release(after);
    return unchanged;
}

/* For a dtype that is bool or an integer. */
static PyObject *narrow_exactly(accel_tensor *given, accel_dtype dtype)
{
    accel_dtype own = accel_tensor_dtype(given);
    if (own != ACCEL_BOOL && !is_integer_dtype(own) && accel_tensor_elements(given) > 0)
        return PyErr_Format(PyExc_TypeError,
                            "an operand of %s does not mix with a tensor of %s; convert one of "
                            "them, as with accel.cast()",
                            accel_dtype_name(own), accel_dtype_name(dtype));
    PyObject *narrow = tensor_wrap(cast_here(given, dtype));
    int unchanged = narrow ? is_unchanged(given, tensor_unwrap(narrow)) : -1;
    if (unchanged == 0)
        PyErr_Format(PyExc_OverflowError, "an operand has a value that %s cannot hold",
                     accel_dtype_name(dtype));
    if (unchanged != 1)
        Py_CLEAR(narrow);
    return narrow;
}

/* Whether accel_scalar(), which has a cache, gives this number exactly as converting it would. */
static bool is_plain_scalar(PyObject *object, accel_dtype dtype, double *value)
{
    if (PyFloat_CheckExact(object)) {
        *value = PyFloat_AS_DOUBLE(object);
        return is_real_dtype(dtype);
    }
    if (!PyLong_CheckExact(object))
        return false;
    int overflow;
    long long integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    *value = (double)integer;
    if (overflow || integer < -EXACT_IN_DOUBLE || integer > EXACT_IN_DOUBLE)
        return false;
    return is_real_dtype(dtype) || dtype == ACCEL_INT64 ||
           (dtype == ACCEL_INT32 && integer >= INT32_MIN && integer <= INT32_MAX);
}

static accel_tensor *copy_operand(const accel_device *device, PyObject *object, accel_dtype dtype)
{
    accel_tensor *copy = convert_to_tensor(device, object, dtype);
    return copy && accel_tensor_ndim(copy) > 0 ? accel_hook_note_copy(copy, "foreign array") : copy;
}

static PyObject *convert_foreign(PyObject *object, const accel_device *device, accel_dtype dtype)
{
    double value;
    if (is_plain_scalar(object, dtype, &value)) {
        PyThreadState *thread = release_gil_if(waits_for_task(device));
        accel_tensor *scalar = accel_scalar(device, dtype, value);
        restore_gil(thread);
        return tensor_wrap(scalar);
    }
    bool may_lose = (dtype == ACCEL_BOOL || is_integer_dtype(dtype)) &&
                    !(dtype == ACCEL_UINT64 && PyLong_Check(object));
    if (!may_lose)
        return tensor_wrap(copy_operand(device, object, dtype));
    accel_tensor *given = copy_operand(host_for(device), object, 0);
    if (given && accel_tensor_dtype(given) != dtype) {
        PyObject *narrow = narrow_exactly(given, dtype);
        accel_tensor_release(given);
        given = narrow ? tensor_detach(narrow) : NULL;
        Py_XDECREF(narrow);
    }
    return tensor_wrap(move_to_device(given, device));
}

PyObject *operand_convert(PyObject *object, const accel_device *device, accel_dtype dtype)
{
    PyObject *value = operand_read(object);
    if (!value || is_tensor(value))
        return value;
    /* Copying a variable's list of Tensors into one would cut off their gradients. */
    if (is_variable(object) && !PyNumber_Check(value))
        Py_SETREF(value, PyErr_Format(PyExc_TypeError, "%R holds a %s, not a tensor or a number",
                                      object, Py_TYPE(value)->tp_name));
    else
        Py_SETREF(value, convert_foreign(value, device, dtype));
    return value;
}

static void free_arrays(struct operands *operands)
{
    if (operands->tensors != operands->inline_tensors) {
        PyMem_Free(operands->tensors);
        PyMem_Free(operands->handles);
    }
}

static int grow(struct operands *operands)
{
    size_t room = 4 * operands->room;
    PyObject **tensors = PyMem_New(PyObject *, room);
    accel_tensor **handles = PyMem_New(accel_tensor *, room);
    if (!tensors || !handles) {
        PyMem_Free(tensors);
        PyMem_Free(handles);
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < operands->count; i++) {
        tensors[i] = operands->tensors[i];
        handles[i] = operands->handles[i];
    }
    free_arrays(operands);
    operands->tensors = tensors;
    operands->handles = handles;
    operands->room = room;
    return 0;
}

static int put(struct operands *operands, size_t at, PyObject *tensor)
{
    operands->handles[at] = tensor_unwrap(tensor);
    if (!operands->handles[at])
        return -1;
    tensor_pin(tensor);
    operands->tensors[at] = tensor;
    return 0;
}

int operands_add(struct operands *operands, PyObject *tensor)
{
    if (operands->count == operands->room && grow(operands) < 0)
        return -1;
    size_t at = operands->count++;
    operands->tensors[at] = NULL;
    operands->handles[at] = NULL;
    return tensor ? put(operands, at, tensor) : 0;
}

int operands_adopt(struct operands *operands, PyObject *tensor)
{
    int result = tensor ? operands_add(operands, tensor) : -1;
    Py_XDECREF(tensor);
    return result;
}

int operands_add_tuple(struct operands *operands, PyObject *tuple)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++)
        if (operands_add(operands, PyTuple_GET_ITEM(tuple, i)) < 0)
            return -1;
    return 0;
}

/* Leaves a gap for what is neither a Tensor nor a Variable that holds one. */
static int add_if_tensor(struct operands *operands, PyObject *input)
{
    if (!input || !is_variable(input))
        return operands_add(operands, input && is_tensor(input) ? input : NULL);
    PyObject *value = variable_value(input);
    int result = value ? operands_add(operands, is_tensor(value) ? value : NULL) : -1;
    Py_XDECREF(value);
    return result;
}

/* The dtype for the inputs that have none: that of a Tensor among them, or else float32 if one is a
 * float, as in where(mask, 0, 0.5). */
static accel_dtype common_dtype(size_t count, accel_tensor *const *handles, PyObject *const *inputs,
                                Py_ssize_t index_at)
{
    accel_dtype dtype = 0;
    for (size_t i = 0; i < count; i++) {
        if ((Py_ssize_t)i == index_at || !inputs[i])
            continue;
        if (handles[i])
            return accel_tensor_dtype(handles[i]);
        if (PyFloat_Check(inputs[i]))
            dtype = ACCEL_FLOAT32;
    }
    return dtype;
}

int operands_add_inputs(struct operands *operands, const char *op, size_t count,
                        PyObject *const *inputs, Py_ssize_t index_at)
{
    size_t first = operands->count;
    const accel_tensor *model = NULL;
    bool complete = true;
    for (size_t i = 0; i < count; i++) {
        if (add_if_tensor(operands, inputs[i]) < 0)
            return -1;
        model = model ? model : operands->handles[first + i];
        complete &= !inputs[i] || operands->handles[first + i];
    }
    if (complete)
        return 0;
    if (!model) {
        PyErr_Format(PyExc_TypeError,
                     "%s() needs an accel.Tensor among its inputs; make one with ctx.tensor()", op);
        return -1;
    }
    accel_dtype dtype = common_dtype(count, operands->handles + first, inputs, index_at);
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i] || operands->handles[first + i])
            continue;
        PyObject *tensor = operand_convert(inputs[i], accel_tensor_device(model),
                                           (Py_ssize_t)i == index_at ? 0 : dtype);
        int result = tensor ? put(operands, first + i, tensor) : -1;
        Py_XDECREF(tensor);
        if (result < 0)
            return -1;
    }
    return 0;
}

int operands_wait(const struct operands *operands)
{
    for (size_t i = 0; i < operands->count; i++)
        if (operands->handles[i] && gpu_wait_to_use(operands->handles[i]) < 0)
            return -1;
    return 0;
}

void operands_clear(struct operands *operands)
{
    for (size_t i = 0; i < operands->count; i++)
        if (operands->tensors[i])
            tensor_unpin(operands->tensors[i]);
    free_arrays(operands);
}
