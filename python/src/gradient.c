#include "python/src/gradient.h"

#include <accel/variant.h>

#include "python/src/errors.h"
#include "python/src/nest.h"
#include "python/src/operands.h"
#include "python/src/tags.h"
#include "python/src/values.h"
#include "python/src/variable.h"
#include "python/src/work.h"

/* Whether the variant only wraps one item, to give it a type of Python's. */
static bool is_tagged(const accel_tensor *variant)
{
    return accel_variant_is_dict(variant) && accel_variant_count(variant) == 1 &&
           strncmp(accel_variant_key(variant, 0), TAG_PREFIX, strlen(TAG_PREFIX)) == 0;
}

static bool has_tag(const accel_tensor *variant, const char *tag)
{
    return is_tagged(variant) && strcmp(accel_variant_key(variant, 0), tag) == 0;
}

/* The keys of a value with TAG_DICT, as a list. */
static PyObject *keys_of(accel_tensor *value)
{
    PyObject *keys = value_unpack(accel_tensor_share(value));
    if (keys)
        Py_SETREF(keys, PySequence_List(keys));
    return keys;
}

static PyObject *unpack(accel_tensor *value, accel_tensor *gradient);

static PyObject *unpack_item(accel_tensor *value, accel_tensor *gradient, size_t index)
{
    bool has_items = gradient && accel_variant_count(gradient) > 0;
    accel_tensor *item = accel_variant_at(value, index);
    accel_tensor *own = item && has_items ? accel_variant_at(gradient, index) : NULL;
    PyObject *result = item && (own || !has_items) ? unpack(item, own) : raise_last_error();
    accel_tensor_release(item);
    return result;
}

static PyObject *unpack_items(accel_tensor *value, accel_tensor *gradient)
{
    bool is_dict = accel_variant_is_dict(value);
    PyObject *items = is_dict ? PyDict_New() : PyList_New(0);
    for (size_t i = 0; items && i < accel_variant_count(value); i++) {
        PyObject *item = unpack_item(value, gradient, i);
        if (!item || (is_dict ? PyDict_SetItemString(items, accel_variant_key(value, i), item)
                              : PyList_Append(items, item)) < 0)
            Py_CLEAR(items);
        Py_XDECREF(item);
    }
    return items;
}

static PyObject *dict_of_pairs(accel_tensor *value, PyObject *pairs)
{
    PyObject *keys = keys_of(value), *dict = keys ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; dict && i < PyList_GET_SIZE(keys); i++) {
        PyObject *item = PySequence_GetItem(pairs, 2 * i + 1);
        if (!item || PyDict_SetItem(dict, PyList_GET_ITEM(keys, i), item) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(item);
    }
    Py_XDECREF(keys);
    return dict;
}

/* Only these two tags can have tensors below them. */
static PyObject *unpack_tagged(accel_tensor *value, accel_tensor *gradient)
{
    bool is_tuple = has_tag(value, TAG_TUPLE);
    if (!is_tuple && !has_tag(value, TAG_DICT))
        Py_RETURN_NONE;
    PyObject *items = unpack_item(value, gradient, 0);
    if (items)
        Py_SETREF(items, is_tuple ? PySequence_Tuple(items) : dict_of_pairs(value, items));
    return items;
}

/* Takes over the gradient, which is NULL or an empty list where there is none. */
static PyObject *unpack(accel_tensor *value, accel_tensor *gradient)
{
    if (!is_variant(value) && gradient && !is_variant(gradient))
        return tensor_wrap(gradient);
    PyObject *result;
    if (!is_variant(value))
        result = Py_NewRef(Py_None);
    else
        result = is_tagged(value) ? unpack_tagged(value, gradient) : unpack_items(value, gradient);
    accel_tensor_release(gradient);
    return result;
}

static void refuse_structure(void)
{
    PyErr_SetString(PyExc_ValueError, "a gradient lacks the structure of its variable's value");
}

/* A key has no gradient. */
static PyObject *pairs_of_dict(accel_tensor *value, PyObject *dict)
{
    PyObject *keys = keys_of(value), *pairs = keys ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; pairs && i < PyList_GET_SIZE(keys); i++) {
        PyObject *item = PyObject_GetItem(dict, PyList_GET_ITEM(keys, i));
        if (!item || PyList_Append(pairs, Py_None) < 0 || PyList_Append(pairs, item) < 0)
            Py_CLEAR(pairs);
        Py_XDECREF(item);
    }
    Py_XDECREF(keys);
    return pairs;
}

static accel_tensor *pack_item(accel_tensor *value, PyObject *gradient, size_t index)
{
    PyObject *own;
    if (is_tagged(value))
        own = has_tag(value, TAG_DICT) ? pairs_of_dict(value, gradient) : Py_NewRef(gradient);
    else if (accel_variant_is_dict(value))
        own = PyMapping_GetItemString(gradient, accel_variant_key(value, index));
    else
        own = PySequence_GetItem(gradient, (Py_ssize_t)index);
    if (!own && PyErr_ExceptionMatches(PyExc_KeyError))
        refuse_structure();
    accel_tensor *item = own ? accel_variant_at(value, index) : NULL;
    accel_tensor *packed = item ? gradient_pack(item, own) : NULL;
    if (!packed)
        raise_last_error();
    accel_tensor_release(item);
    Py_XDECREF(own);
    return packed;
}

