#include "python/src/resource.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "python/src/arguments.h"
#include "python/src/errors.h"

/* Python's signal handlers only set a flag, so a wait comes back this often to look at it. */
#define SLICE_NS INT64_C(50000000)
#define EXIT_PATIENCE_NS INT64_C(5000000000)

/* The head of a circular list, newest first. */
static Resource with_handles = {.previous = &with_handles, .next = &with_handles};

static unsigned forks;

/* Handles that threads are closing without the GIL. The decrement pairs with await_closes(). */
static atomic_uint closing;

static void count_fork(void)
{
    forks++;
    atomic_store(&closing, 0);
}

/* The threads that were using a resource do not come along into a fork's child. */
static unsigned *users_of(Resource *self)
{
    if (self->forks != forks) {
        self->forks = forks;
        self->users = 0;
    }
    return &self->users;
}

PyObject *resource_new(PyTypeObject *type, const struct resource_kind *kind, void *handle,
                       PyObject *owner)
{
    if (!handle)
        return raise_last_error();
    Resource *self = (Resource *)type->tp_alloc(type, 0);
    if (!self) {
        kind->close(handle);
        return NULL;
    }
    self->kind = kind;
    self->handle = handle;
    self->context = owner ? ((Resource *)owner)->context : handle;
    self->owner = Py_XNewRef(owner);
    self->previous = &with_handles;
    self->next = with_handles.next;
    with_handles.next->previous = self;
    with_handles.next = self;
    return (PyObject *)self;
}

void *resource_refuse(const Resource *self)
{
    PyErr_Format(PyExc_ValueError, "the %s is closed", self->kind->noun);
    return NULL;
}

static void *take_handle(Resource *self)
{
    void *handle = self->handle;
    self->handle = NULL;
    self->previous->next = self->next;
    self->next->previous = self->previous;
    return handle;
}

/* Closing can wait for the daemon, a GPU, other ranks or a running op. */
static void close_without_gil(const struct resource_kind *kind, void *handle)
{
    atomic_fetch_add(&closing, kind->closes_at_exit);
    PyThreadState *thread = PyEval_SaveThread();
    kind->close(handle);
    atomic_fetch_sub(&closing, kind->closes_at_exit);
    PyEval_RestoreThread(thread);
}

static void free_handle(Resource *self)
{
    if (self->handle)
        close_without_gil(self->kind, take_handle(self));
}

void *resource_enter(PyObject *object)
{
    void *handle = resource_handle(object);
    if (handle)
        ++*users_of((Resource *)object);
    return handle;
}

