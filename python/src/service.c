#include "python/src/service.h"

#include "python/src/arguments.h"
#include "python/src/awaited.h"
#include "python/src/values.h"

PyObject *service_open(const struct service_kind *kind, PyObject *keeper, PyObject *context,
                       PyObject *name, const accel_service_options *options)
{
    const char *text = parse_text(name, "name");
    if (!text || !resource_enter(keeper))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    void *handle = kind->open(((Resource *)keeper)->context, text, options);
    PyEval_RestoreThread(thread);
    ServiceObject *self =
        (ServiceObject *)resource_new(kind->type, &kind->resource, handle, context);
    resource_leave(keeper);
    if (self) {
        self->name = Py_NewRef(name);
        self->options = *options;
    }
    return (PyObject *)self;
}

PyObject *service_new(const struct service_kind *kind, PyObject *context, PyObject *const *values,
                      uint64_t flags)
{
    accel_service_options options = {.size = sizeof options, .flags = flags};
    uint64_t capacity = 0;
    if (parse_capacity(values[1], ACCEL_SERVICE_MAX_CAPACITY, &capacity) < 0 ||
        parse_timeout(values[2], &options.spin_ns) < 0)
        return NULL;
    options.capacity = (uint32_t)capacity;
    if (is_given(values[2]) && options.spin_ns == 0)
        options.flags |= ACCEL_SERVICE_NO_SPIN;
    return service_open(kind, context, context, values[0], &options);
}

void service_dealloc(PyObject *self)
{
    PyObject *name = ((ServiceObject *)self)->name;
    ResourceType.tp_dealloc(self);
    Py_DECREF(name);
}

PyObject *service_repr(PyObject *object)
{
    ServiceObject *self = (ServiceObject *)object;
    return PyUnicode_FromFormat("<%s %R%s>", Py_TYPE(object)->tp_name, self->name,
                                self->resource.closed ? ", closed" : "");
}

PyObject *service_close(PyObject *self, PyObject *unused)
{
    return close_awaited(self, ((ServiceObject *)self)->is_awaited, "accel._calls");
}

PyObject *service_reduce(PyObject *object, PyObject *unused)
{
    ServiceObject *self = (ServiceObject *)object;
    const accel_service_options *options = &self->options;
    if (!resource_handle(object))
        return NULL;
    return call_python("accel._calls", "reduce", "(OInnN)", object, options->capacity,
                       (Py_ssize_t)(options->flags & ACCEL_SERVICE_KEEP_OPEN),
                       (Py_ssize_t)(options->flags & ACCEL_SERVICE_MUST_EXIST),
                       spin_seconds(options->spin_ns, options->flags & ACCEL_SERVICE_NO_SPIN));
}

static PyObject *get_name(PyObject *self, void *unused)
{
    return Py_NewRef(((ServiceObject *)self)->name);
}

PyGetSetDef service_properties[] = {
    {"name", get_name, NULL, "The service's name.", NULL},
    {0},
};

PyObject *service_unpack(accel_tensor *handle)
{
    return handle ? value_unpack(handle) : Py_NewRef(Py_None);
}
