/* accel.Server and accel.Client, and what they have in common. */
#ifndef ACCEL_PYTHON_SERVICE_H
#define ACCEL_PYTHON_SERVICE_H

#include <accel/call.h>

#include "python/src/resource.h"

typedef struct {
    Resource resource;
    PyObject *name;
    bool is_awaited; /* an event loop may be watching its descriptors */
    accel_service_options options;
} ServiceObject;

/* Context.server() and Context.client(). */
PyObject *server_open(PyObject *context, PyObject *const *args, Py_ssize_t nargs,
                      PyObject *kwnames);
PyObject *client_open(PyObject *context, PyObject *const *args, Py_ssize_t nargs,
                      PyObject *kwnames);

int server_add_to_module(PyObject *module);
int client_add_to_module(PyObject *module);

struct service_kind {
    PyTypeObject *type;
    struct resource_kind resource;
    void *(*open)(accel_context *context, const char *name, const accel_service_options *options);
};

/* `keeper` is an open resource of that Context, which may itself be closed. */
PyObject *service_open(const struct service_kind *kind, PyObject *keeper, PyObject *context,
                       PyObject *name, const accel_service_options *options);

/* `values` are the name, the capacity and the spin, as they were given. */
PyObject *service_new(const struct service_kind *kind, PyObject *context, PyObject *const *values,
                      uint64_t flags);

/* The slots and methods that both types have. */
void service_dealloc(PyObject *self);
PyObject *service_repr(PyObject *object);
PyObject *service_close(PyObject *self, PyObject *unused);
PyObject *service_reduce(PyObject *object, PyObject *unused);
extern PyGetSetDef service_properties[];

/* As value_unpack(), but no tensor at all is None. */
PyObject *service_unpack(accel_tensor *handle);

/* Defines a method that is the function of that name in accel._calls. */
#define FORWARDED_METHOD(name)                                                                     \
    static PyObject *forward_##name(PyObject *self, PyObject *args, PyObject *kwargs)              \
    {                                                                                              \
        return call_as_method("accel._calls", #name, self, args, kwargs);                          \
    }

#endif
