/* Assigning variables and updating them. */
#include <accel/numa.h>

#include "python/src/arguments.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/operands.h"
#include "python/src/values.h"
#include "python/src/variable.h"
#include "python/src/work.h"

/* What a variable holds, found without keeping the value, which would prevent updates in place.
 * Writes go to the variable itself, so they do not look at a replica. */
struct holding {
    accel_dtype dtype;
    const accel_device *device;
    double work;
};

static int find_holding(accel_variable *variable, struct holding *holding)
{
    accel_tensor *value = accel_variable_source(accel_variable_original(variable));
    if (!value) {
        raise_last_error();
        return -1;
    }
    *holding = (struct holding){accel_tensor_dtype(value), accel_tensor_device(value),
                                work_of_update(value)};
    accel_tensor_release(value);
    return 0;
}

static bool is_number(PyObject *object)
{
    return PyLong_Check(object) || PyFloat_Check(object);
}

/* A number stays a Python number, unless the variable holds a tensor, whose dtype it then takes. */
static accel_tensor *pack(PyObject *self, PyObject *value)
{
    Resource *resource = (Resource *)self;
    struct holding holding = {.dtype = ACCEL_VARIANT};
    if (is_number(value) && accel_variable_is_assigned(resource->handle) &&
        find_holding(resource->handle, &holding) < 0)
        return NULL;
    PyObject *plain = holding.dtype == ACCEL_VARIANT
                          ? operand_read(value)
                          : operand_convert(value, holding.device, holding.dtype);
    accel_tensor *packed = plain ? value_pack(resource->context, plain) : NULL;
    Py_XDECREF(plain);
    return packed;
}

/* Enters the variable and packs the value. If it returns a handle, end_assign() must follow. */
static accel_tensor *begin_assign(PyObject *self, PyObject *value, accel_variable **variable)
{
    *variable = resource_enter(self);
    accel_tensor *packed = *variable ? pack(self, value) : NULL;
    if (*variable && !packed)
        resource_leave(self);
    return packed;
}

static PyObject *end_assign(PyObject *self, accel_tensor *packed, accel_status status)
{
    PyObject *result = none_or_raise(status);
    accel_tensor_release(packed);
    resource_leave(self);
    return result;
}

static PyObject *assign(PyObject *self, PyObject *value)
{
    accel_variable *variable;
    accel_tensor *packed = begin_assign(self, value, &variable);
    return packed ? end_assign(self, packed, accel_variable_assign(variable, packed)) : NULL;
}

static PyObject *assign_copy(PyObject *self, PyObject *value)
{
    accel_variable *variable;
    accel_tensor *packed = begin_assign(self, value, &variable);
    if (!packed)
        return NULL;
    PyThreadState *released = work_begin(work_of_update(packed));
    accel_status status = accel_variable_assign_copy(variable, packed);
    restore_gil(released);
    return end_assign(self, packed, status);
}

/* True or False. */
static PyObject *assign_if(PyObject *self, uint64_t expected_version, PyObject *value)
{
    accel_variable *variable;
    accel_tensor *packed = begin_assign(self, value, &variable);
    if (!packed)
        return NULL;
    bool assigned = false;
    PyObject *result = end_assign(
        self, packed, accel_variable_compare_assign(variable, expected_version, packed, &assigned));
    if (result)
        Py_SETREF(result, PyBool_FromLong(assigned));
    return result;
}

static PyObject *compare_assign(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                PyObject *kwnames)
{
    static const struct signature signature = {
        "compare_assign", 2, 2, {"expected_version", "value"}};
    PyObject *given[2] = {0};
    uint64_t expected = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0 ||
        parse_count(given[0], "expected_version", UINT64_MAX, &expected) < 0)
        return NULL;
    if (!is_given(given[0]))
        return PyErr_Format(PyExc_TypeError, "expected_version must be an int, not None");
    return assign_if(self, expected, given[1]);
}

