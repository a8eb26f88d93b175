/* What accel.DeviceName is built on. */
#include <accel/device_name.h>

#include "python/src/arguments.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"

const char *parse_device_name(PyObject *object, const char *what)
{
    if (PyUnicode_Check(object))
        return parse_text(object, what);
    PyObject *name = call_python("accel._device_name", "_text_of", "(O)", object);
    const char *text = name ? parse_text(name, what) : NULL;
    Py_XDECREF(name); /* a DeviceName keeps its text */
    return text;
}

static PyObject *word_or_none(const char *word)
{
    return word[0] ? PyUnicode_FromString(word) : Py_NewRef(Py_None);
}

static PyObject *number_or_none(int32_t number)
{
    return number >= 0 ? PyLong_FromLong(number) : Py_NewRef(Py_None);
}

static PyObject *parse(PyObject *module, PyObject *args)
{
    const char *name;
    int is_local;
    accel_device_fields fields = {.size = sizeof fields};
    if (!PyArg_ParseTuple(args, "sp", &name, &is_local))
        return NULL;
    if ((is_local ? accel_device_name_parse_local : accel_device_name_parse)(name, &fields))
        return raise_last_error();
    return Py_BuildValue("NNNNN", word_or_none(fields.job), number_or_none(fields.replica),
                         number_or_none(fields.task), word_or_none(fields.type),
                         number_or_none(fields.id));
}

static PyObject *compare(PyObject *module, PyObject *args)
{
    static const char *const names[] = {"matches", "compatible", "same", "different", NULL};
    static bool (*const relations[])(const char *, const char *) = {
        accel_device_name_matches, accel_device_name_compatible,
        accel_device_name_same_address_space, accel_device_name_different_address_space};
    PyObject *name;
    const char *a, *b;
    int relation = 0;
    if (!PyArg_ParseTuple(args, "Uss", &name, &a, &b) ||
        parse_choice(name, "relation", names, &relation) < 0)
        return NULL;
    return PyBool_FromLong(relations[relation](a, b));
}

static PyObject *text_or_raise(accel_status status, const char *text)
{
    return status == ACCEL_OK ? PyUnicode_FromString(text) : raise_last_error();
}

static PyObject *rewrite(PyObject *module, PyObject *args)
{
    static const char *const names[] = {"normalize", "address_space", "host", NULL};
    static accel_status (*const rules[])(const char *, char *) = {
        accel_device_name_normalize, accel_device_name_address_space, accel_device_name_host};
    PyObject *rule_name;
    const char *name;
    int rule = 0;
    char result[ACCEL_DEVICE_NAME_BYTES];
    if (!PyArg_ParseTuple(args, "Us", &rule_name, &name) ||
        parse_choice(rule_name, "rule", names, &rule) < 0)
        return NULL;
    return text_or_raise(rules[rule](name, result), result);
}

static PyObject *complete(PyObject *module, PyObject *args)
{
    const char *name, *base;
    char result[ACCEL_DEVICE_NAME_BYTES];
    if (!PyArg_ParseTuple(args, "ss", &name, &base))
        return NULL;
    return text_or_raise(accel_device_name_canonicalize(name, base, result), result);
}

static PyObject *merge(PyObject *module, PyObject *args)
{
    static const char *const modes[] = {"strict", "soft", "override", "fill", NULL};
    const char *first, *second;
    PyObject *mode_name;
    int mode = 0;
    char result[ACCEL_DEVICE_NAME_BYTES];
    if (!PyArg_ParseTuple(args, "ssO", &first, &second, &mode_name) ||
        parse_choice(mode_name, "mode", modes, &mode) < 0)
        return NULL;
    return text_or_raise(accel_device_name_merge(first, second, (accel_merge)mode, result), result);
}

static PyObject *split(PyObject *module, PyObject *args)
{
    const char *name;
    char address_space[ACCEL_DEVICE_NAME_BYTES], local[ACCEL_DEVICE_NAME_BYTES];
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    if (accel_device_name_split(name, address_space, local) != ACCEL_OK)
        return raise_last_error();
    return Py_BuildValue("ss", address_space, local);
}

static PyMethodDef functions[] = {
    {"_parse_device_name", parse, METH_VARARGS, "_parse_device_name(name, is_local, /)\n--\n\n"},
    {"_compare_device_names", compare, METH_VARARGS,
     "_compare_device_names(relation, a, b, /)\n--\n\n"},
    {"_rewrite_device_name", rewrite, METH_VARARGS, "_rewrite_device_name(rule, name, /)\n--\n\n"},
    {"_canonicalize_device_name", complete, METH_VARARGS,
     "_canonicalize_device_name(name, base, /)\n--\n\n"},
    {"_merge_device_names", merge, METH_VARARGS,
     "_merge_device_names(first, second, mode, /)\n--\n\n"},
    {"_split_device_name", split, METH_VARARGS, "_split_device_name(name, /)\n--\n\n"},
    {0},
};

int device_name_add_to_module(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
