/* accel.load(), save() and load_metadata(). None holds the GIL while it reads or writes. */
#include "python/src/files.h"

#include <accel/file.h>
#include <accel/variant.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/operands.h"

static bool is_npy(PyObject *path)
{
    const char *suffix = strrchr(PyBytes_AS_STRING(path), '.');
    return suffix && strcmp(suffix, ".npy") == 0;
}

PyObject *raise_file_error(bool saving)
{
    accel_status status = accel_last_status();
    if (status == ACCEL_NOT_FOUND)
        return raise_last_error_as(PyExc_FileNotFoundError);
    if (status == ACCEL_UNAVAILABLE || (status == ACCEL_RESOURCE_EXHAUSTED && saving))
        return raise_last_error_as(PyExc_OSError);
    return raise_last_error();
}

/* The library reads with this process's own driver, so another task's GPU is reached by the host.
 */
static const accel_device *device_to_read_on(const accel_device *device)
{
    return waits_for_task(device) ? host_for(device) : device;
}

static PyObject *wrap_loaded(accel_tensor *tensor, const accel_device *device)
{
    return tensor_wrap(waits_for_task(device) ? move_to_device(tensor, device) : tensor);
}

/* Unlike value_unpack(), it gives no name a special meaning. */
static PyObject *dict_of_tensors(accel_tensor *variant, const accel_device *device)
{
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < accel_variant_count(variant); i++) {
        PyObject *item = wrap_loaded(accel_variant_at(variant, i), device);
        if (!item || PyDict_SetItemString(dict, accel_variant_key(variant, i), item) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(item);
    }
    accel_tensor_release(variant);
    return dict;
}

static PyObject *load_on(const accel_device *device, PyObject *path)
{
    accel_tensor *(*read)(const accel_device *, const char *) =
        is_npy(path) ? accel_npy_load : accel_safetensors_load;
    const accel_device *first = device_to_read_on(device);
    PyThreadState *thread = PyEval_SaveThread();
    accel_tensor *loaded = read(first, PyBytes_AS_STRING(path));
    PyEval_RestoreThread(thread);
    if (!loaded)
        return raise_file_error(false);
    return is_npy(path) ? wrap_loaded(loaded, device) : dict_of_tensors(loaded, device);
}

static PyObject *load(PyObject *module, PyObject *args, PyObject *keywords)
{
    static const char *const names[] = {"ctx", "path", "device", NULL};
    PyObject *owner, *path, *place = NULL, *result = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!O&|O:load", (char **)names, &ContextType,
                                     &owner, PyUnicode_FSConverter, &path, &place))
        return NULL;
    accel_context *context = resource_enter(owner);
    if (context) {
        const accel_device *device = parse_device(context, place);
        result = device ? load_on(device, path) : NULL;
        resource_leave(owner);
    }
    Py_DECREF(path);
    return result;
}

static PyObject *load_metadata(PyObject *module, PyObject *argument)
{
    PyObject *path;
    if (!PyUnicode_FSConverter(argument, &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char **found = accel_safetensors_metadata(PyBytes_AS_STRING(path));
    PyEval_RestoreThread(thread);
    PyObject *texts = found ? list_of_texts(found) : raise_file_error(false);
    PyObject *metadata = texts ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; metadata && i + 1 < PyList_GET_SIZE(texts); i += 2)
        if (PyDict_SetItem(metadata, PyList_GET_ITEM(texts, i), PyList_GET_ITEM(texts, i + 1)) < 0)
            Py_CLEAR(metadata);
    Py_XDECREF(texts);
    Py_DECREF(path);
    return metadata;
}

/* The texts of a tuple, which owns them, and then NULL. The caller frees the array. */
static const char **texts_of(PyObject *tuple, const char *what)
{
    const char **texts = PyMem_Calloc((size_t)PyTuple_GET_SIZE(tuple) + 1, sizeof *texts);
    if (!texts)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; texts && i < PyTuple_GET_SIZE(tuple); i++) {
        texts[i] = parse_text(PyTuple_GET_ITEM(tuple, i), what);
        if (!texts[i]) {
            PyMem_Free(texts);
            return NULL;
        }
    }
    return texts;
}

/* Without metadata, not even an empty list, as .npy. */
static PyObject *write_file(PyObject *path, accel_tensor *value, const char *const *metadata)
{
    const accel_safetensors_save_options options = {.size = sizeof options, .metadata = metadata};
    const char *name = PyBytes_AS_STRING(path);
    PyThreadState *thread = PyEval_SaveThread();
    accel_status status =
        metadata ? accel_safetensors_save(name, value, &options) : accel_npy_save(name, value);
    PyEval_RestoreThread(thread);
    return status == ACCEL_OK ? Py_NewRef(Py_None) : raise_file_error(true);
}

static PyObject *save_dict(PyObject *path, const struct operands *tensors, PyObject *keys,
                           PyObject *metadata)
{
    accel_context *context = accel_device_context(accel_tensor_device(tensors->handles[0]));
    const char **names = texts_of(keys, "a tensor's name");
    const char **texts = names ? texts_of(metadata, "each key and value of the metadata") : NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(keys);
    accel_tensor *dict = texts ? accel_variant_dict(context, count, names, tensors->handles) : NULL;
    PyObject *result = dict ? write_file(path, dict, texts) : raise_last_error();
    accel_tensor_release(dict);
    PyMem_Free(texts);
    PyMem_Free(names);
    return result;
}

static PyObject *save(PyObject *module, PyObject *args)
{
    PyObject *path, *values, *keys, *metadata, *result = NULL;
    if (!PyArg_ParseTuple(args, "O&O!O!O!", PyUnicode_FSConverter, &path, &PyTuple_Type, &values,
                          &PyTuple_Type, &keys, &PyTuple_Type, &metadata))
        return NULL;
    struct operands tensors;
    operands_init(&tensors);
    if (PyTuple_GET_SIZE(values) < Py_MAX(PyTuple_GET_SIZE(keys), 1))
        PyErr_SetString(PyExc_ValueError, "there are too few tensors");
    else if (operands_add_tuple(&tensors, values) == 0)
        result = is_npy(path) ? write_file(path, tensors.handles[0], NULL)
                              : save_dict(path, &tensors, keys, metadata);
    operands_clear(&tensors);
    Py_DECREF(path);
    return result;
}

static PyMethodDef functions[] = {
    {"load", AS_METHOD(load), METH_VARARGS | METH_KEYWORDS,
     "load(ctx, path, device=None)\n--\n\n"
     "Read a safetensors file into the domain, as a dict of Tensors, or a .npy file as one.\n\n"
     "The path may also be a sharded model's index.json, or its folder. DataLossError names what "
     "is wrong with a damaged file."},
    {"load_metadata", load_metadata, METH_O,
     "load_metadata(path, /)\n--\n\nThe free-form text in a safetensors file's header."},
    {"_save", save, METH_VARARGS,
     "_save(path, tensors, names, metadata, /)\n--\n\n"
     "Save the Tensors that have names, in the first one's context, or to .npy the first alone."},
    {0},
};

int files_add_to_module(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