void resource_leave(PyObject *object)
{
    Resource *self = (Resource *)object;
    unsigned *users = users_of(self);
    if (*users > 0 && --*users == 0 && self->closed)
        free_handle(self);
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static accel_status attempt_slice(void *handle, attempt_fn *attempt, void *argument, int64_t left)
{
    PyThreadState *thread = PyEval_SaveThread();
    accel_status status = attempt(handle, argument, left < SLICE_NS ? left : SLICE_NS);
    PyEval_RestoreThread(thread);
    return status;
}

static int raise_timeout(const Resource *self, int64_t timeout_ns)
{
    char seconds[32];
    snprintf(seconds, sizeof seconds, "%g", (double)timeout_ns / 1e9);
    if (self)
        PyErr_Format(PyExc_TimeoutError, "timed out after %s s, waiting for %R", seconds, self);
    else
        PyErr_Format(PyExc_TimeoutError, "timed out after %s s, waiting for a GPU", seconds);
    return -1;
}

/* `self` is the handle's resource, or NULL. */
static int keep_attempting(Resource *self, void *handle, attempt_fn *attempt, void *argument,
                           int64_t timeout_ns)
{
    int64_t start = timeout_ns > 0 ? now_ns() : 0;
    int64_t left = timeout_ns == ACCEL_FOREVER ? INT64_MAX : timeout_ns;
    for (;;) {
        accel_status status = left == 0 ? attempt(handle, argument, 0)
                                        : attempt_slice(handle, attempt, argument, left);
        if (status == ACCEL_OK)
            return 0;
        if (status != ACCEL_TIMED_OUT && status != ACCEL_INTERRUPTED) {
            raise_last_error();
            return -1;
        }
        if (PyErr_CheckSignals() < 0 || (self && !resource_handle((PyObject *)self)))
            return -1;
        if (timeout_ns > 0)
            left = timeout_ns - (now_ns() - start);
        if (left <= 0)
            return raise_timeout(self, timeout_ns);
    }
}

int resource_wait(PyObject *object, attempt_fn *attempt, void *argument, int64_t timeout_ns)
{
    void *handle = resource_enter(object);
    if (!handle)
        return -1;
    int result = keep_attempting((Resource *)object, handle, attempt, argument, timeout_ns);
    resource_leave(object);
    return result;
}

int wait_for_gpu(attempt_fn *attempt, void *handle, int64_t timeout_ns)
{
    return keep_attempting(NULL, handle, attempt, NULL, timeout_ns);
}

PyObject *resource_descriptor(PyObject *object, int (*get)(void *handle, unsigned role),
                              unsigned role)
{
    void *handle = resource_enter(object);
    if (!handle)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int fd = get(handle, role);
    PyEval_RestoreThread(thread);
    resource_leave(object);
    if (!resource_handle(object)) /* a close meanwhile takes the descriptor with it */
        return NULL;
    return fd < 0 ? raise_last_error() : PyLong_FromLong(fd);
}

PyObject *resource_close(PyObject *object, PyObject *unused)
{
    Resource *self = (Resource *)object;
    self->closed = true;
    if (*users_of(self) == 0)
        free_handle(self);
    else if (self->kind->interrupt)
        self->kind->interrupt(self->handle);
    Py_RETURN_NONE;
}

static void resource_dealloc(PyObject *object)
{
    Resource *self = (Resource *)object;
    free_handle(self); /* first, since the callbacks below must not find the object */
    if (self->weak_references)
        PyObject_ClearWeakRefs(object);
    Py_XDECREF(self->owner);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *enter_block(PyObject *self, PyObject *unused)
{
    return resource_handle(self) ? Py_NewRef(self) : NULL;
}

static PyObject *exit_block(PyObject *self, PyObject *unused)
{
    return PyObject_CallMethod(self, "close", NULL);
}

static PyObject *describe(PyObject *self)
{
    return PyUnicode_FromFormat("<%s%s>", Py_TYPE(self)->tp_name,
                                ((Resource *)self)->closed ? ", closed" : "");
}

static PyObject *get_closed(PyObject *self, void *unused)
{
    return PyBool_FromLong(((Resource *)self)->closed);
}

static PyObject *get_context(PyObject *object, void *unused)
{
    Resource *self = (Resource *)object;
    return Py_NewRef(self->owner ? self->owner : object);
}

static PyMethodDef methods[] = {
    {"close", resource_close, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Close it. Waits in other threads end with ValueError. Tensors stay valid."},
    {"__enter__", enter_block, METH_NOARGS, NULL},
    {"__exit__", exit_block, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"closed", get_closed, NULL, "Whether close() was called.", NULL},
    {"context", get_context, NULL, "The context that this belongs to.", NULL},
    {0},
};

PyTypeObject ResourceType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel._core._Resource",
    .tp_doc = "What all that can be closed have in common.",
    .tp_basicsize = sizeof(Resource),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = resource_dealloc,
    .tp_repr = describe,
    .tp_weaklistoffset = offsetof(Resource, weak_references),
    .tp_methods = methods,
    .tp_getset = properties,
};

static PyObject *open_resources(PyObject *module, PyObject *unused)
{
    PyObject *list = PyList_New(0);
    for (Resource *each = with_handles.next; list && each != &with_handles; each = each->next)
        if (!each->closed && PyList_Append(list, (PyObject *)each) < 0)
            Py_CLEAR(list);
    return list;
}

/* An exit must not cut a daemon thread's close short. The wait is limited, since Python ends such
 * a thread if a deleter asks for the GIL too late. */
static void await_closes(void)
{
    const int64_t deadline = now_ns() + EXIT_PATIENCE_NS;
    while (atomic_load(&closing) > 0 && now_ns() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

static PyObject *finish_closing(PyObject *module, PyObject *unused)
{
    PyThreadState *thread = PyEval_SaveThread();
    await_closes();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

/* Python does not promise to free every object at exit, and a channel left open would look to its
 * peers like a death. No Python code runs any more, but a daemon thread may still be waiting. */
static void close_channels_at_exit(void)
{
    for (Resource *each = with_handles.next, *next; each != &with_handles; each = next) {
        next = each->next;
        if (each->kind->closes_at_exit && *users_of(each) == 0)
            each->kind->close(take_handle(each));
    }
    await_closes();
}

static PyMethodDef functions[] = {
    {"_open_resources", open_resources, METH_NOARGS,
     "_open_resources()\n--\n\nThis process's open contexts, channels and variables."},
    {"_finish_closing", finish_closing, METH_NOARGS,
     "_finish_closing()\n--\n\nWait for other threads' closes, before an exit."},
    {0},
};

int resource_add_to_module(PyObject *module)
{
    Py_AtExit(close_channels_at_exit);
    if (pthread_atfork(NULL, NULL, count_fork) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    return PyModule_AddType(module, &ResourceType) < 0 ? -1
                                                       : PyModule_AddFunctions(module, functions);
}
