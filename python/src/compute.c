#include "python/src/compute.h"

#include "python/src/errors.h"
#include "python/src/tensor.h"

int add_attribute(PyTypeObject *type, const char *name, PyObject *value)
{
    int result = value ? PyDict_SetItemString(type->tp_dict, name, value) : -1;
    Py_XDECREF(value);
    PyType_Modified(type);
    return result;
}

int add_methods(PyTypeObject *type, PyMethodDef *methods)
{
    for (PyMethodDef *method = methods; method->ml_name; method++)
        if (add_attribute(type, method->ml_name, PyDescr_NewMethod(type, method)) < 0)
            return -1;
    return 0;
}

PyObject *list_of_texts(char **texts)
{
    if (!texts)
        return raise_last_error();
    PyObject *list = PyList_New(0);
    for (char **text = texts; list && *text; text++) {
        PyObject *item = PyUnicode_FromString(*text);
        if (!item || PyList_Append(list, item) < 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
    }
    free(texts);
    return list;
}

void compute_fill_slots(PyTypeObject *type)
{
    operators_fill_slots(type);
    subscript_fill_slots(type);
}

int compute_add_to_module(PyObject *module)
{
    bool failed = operators_add_to_type(&TensorType) < 0 || ops_add_to_module(module) < 0 ||
                  variable_add_to_module(module) < 0 || tape_add_to_module(module) < 0 ||
                  custom_op_add_to_module(module) < 0 || optimizer_add_to_module(module) < 0 ||
                  files_add_to_module(module) < 0;
    return failed ? -1 : 0;
}
