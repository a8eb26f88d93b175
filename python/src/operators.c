/* Arithmetic, comparison and logic, for Tensors and for Variables, which they read. */
#include <accel/ops.h>

#include "python/src/compute.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/op_forms.h"
#include "python/src/operands.h"
#include "python/src/work.h"

typedef accel_tensor *binary_fn(accel_tensor *a, accel_tensor *b);

static PyObject *run_binary(const struct form *form, binary_fn *function, PyObject *a, PyObject *b)
{
    if (!is_operand(a) || !is_operand(b))
        Py_RETURN_NOTIMPLEMENTED;
    const struct op op = {.name = "operator", .form = form, .binary = function};
    return op_run(&op, (PyObject *[]){a, b});
}

/* Two small Tensors need neither converting nor pinning. */
static inline PyObject *elementwise(binary_fn *function, PyObject *a, PyObject *b)
{
    accel_tensor *left = is_tensor(a) ? ((TensorObject *)a)->handle : NULL;
    accel_tensor *right = is_tensor(b) ? ((TensorObject *)b)->handle : NULL;
    if (!left || !right || open_device_scopes ||
        (double)accel_tensor_elements(left) * (double)accel_tensor_elements(right) >= LARGE_WORK)
        return run_binary(&BINARY, function, a, b);
    work_done += CALL_WORK;
    return op_result(function(left, right));
}

static PyObject *add(PyObject *a, PyObject *b)
{
    return elementwise(accel_add, a, b);
}

static PyObject *subtract(PyObject *a, PyObject *b)
{
    return elementwise(accel_sub, a, b);
}

static PyObject *multiply(PyObject *a, PyObject *b)
{
    return elementwise(accel_mul, a, b);
}

static PyObject *divide(PyObject *a, PyObject *b)
{
    return elementwise(accel_div, a, b);
}

static PyObject *power(PyObject *a, PyObject *b, PyObject *modulus)
{
    return modulus == Py_None ? elementwise(accel_pow, a, b) : Py_NewRef(Py_NotImplemented);
}

static PyObject *matrix_multiply(PyObject *a, PyObject *b)
{
    return run_binary(&PRODUCT, accel_matmul, a, b);
}

static PyObject *compare(PyObject *a, PyObject *b, int relation)
{
    static binary_fn *const functions[] = {
        [Py_LT] = accel_less,      [Py_LE] = accel_less_equal, [Py_EQ] = accel_equal,
        [Py_NE] = accel_not_equal, [Py_GT] = accel_greater,    [Py_GE] = accel_greater_equal};
    return run_binary(&COMPARISON, functions[relation], a, b);
}

static PyObject *run_unary(const struct form *form, accel_tensor *(*function)(accel_tensor *),
                           PyObject *x)
{
    const struct op op = {.name = "operator", .form = form, .unary = function};
    return op_run(&op, &x);
}

static PyObject *negative(PyObject *x)
{
    return run_unary(&UNARY, accel_neg, x);
}

static PyObject *positive(PyObject *x)
{
    return run_unary(&SHARING, accel_identity, x);
}

static PyObject *absolute(PyObject *x)
{
    return run_unary(&UNARY, accel_abs, x);
}

/* Logic on masks is a choice, and accel_where() refuses any other dtype. */
static PyObject *choose(PyObject *condition, PyObject *a, PyObject *b)
{
    if (!is_operand(condition) || !is_operand(a) || !is_operand(b))
        Py_RETURN_NOTIMPLEMENTED;
    const struct op op = {.name = "operator", .form = &WHERE, .ternary = accel_where};
    return op_run(&op, (PyObject *[]){condition, a, b});
}

static PyObject *invert(PyObject *x)
{
    return choose(x, Py_False, Py_True);
}

static PyObject *both(PyObject *a, PyObject *b)
{
    return choose(a, b, a);
}

static PyObject *either(PyObject *a, PyObject *b)
{
    return choose(a, a, b);
}

static PyObject *exactly_one(PyObject *a, PyObject *b)
{
    if (!is_tensor(b) && is_tensor(a))
        return exactly_one(b, a);
    PyObject *not_b = is_operand(a) ? invert(b) : Py_NewRef(Py_NotImplemented);
    if (not_b && not_b != Py_NotImplemented)
        Py_SETREF(not_b, choose(a, not_b, b));
    return not_b;
}

void operators_fill_slots(PyTypeObject *type)
{
    PyNumberMethods *slots = type->tp_as_number;
    slots->nb_add = add;
    slots->nb_subtract = subtract;
    slots->nb_multiply = multiply;
    slots->nb_true_divide = divide;
    slots->nb_power = power;
    slots->nb_matrix_multiply = matrix_multiply;
    slots->nb_negative = negative;
    slots->nb_positive = positive;
    slots->nb_absolute = absolute;
    if (type != &TensorType)
        return; /* a Variable compares by identity, so that it can be found in a list */
    slots->nb_invert = invert;
    slots->nb_and = both;
    slots->nb_or = either;
    slots->nb_xor = exactly_one;
    type->tp_richcompare = compare;
    type->tp_hash = PyBaseObject_Type.tp_hash; /* by identity, as in torch */
}

static PyObject *transposed(PyObject *self, void *unused)
{
    const struct op op = {.name = "T", .form = &TRANSPOSE};
    return op_run(&op, (PyObject *[]){self, Py_None});
}

static accel_tensor *swap_last_axes(accel_tensor *x)
{
    int ndim = accel_tensor_ndim(x), order[ACCEL_MAX_RANK];
    for (int axis = 0; axis < ndim; axis++)
        order[axis] = axis;
    if (ndim >= 2) {
        order[ndim - 2] = ndim - 1;
        order[ndim - 1] = ndim - 2;
    }
    return accel_transpose(x, ndim, order);
}

static PyObject *matrix_transposed(PyObject *self, void *unused)
{
    return run_unary(&SHARING, swap_last_axes, self);
}

static PyGetSetDef properties[] = {
    {.name = "T", .get = transposed, .doc = "A view with the axes reversed."},
    {.name = "mT", .get = matrix_transposed, .doc = "A view with the last two axes swapped."},
};

int operators_add_to_type(PyTypeObject *type)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(properties); i++)
        if (add_attribute(type, properties[i].name, PyDescr_NewGetSet(type, &properties[i])) < 0)
            return -1;
    /* Makes NumPy leave `array + tensor` to us, where a tape can record it. */
    return add_attribute(type, "__array_priority__", PyFloat_FromDouble(1000));
}