static accel_tensor *pack_items(accel_context *context, accel_tensor *value, PyObject *gradient)
{
    size_t count = accel_variant_count(value), done = 0;
    bool is_dict = accel_variant_is_dict(value);
    accel_tensor **items = PyMem_New(accel_tensor *, count), *packed = NULL;
    const char **keys = PyMem_New(const char *, count);
    if (!items || !keys)
        PyErr_NoMemory();
    for (; items && keys && done < count; done++) {
        keys[done] = is_dict ? accel_variant_key(value, done) : NULL;
        items[done] = pack_item(value, gradient, done);
        if (!items[done])
            break;
    }
    if (!PyErr_Occurred())
        packed = is_dict ? accel_variant_dict(context, count, keys, items)
                         : accel_variant_list(context, count, items);
    if (!packed)
        raise_last_error();
    while (done > 0)
        accel_tensor_release(items[--done]);
    PyMem_Free(items);
    PyMem_Free(keys);
    return packed;
}

static bool has_outline_of(const accel_tensor *variant, PyObject *gradient)
{
    bool same_kind = accel_variant_is_dict(variant)
                         ? PyDict_Check(gradient)
                         : PyList_Check(gradient) || PyTuple_Check(gradient);
    return same_kind && (size_t)PyObject_Size(gradient) == accel_variant_count(variant);
}

accel_tensor *gradient_pack(accel_tensor *value, PyObject *gradient)
{
    const accel_device *device = accel_tensor_device(value);
    accel_tensor *packed = NULL;
    if (gradient == Py_None) {
        packed = accel_variant_list(accel_device_context(device), 0, NULL);
    } else if (!is_variant(value)) {
        PyObject *tensor = operand_convert(gradient, device, accel_tensor_dtype(value));
        accel_tensor *handle = tensor ? tensor_unwrap(tensor) : NULL;
        packed = handle ? accel_tensor_share(handle) : NULL;
        Py_XDECREF(tensor);
    } else if (is_tagged(value) || has_outline_of(value, gradient)) {
        packed = pack_items(accel_device_context(device), value, gradient);
    } else {
        refuse_structure();
    }
    if (!packed)
        raise_last_error();
    return packed;
}

struct pass {
    struct operands targets, seeds, sources;
    accel_tensor **gradients; /* each NULL once it is handed out */
    size_t handed_out;
};

/* A Variable against itself gives ones, as a Tensor does. */
static int add_leaf(struct operands *operands, PyObject *leaf)
{
    if (!is_variable(leaf))
        return operands_add(operands, leaf);
    /* A variant is no value for a Tensor that Python sees, but this one is only ever pinned. */
    return operands_adopt(operands, tensor_wrap(variable_source(leaf)));
}

static int add_target(PyObject *target, PyObject *seed, void *state)
{
    struct pass *pass = state;
    if (add_leaf(&pass->targets, target) < 0)
        return -1;
    if (seed == Py_None)
        return operands_add(&pass->seeds, NULL);
    const accel_tensor *handle = pass->targets.handles[pass->targets.count - 1];
    return operands_adopt(&pass->seeds, operand_convert(seed, accel_tensor_device(handle),
                                                        accel_tensor_dtype(handle)));
}

static int add_source(PyObject *source, PyObject *unused, void *state)
{
    return add_leaf(&((struct pass *)state)->sources, source);
}

static PyObject *next_gradient(PyObject *source, void *state)
{
    struct pass *pass = state;
    if (pass->handed_out == pass->sources.count)
        return PyErr_Format(PyExc_RuntimeError, "the sources changed during the backward pass");
    size_t at = pass->handed_out++;
    accel_tensor *gradient = pass->gradients[at];
    return gradient ? unpack(pass->sources.handles[at], gradient) : Py_NewRef(Py_None);
}

static PyObject *run(accel_tape *tape, const struct question *question, struct pass *pass)
{
    PyThreadState *released = release_gil_if(question->work >= LARGE_WORK);
    accel_status status = accel_tape_gradients(
        tape, pass->targets.count, pass->targets.handles, pass->seeds.handles, pass->sources.count,
        pass->sources.handles, question->unconnected, pass->gradients);
    restore_gil(released);
    if (status != ACCEL_OK)
        return raise_last_error();
    PyObject *result = nest_map(question->sources, next_gradient, pass);
    while (pass->handed_out < pass->sources.count)
        accel_tensor_release(pass->gradients[pass->handed_out++]);
    return result;
}

PyObject *gradient_answer(accel_tape *tape, const struct question *question)
{
    struct pass pass;
    pass.handed_out = 0;
    operands_init(&pass.targets);
    operands_init(&pass.seeds);
    operands_init(&pass.sources);
    PyObject *result = NULL;
    if (nest_visit(question->targets, question->seeds, "seeds", add_target, &pass) == 0 &&
        nest_visit(question->sources, Py_None, "", add_source, &pass) == 0) {
        pass.gradients = PyMem_New(accel_tensor *, pass.sources.count);
        result = pass.gradients ? run(tape, question, &pass) : PyErr_NoMemory();
        PyMem_Free(pass.gradients);
    }
    operands_clear(&pass.sources);
    operands_clear(&pass.seeds);
    operands_clear(&pass.targets);
    return result;
}
