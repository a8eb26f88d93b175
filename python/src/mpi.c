/* What accel.mpi needs of libaccel-mpi. That is loaded on demand, so the extension builds and runs
 * without MPI, and names none of its types. */
#include "python/src/group.h"

#include <dlfcn.h>

#include "python/src/arguments.h"
#include "python/src/context.h"
#include "python/src/errors.h"

/* As in <accel/mpi.h>. */
static struct {
    accel_status (*initialize)(void);
    void (*finalize)(void);
    accel_group *(*group_open_fortran)(accel_context *context, const int *handle);
    void *(*mirror_open_fortran)(accel_context *context, const int *handle, const char *name,
                                 int root);
    accel_status (*mirror_update)(void *mirror, uint64_t *version, int64_t timeout_ns);
    void (*mirror_close)(void *mirror);
} library;

static bool is_loaded;

static PyTypeObject MirrorType;

#define FIND(file, name) (*(void **)&library.name = dlsym(file, "accel_mpi_" #name))

static PyObject *load(PyObject *module, PyObject *path_object)
{
    PyObject *path;
    if (!PyUnicode_FSConverter(path_object, &path))
        return NULL;
    void *file = dlopen(PyBytes_AS_STRING(path), RTLD_NOW);
    Py_DECREF(path);
    is_loaded = file && FIND(file, initialize) && FIND(file, finalize) &&
                FIND(file, group_open_fortran) && FIND(file, mirror_open_fortran) &&
                FIND(file, mirror_update) && FIND(file, mirror_close);
    return is_loaded ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ImportError, "%s", dlerror());
}

static PyObject *finalize(PyObject *module, PyObject *unused)
{
    if (is_loaded) {
        PyThreadState *thread = PyEval_SaveThread();
        library.finalize();
        PyEval_RestoreThread(thread);
    }
    Py_RETURN_NONE;
}

struct opening {
    PyObject *context;
    PyObject *communicator; /* its Fortran handle, or None */
    const char *name;       /* of the variable to mirror; NULL for a group */
    int root;
};

static void close_mirror(void *mirror)
{
    library.mirror_close(mirror);
}

static void *open_handle(const struct opening *opening, accel_context *context, const int *handle)
{
    if (library.initialize() != ACCEL_OK)
        return NULL;
    if (opening->name)
        return library.mirror_open_fortran(context, handle, opening->name, opening->root);
    return library.group_open_fortran(context, handle);
}

static PyObject *open_resource(PyObject *module, PyObject *args)
{
    static const struct resource_kind mirror_kind = {.noun = "mirror", .close = close_mirror};
    struct opening opening = {0};
    int handle = 0;
    if (!PyArg_ParseTuple(args, "O!O|si", &ContextType, &opening.context, &opening.communicator,
                          &opening.name, &opening.root) ||
        (is_given(opening.communicator) && !PyArg_Parse(opening.communicator, "i", &handle)))
        return NULL;
    if (!is_loaded)
        return PyErr_Format(PyExc_RuntimeError, "accel.mpi has not been imported");
    accel_context *context = resource_enter(opening.context);
    if (!context)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    void *opened = open_handle(&opening, context, is_given(opening.communicator) ? &handle : NULL);
    PyEval_RestoreThread(thread);
    PyObject *self = opening.name ? resource_new(&MirrorType, &mirror_kind, opened, opening.context)
                                  : group_wrap(opened, opening.context);
    resource_leave(opening.context);
    return self;
}

static accel_status attempt_update(void *mirror, void *version, int64_t timeout_ns)
{
    return library.mirror_update(mirror, version, timeout_ns);
}

static PyObject *mirror_update(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    static const struct signature signature = {"update", 0, 1, {"timeout"}};
    PyObject *timeout = NULL;
    int64_t timeout_ns = ACCEL_FOREVER;
    uint64_t version = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, &timeout) < 0 ||
        parse_timeout(timeout, &timeout_ns) < 0 ||
        resource_wait(self, attempt_update, &version, timeout_ns) < 0)
        return NULL;
    return PyLong_FromUnsignedLongLong(version);
}

static PyMethodDef mirror_methods[] = {
    {"update", AS_METHOD(mirror_update), METH_FAST,
     "update($self, timeout=None)\n--\n\n"
     "Wait until the root has a new version, copy it to the other hosts, and return its number.\n\n"
     "Every rank calls this. After a timeout, call it again to go on."},
    {0},
};

static PyTypeObject MirrorType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.mpi.Mirror",
    .tp_doc = "Copies a variable's versions to other hosts. See accel.mpi.mirror().",
    .tp_basicsize = sizeof(Resource),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_base = &ResourceType,
    .tp_methods = mirror_methods,
};

static PyMethodDef functions[] = {
    {"_mpi_load", load, METH_O, "_mpi_load(path, /)\n--\n\n"},
    {"_mpi_open", open_resource, METH_VARARGS,
     "_mpi_open(context, communicator, name='', root=0, /)\n--\n\n"},
    {"_mpi_finalize", finalize, METH_NOARGS, "_mpi_finalize()\n--\n\n"},
    {0},
};

int mpi_add_to_module(PyObject *module)
{
    if (PyType_Ready(&MirrorType) < 0 ||
        PyModule_AddObjectRef(module, "_Mirror", (PyObject *)&MirrorType) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