static PyObject *assign_item(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    static const struct signature signature = {"assign_item", 2, 2, {"key", "value"}};
    PyObject *given[2] = {0};
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0)
        return NULL;
    const char *key = parse_text(given[0], "key");
    accel_variable *variable = key ? resource_enter(self) : NULL;
    if (!variable)
        return NULL;
    accel_tensor *packed = value_pack(((Resource *)self)->context, given[1]);
    if (!packed) {
        resource_leave(self);
        return NULL;
    }
    return end_assign(self, packed, accel_variable_assign_item(variable, key, packed));
}

static PyObject *clear(PyObject *self, PyObject *unused)
{
    accel_variable *variable = resource_handle(self);
    return variable ? none_or_raise(accel_variable_clear(variable)) : NULL;
}

/* One way to update: either of the whole value, or at indices. */
struct update {
    const char *name;
    binaryfunc on_numbers;
    accel_status (*whole)(accel_variable *variable, accel_tensor *delta);
    accel_status (*scatter)(accel_variable *variable, accel_tensor *indices, accel_tensor *updates,
                            int axis);
};

/* For a variable that holds a Python number. It tries again until no other writer comes between. */
static PyObject *update_number(PyObject *self, accel_variable *variable,
                               const struct update *update, PyObject *delta)
{
    for (;;) {
        uint64_t version = 0;
        PyObject *value =
            value_unpack(accel_variable_read(accel_variable_original(variable), &version));
        if (value && !is_number(value))
            Py_SETREF(value, PyErr_Format(PyExc_ValueError,
                                          "%s: the variable holds a %s, not a number or a tensor",
                                          update->name, Py_TYPE(value)->tp_name));
        if (value)
            Py_SETREF(value, update->on_numbers(value, delta));
        if (value)
            Py_SETREF(value, assign_if(self, version, value));
        if (!value)
            return NULL;
        bool assigned = value == Py_True;
        Py_DECREF(value);
        if (assigned)
            Py_RETURN_NONE;
    }
}

static PyObject *update_entered(PyObject *self, accel_variable *variable,
                                const struct update *update, PyObject *indices, PyObject *values,
                                int axis)
{
    struct holding holding;
    if (find_holding(variable, &holding) < 0)
        return NULL;
    if (holding.dtype == ACCEL_VARIANT && update->on_numbers && is_number(values))
        return update_number(self, variable, update, values);
    accel_dtype dtype = holding.dtype == ACCEL_VARIANT ? 0 : holding.dtype;
    PyObject *result = NULL;
    struct operands operands;
    operands_init(&operands);
    if (operands_adopt(&operands, operand_convert(values, holding.device, dtype)) == 0 &&
        (!indices ||
         operands_adopt(&operands, operand_convert(indices, host_for(holding.device), 0)) == 0) &&
        operands_wait(&operands) == 0) {
        accel_tensor **handles = operands.handles;
        PyThreadState *released = work_begin(holding.work + work_of_update(handles[0]));
        accel_status status = update->whole
                                  ? update->whole(variable, handles[0])
                                  : update->scatter(variable, handles[1], handles[0], axis);
        restore_gil(released);
        result = none_or_raise(status);
    }
    operands_clear(&operands);
    return result;
}

static PyObject *run_update(PyObject *self, const struct update *update, PyObject *indices,
                            PyObject *values, int axis)
{
    accel_variable *variable = resource_enter(self);
    if (!variable)
        return NULL;
    PyObject *result = update_entered(self, variable, update, indices, values, axis);
    resource_leave(self);
    return result;
}

static PyObject *assign_add(PyObject *self, PyObject *delta)
{
    const struct update update = {"assign_add", PyNumber_Add, accel_variable_assign_add, NULL};
    return run_update(self, &update, NULL, delta, 0);
}

static PyObject *assign_sub(PyObject *self, PyObject *delta)
{
    const struct update update = {"assign_sub", PyNumber_Subtract, accel_variable_assign_sub, NULL};
    return run_update(self, &update, NULL, delta, 0);
}

static PyObject *scatter(PyObject *self, const struct update *update, PyObject *const *args,
                         Py_ssize_t nargs, PyObject *kwnames)
{
    const struct signature signature = {update->name, 2, 3, {"indices", "updates", "axis"}};
    PyObject *given[3] = {0};
    int axis = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0 ||
        (given[2] && !PyArg_Parse(given[2], "i", &axis)))
        return NULL;
    return run_update(self, update, given[0], given[1], axis);
}

