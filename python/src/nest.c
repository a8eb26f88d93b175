#include "python/src/nest.h"

#include "python/src/tensor.h"

static bool is_sequence(PyObject *object)
{
    return PyList_Check(object) || PyTuple_Check(object);
}

static bool is_leaf(PyObject *object)
{
    return !is_sequence(object) && !PyDict_Check(object);
}

PyObject *nest_of(PyObject *object)
{
    bool is_other = is_leaf(object) && !is_tensor(object) && Py_TYPE(object)->tp_iter &&
                    !PyObject_CheckBuffer(object) && !PyUnicode_Check(object);
    return is_other ? PySequence_List(object) : Py_NewRef(object);
}

/* The items as a tuple of their own, which no callback can change. A dict's come by `keys`. */
static PyObject *items_of(PyObject *nest, PyObject *keys)
{
    if (!keys)
        return PySequence_Tuple(nest);
    PyObject *items = PyTuple_New(PyList_GET_SIZE(keys));
    for (Py_ssize_t i = 0; items && i < PyList_GET_SIZE(keys); i++) {
        PyObject *item = PyObject_GetItem(nest, PyList_GET_ITEM(keys, i));
        if (item)
            PyTuple_SET_ITEM(items, i, item);
        else
            Py_CLEAR(items);
    }
    return items;
}

/* Sets *keys, for a dict, even if it then fails. */
static PyObject *open_nest(PyObject *nest, PyObject **keys)
{
    *keys = PyDict_Check(nest) ? PySequence_List(nest) : NULL;
    return *keys || !PyDict_Check(nest) ? items_of(nest, *keys) : NULL;
}

static PyObject *matching_items(PyObject *matches, PyObject *keys, Py_ssize_t count,
                                const char *what)
{
    bool same_kind = keys ? PyDict_Check(matches) : is_sequence(matches);
    PyObject *items = same_kind && PyObject_Size(matches) == count ? items_of(matches, keys) : NULL;
    if (items && PyTuple_GET_SIZE(items) == count)
        return items;
    Py_XDECREF(items);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_KeyError))
        return NULL;
    PyErr_Clear();
    if (keys)
        return PyErr_Format(PyExc_ValueError, "%s must have a dict with the keys %R", what, keys);
    return PyErr_Format(PyExc_ValueError, "%s must have a list or tuple of %zd", what, count);
}

int nest_visit(PyObject *nest, PyObject *matches, const char *what, nest_visit_fn *visit,
               void *state)
{
    if (is_leaf(nest))
        return visit(nest, matches, state);
    if (Py_EnterRecursiveCall(" in nested tensors"))
        return -1;
    PyObject *keys, *others = NULL;
    PyObject *items = open_nest(nest, &keys);
    if (items && matches != Py_None)
        others = matching_items(matches, keys, PyTuple_GET_SIZE(items), what);
    int result = items && (others || matches == Py_None) ? 0 : -1;
    for (Py_ssize_t i = 0; result == 0 && i < PyTuple_GET_SIZE(items); i++)
        result = nest_visit(PyTuple_GET_ITEM(items, i),
                            others ? PyTuple_GET_ITEM(others, i) : Py_None, what, visit, state);
    Py_XDECREF(others);
    Py_XDECREF(items);
    Py_XDECREF(keys);
    Py_LeaveRecursiveCall();
    return result;
}

/* A container of the nest's kind, with the items of a list. */
static PyObject *close_nest(PyObject *nest, PyObject *keys, PyObject *items)
{
    if (PyList_Check(nest))
        return Py_NewRef(items);
    if (!keys) {
        bool is_named = !PyTuple_CheckExact(nest) && PyObject_HasAttrString(nest, "_make");
        return is_named ? PyObject_CallMethod(nest, "_make", "O", items) : PyList_AsTuple(items);
    }
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i < PyList_GET_SIZE(keys); i++)
        if (PyDict_SetItem(dict, PyList_GET_ITEM(keys, i), PyList_GET_ITEM(items, i)) < 0)
            Py_CLEAR(dict);
    return dict;
}

PyObject *nest_map(PyObject *nest, nest_map_fn *map, void *state)
{
    if (is_leaf(nest))
        return map(nest, state);
    if (Py_EnterRecursiveCall(" in nested tensors"))
        return NULL;
    PyObject *keys;
    PyObject *items = open_nest(nest, &keys);
    PyObject *mapped = items ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; mapped && i < PyTuple_GET_SIZE(items); i++) {
        PyObject *item = nest_map(PyTuple_GET_ITEM(items, i), map, state);
        if (!item || PyList_Append(mapped, item) < 0)
            Py_CLEAR(mapped);
        Py_XDECREF(item);
    }
    if (mapped)
        Py_SETREF(mapped, close_nest(nest, keys, mapped));
    Py_XDECREF(items);
    Py_XDECREF(keys);
    Py_LeaveRecursiveCall();
    return mapped;
}
