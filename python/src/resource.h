/* What contexts, channels and variables have in common: a handle that one thread may close while
 * others use it without the GIL. The last of those then frees it. */
#ifndef ACCEL_PYTHON_RESOURCE_H
#define ACCEL_PYTHON_RESOURCE_H

#include <Python.h>
#include <accel/context.h>

struct resource_kind {
    const char *noun;
    void (*close)(void *handle);
    void (*interrupt)(void *handle); /* may be NULL */
    bool closes_at_exit;
};

typedef struct Resource {
    PyObject ob_base;
    const struct resource_kind *kind;
    void *handle;
    accel_context *context; /* valid as long as the handle, even if its Context is closed */
    PyObject *owner;        /* the Context; NULL in a Context itself */
    PyObject *weak_references;
    struct Resource *previous, *next; /* in the list of all that have a handle */
    unsigned users;
    unsigned forks; /* how many this process had been through when `users` was counted */
    bool closed;
} Resource;

/* The base type, with close(), closed, context, `with`, weak references and deallocation. */
extern PyTypeObject ResourceType;

/* A zeroed object of a subtype, which takes over the handle and closes it on failure. `owner` is
 * an open Context, or NULL for a context's own handle. For a NULL handle it calls
 * raise_last_error(). */
PyObject *resource_new(PyTypeObject *type, const struct resource_kind *kind, void *handle,
                       PyObject *owner);

__attribute__((cold)) void *resource_refuse(const Resource *self);

/* The handle, borrowed until Python code runs or the GIL is released. NULL with ValueError set if
 * it is closed. */
static inline void *resource_handle(PyObject *object)
{
    Resource *self = (Resource *)object;
    return self->closed ? resource_refuse(self) : self->handle;
}

/* The same, but the handle and its context last until resource_leave(). Both need the GIL. */
void *resource_enter(PyObject *object);
void resource_leave(PyObject *object);

/* One try at something that may wait. It runs without the GIL. */
typedef accel_status attempt_fn(void *handle, void *argument, int64_t timeout_ns);

/* Repeats the attempt until it ends in anything but a timeout, the time is up, a signal handler
 * raises, or the resource is closed. Returns 0, or -1 with an exception set. */
int resource_wait(PyObject *object, attempt_fn *attempt, void *argument, int64_t timeout_ns);

/* The same for a GPU's work on a handle that is no resource's, and that the caller keeps alive. */
int wait_for_gpu(attempt_fn *attempt, void *handle, int64_t timeout_ns);

/* The descriptor that `get` gives for polling, as an int. Its first call asks the daemon, so it
 * runs without the GIL. */
PyObject *resource_descriptor(PyObject *object, int (*get)(void *handle, unsigned role),
                              unsigned role);

PyObject *resource_close(PyObject *object, PyObject *unused);

int resource_add_to_module(PyObject *module);

/* The clock that waits go by. */
int64_t now_ns(void);

#endif