static PyObject *scatter_add(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    const struct update update = {"scatter_add", .scatter = accel_variable_scatter_add};
    return scatter(self, &update, args, nargs, kwnames);
}

static PyObject *scatter_sub(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                             PyObject *kwnames)
{
    const struct update update = {"scatter_sub", .scatter = accel_variable_scatter_sub};
    return scatter(self, &update, args, nargs, kwnames);
}

static PyObject *scatter_assign(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                PyObject *kwnames)
{
    const struct update update = {"scatter_assign", .scatter = accel_variable_scatter_assign};
    return scatter(self, &update, args, nargs, kwnames);
}

PyMethodDef variable_write_methods[] = {
    {"assign", assign, METH_O,
     "assign($self, value, /)\n--\n\n"
     "Publish anything that Channel.send() takes, as one new version. Tensors are shared, not "
     "copied. The shape may change, and the dtype may not."},
    {"assign_copy", assign_copy, METH_O,
     "assign_copy($self, value, /)\n--\n\n"
     "As assign(), but copy the Tensors, so that the caller stays their only holder. A private "
     "variable reuses its storage where it can."},
    {"compare_assign", AS_METHOD(compare_assign), METH_FAST,
     "compare_assign($self, /, expected_version, value)\n--\n\n"
     "Assign only if the version is the one expected, and say whether it was. 0 matches any "
     "unassigned variable."},
    {"assign_item", AS_METHOD(assign_item), METH_FAST,
     "assign_item($self, /, key, value)\n--\n\n"
     "Replace or add one item of a value that is a dict, sharing the others. Calls that race all "
     "count."},
    {"assign_add", assign_add, METH_O,
     "assign_add($self, delta, /)\n--\n\n"
     "Add a delta of the value's shape, as += does. Updates that race all count."},
    {"assign_sub", assign_sub, METH_O,
     "assign_sub($self, delta, /)\n--\n\n"
     "Subtract a delta of the value's shape, as -= does. Updates that race all count."},
    {"scatter_add", AS_METHOD(scatter_add), METH_FAST,
     "scatter_add($self, /, indices, updates, axis=0)\n--\n\n"
     "Add the updates at the positions that the indices pick along the axis."},
    {"scatter_sub", AS_METHOD(scatter_sub), METH_FAST,
     "scatter_sub($self, /, indices, updates, axis=0)\n--\n\n"
     "Subtract the updates at the positions that the indices pick along the axis."},
    {"scatter_assign", AS_METHOD(scatter_assign), METH_FAST,
     "scatter_assign($self, /, indices, updates, axis=0)\n--\n\n"
     "Overwrite the positions that the indices pick along the axis. Of repeated ones, the last "
     "wins."},
    {"clear", clear, METH_NOARGS,
     "clear($self, /)\n--\n\nMake the variable unassigned, so that it can take any dtype again."},
    {0},
};

static PyObject *self_unless_failed(PyObject *self, PyObject *result)
{
    if (result)
        Py_SETREF(result, Py_NewRef(self));
    return result;
}

static PyObject *add_in_place(PyObject *self, PyObject *delta)
{
    return self_unless_failed(self, assign_add(self, delta));
}

static PyObject *subtract_in_place(PyObject *self, PyObject *delta)
{
    return self_unless_failed(self, assign_sub(self, delta));
}

/* Otherwise `v *= 2` would leave the variable as it was, and make v a Tensor. */
static PyObject *refuse_in_place(PyObject *self, PyObject *other)
{
    return PyErr_Format(PyExc_TypeError, "a Variable has only += and -=; use assign()");
}

static PyObject *refuse_power_in_place(PyObject *self, PyObject *other, PyObject *modulus)
{
    return refuse_in_place(self, other);
}

void variable_fill_write_slots(PyNumberMethods *slots)
{
    slots->nb_inplace_add = add_in_place;
    slots->nb_inplace_subtract = subtract_in_place;
    slots->nb_inplace_multiply = refuse_in_place;
    slots->nb_inplace_true_divide = refuse_in_place;
    slots->nb_inplace_matrix_multiply = refuse_in_place;
    slots->nb_inplace_power = refuse_power_in_place;
}
