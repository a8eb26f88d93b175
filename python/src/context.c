#include "python/src/context.h"

#include <accel/ops.h>
#include <accel/private/binding.h>

#include "python/src/arguments.h"
#include "python/src/channel.h"
#include "python/src/convert.h"
#include "python/src/device_scope.h"
#include "python/src/errors.h"
#include "python/src/gpu.h"
#include "python/src/service.h"
#include "python/src/tensor.h"

typedef struct {
    Resource resource;
    accel_context_options options;
} ContextObject;

static const char *const placements[] = {"preferred", "strict", "interleaved", NULL};
static const char *const pinnings[] = {"try", "required", "off", NULL};

static void close_context(void *handle)
{
    accel_context_close(handle);
}

static const struct resource_kind context_kind = {.noun = "context", .close = close_context};

accel_context *context_unwrap(PyObject *object)
{
    if (Py_IS_TYPE(object, &ContextType))
        return resource_handle(object);
    PyErr_Format(PyExc_TypeError, "expected an accel.Context, not %s", Py_TYPE(object)->tp_name);
    return NULL;
}

/* Its children inherit the environment, and with it the rank that a launcher gave their parent. */
static int heed_multiprocessing(void)
{
    PyObject *is_child = call_python("accel._processes", "is_child", "()");
    if (is_child == Py_True)
        accel_leave_rank_to_parent();
    Py_XDECREF(is_child);
    return is_child ? 0 : -1;
}

static PyObject *open_context(PyObject *module, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames)
{
    static const struct signature signature = {
        "open", 0, 1, {"name", "placement", "pinning", "quota", "autostart", "address_space"}};
    PyObject *values[6] = {0};
    accel_context_options options = {.size = sizeof options};
    int placement = 0, pinning = 0;
    bool autostart = true;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_choice(values[1], "placement", placements, &placement) < 0 ||
        parse_choice(values[2], "pinning", pinnings, &pinning) < 0 ||
        parse_count(values[3], "quota", UINT64_MAX, &options.quota_bytes) < 0 ||
        parse_flag(values[4], &autostart) < 0)
        return NULL;
    const char *name = is_given(values[0]) ? parse_text(values[0], "name") : NULL;
    if (!PyErr_Occurred() && is_given(values[5]))
        options.address_space = parse_device_name(values[5], "address_space");
    if (PyErr_Occurred() || heed_multiprocessing() < 0)
        return NULL;
    options.placement = (accel_placement)placement;
    options.pinning = (accel_pinning)pinning;
    options.flags = autostart ? 0 : ACCEL_CONTEXT_NO_AUTOSTART;

    PyThreadState *thread = PyEval_SaveThread();
    accel_context *context = accel_context_open(name, &options);
    PyEval_RestoreThread(thread);
    PyObject *self = resource_new(&ContextType, &context_kind, context, NULL);
    options.address_space = NULL; /* a pickled context is opened by another member */
    if (self)
        ((ContextObject *)self)->options = options;
    return self;
}

typedef accel_tensor *allocate_fn(const accel_device *device, accel_dtype dtype, int ndim,
                                  const int64_t *shape);

/* From a new tensor's first element to its last, over any padding in between. */
static int64_t span_of(const accel_tensor *tensor)
{
    int64_t span = 1;
    for (int axis = 0; axis < accel_tensor_ndim(tensor); axis++)
        span += (accel_tensor_shape(tensor)[axis] - 1) * accel_tensor_strides(tensor)[axis];
    return accel_tensor_elements(tensor) > 0 ? span : 0;
}

static accel_status clear(accel_tensor *tensor)
{
    const int64_t span = span_of(tensor);
    if (!is_on_gpu(tensor)) {
        memset(accel_tensor_mutable_data(tensor), 0,
               (size_t)span * accel_dtype_size(accel_tensor_dtype(tensor)));
        return ACCEL_OK;
    }
    const accel_device *device = accel_tensor_device(tensor);
    accel_tensor *start = accel_tensor_zeros(host_for(device), ACCEL_INT64, 0, NULL);
    accel_tensor *zero =
        start ? accel_tensor_zeros(device, accel_tensor_dtype(tensor), 0, NULL) : NULL;
    accel_tensor *zeros = zero ? accel_broadcast(zero, 1, &span) : NULL;
    accel_status status =
        zeros ? accel_put(tensor, start, 0, &(int64_t){1}, zeros) : accel_last_status();
    accel_tensor_release(zeros);
    accel_tensor_release(zero);
    accel_tensor_release(start);
    return status;
}

static accel_tensor *new_aliased_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                                       const int64_t *shape)
{
    accel_tensor *tensor = accel_tensor_new_aliased(device, dtype, ndim, shape);
    if (!tensor || clear(tensor) == ACCEL_OK)
        return tensor;
    accel_tensor_release(tensor);
    return NULL;
}

static bool is_large(accel_dtype dtype, int ndim, const int64_t *shape)
{
    double bytes = (double)accel_dtype_size(dtype);
    for (int axis = 0; axis < ndim; axis++)
        bytes *= (double)shape[axis];
    return bytes >= LARGE_BYTES;
}

static PyObject *allocate(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                          PyObject *kwnames, bool zeroed)
{
    static const struct signature signatures[] = {
        {"empty", 1, 3, {"shape", "dtype", "device", "aliased"}},
        {"zeros", 1, 3, {"shape", "dtype", "device", "aliased"}}};
    static allocate_fn *const allocators[2][2] = {{accel_tensor_new, accel_tensor_new_aliased},
                                                  {accel_tensor_zeros, new_aliased_zeros}};
    PyObject *values[4] = {0};
    int ndim;
    int64_t shape[ACCEL_MAX_RANK];
    accel_dtype dtype = ACCEL_FLOAT32;
    bool aliased = false;
    if (parse_arguments(&signatures[zeroed], args, nargs, kwnames, values) < 0 ||
        parse_shape(values[0], &ndim, shape) < 0 || parse_dtype(values[1], &dtype) < 0 ||
        parse_flag(values[3], &aliased) < 0)
        return NULL;
    accel_context *context = resource_enter(self);
    if (!context)
        return NULL;
    const accel_device *device = parse_device(context, values[2]);
    PyThreadState *thread = release_gil_if(is_large(dtype, ndim, shape) || scope_names_task());
    accel_tensor *tensor = device ? allocators[zeroed][aliased](device, dtype, ndim, shape) : NULL;
    restore_gil(thread);
    resource_leave(self);
    return tensor_wrap(tensor);
}

static PyObject *context_empty(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    return allocate(self, args, nargs, kwnames, false);
}

static PyObject *context_zeros(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    return allocate(self, args, nargs, kwnames, true);
}

static PyObject *context_tensor(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                PyObject *kwnames)
{
    static const struct signature signature = {"tensor", 1, 3, {"data", "dtype", "device"}};
    PyObject *values[3] = {0};
    accel_dtype dtype = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_dtype(values[1], &dtype) < 0)
        return NULL;
    accel_context *context = resource_enter(self);
    if (!context)
        return NULL;
    bool is_placed = is_given(values[2]) || scope_names_device();
    const accel_device *device =
        is_placed ? parse_device(context, values[2]) : device_for(context, values[0]);
    accel_tensor *tensor = device ? convert_to_tensor(device, values[0], dtype) : NULL;
    resource_leave(self);
    return tensor_wrap(tensor);
}

const accel_device *context_device(PyObject *self, PyObject *name)
{
    accel_context *context = resource_enter(self);
    if (!context)
        return NULL;
    const accel_device *device = parse_device(context, name);
    resource_leave(self);
    return device && resource_handle(self) ? device : NULL;
}

static PyObject *context_bind(PyObject *self, PyObject *name)
{
    const accel_device *device = context_device(self, name);
    return device ? none_or_raise(accel_device_bind_thread(device)) : NULL;
}

static PyObject *context_reserve(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames)
{
    static const struct signature signature = {"reserve", 1, 2, {"nbytes", "device"}};
    PyObject *values[2] = {0};
    uint64_t bytes = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_count(values[0], "nbytes", SIZE_MAX, &bytes) < 0)
        return NULL;
    accel_context *context = resource_enter(self);
    if (!context)
        return NULL;
    const accel_device *device = parse_device(context, values[1]);
    PyThreadState *thread = PyEval_SaveThread();
    accel_status status = device ? accel_device_reserve(device, bytes) : ACCEL_INVALID_ARGUMENT;
    PyEval_RestoreThread(thread);
    resource_leave(self);
    return none_or_raise(status);
}

static PyObject *context_stats(PyObject *self, PyObject *unused)
{
    accel_context *context = resource_enter(self);
    if (!context)
        return NULL;
    accel_domain_stats stats = {.size = sizeof stats};
    PyThreadState *thread = PyEval_SaveThread();
    accel_status status = accel_context_stats(context, &stats);
    PyEval_RestoreThread(thread);
    resource_leave(self);
    if (status != ACCEL_OK)
        return raise_last_error();
#define FIELD(name) #name, (unsigned long long)stats.name
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsKsKsKsKsKsK}", FIELD(members), FIELD(tensors),
                         FIELD(bytes_used), FIELD(bytes_reserved), FIELD(bytes_locked),
                         FIELD(bytes_huge), FIELD(bytes_control), FIELD(channels), FIELD(variables),
                         FIELD(daemon_pid), FIELD(quota_bytes), FIELD(gpu_bytes_used),
                         FIELD(gpu_bytes_reserved), FIELD(bytes_pinned), FIELD(exports));
#undef FIELD
}

static PyObject *context_reduce(PyObject *object, PyObject *unused)
{
    const accel_context_options *options = &((ContextObject *)object)->options;
    accel_context *context = resource_handle(object);
    if (!context)
        return NULL;
    return call_python("accel._pickling", "reduce_context", "(s{sssssKsO})",
                       accel_context_domain(context), "placement", placements[options->placement],
                       "pinning", pinnings[options->pinning], "quota",
                       (unsigned long long)options->quota_bytes, "autostart",
                       options->flags & ACCEL_CONTEXT_NO_AUTOSTART ? Py_False : Py_True);
}

static PyObject *context_repr(PyObject *self)
{
    if (((Resource *)self)->closed)
        return PyUnicode_FromString("<accel.Context, closed>");
    return PyUnicode_FromFormat("<accel.Context '%s'>",
                                accel_context_domain(((Resource *)self)->handle));
}

static PyObject *get_domain(PyObject *self, void *unused)
{
    accel_context *context = resource_handle(self);
    return context ? PyUnicode_FromString(accel_context_domain(context)) : NULL;
}

static PyObject *get_address_space(PyObject *self, void *unused)
{
    accel_context *context = resource_handle(self);
    return context ? PyUnicode_FromString(accel_context_address_space(context)) : NULL;
}

static PyObject *get_device(PyObject *self, void *unused)
{
    accel_context *context = resource_handle(self);
    if (context && scope_names_task() && scope_names_device())
        return PyUnicode_FromString(accel_device_scope_name());
    const accel_device *device = context ? accel_device_current(context) : NULL;
    return device ? PyUnicode_FromString(accel_device_name(device)) : raise_last_error();
}

static PyObject *get_host(PyObject *self, void *unused)
{
    accel_context *context = resource_handle(self);
    return context ? PyUnicode_FromString(accel_device_name(accel_device_host(context))) : NULL;
}

static PyObject *get_devices(PyObject *self, void *unused)
{
    accel_context *context = resource_enter(self);
    if (!context)
        return NULL;
    size_t count = accel_device_count(context);
    PyObject *names = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(accel_device_name(accel_device_at(context, i)));
        if (name)
            PyTuple_SET_ITEM(names, i, name);
        else
            Py_CLEAR(names);
    }
    resource_leave(self);
    return names;
}

static PyMethodDef methods[] = {
    {"empty", AS_METHOD(context_empty), METH_FAST,
     "empty($self, shape, dtype='float32', device=None, *, aliased=False)\n--\n\n"
     "A tensor with unspecified contents.\n\n"
     "An aliased one is not a value: all its holders, in any process, write it in place."},
    {"zeros", AS_METHOD(context_zeros), METH_FAST,
     "zeros($self, shape, dtype='float32', device=None, *, aliased=False)\n--\n\n"
     "As empty(), filled with zeros."},
    {"tensor", AS_METHOD(context_tensor), METH_FAST,
     "tensor($self, data, dtype=None, device=None)\n--\n\n"
     "A tensor with a copy of an array, a nested list or a number.\n\n"
     "Arrays keep their dtype, and their GPU. Python's numbers become bool, int64, float32 or\n"
     "complex64."},
    {"server", AS_METHOD(server_open), METH_FAST,
     "server($self, name, *, capacity=None, spin=None)\n--\n\n"
     "Open a service to answer its calls, creating it if need be. It may have many servers."},
    {"client", AS_METHOD(client_open), METH_FAST,
     "client($self, name, *, capacity=None, spin=None, keep_open=False, must_exist=False)\n--\n\n"
     "Open a service to call it, creating it if need be.\n\n"
     "Calls wait for the first server, unless must_exist, and fail after the last, unless\n"
     "keep_open."},
    {"channel", AS_METHOD(channel_open), METH_FAST,
     "channel($self, name, mode, *, capacity=None, overflow=None, reset=False, keep_open=False, "
     "spin=None, broadcast=False)\n--\n\n"
     "Open a channel to receive ('r'), send ('w') or both ('rw'), creating it if need be.\n\n"
     "overflow is 'block' or 'drop_oldest'. reset discards what is queued. keep_open waits for\n"
     "the next peer when all have gone. spin is how many seconds a wait spins before it sleeps.\n"
     "With broadcast, each receiver gets every value that is sent after it was opened."},
    {"bind", context_bind, METH_O,
     "bind($self, device, /)\n--\n\nPin the calling thread to the device's cores."},
    {"reserve", AS_METHOD(context_reserve), METH_FAST,
     "reserve($self, nbytes, device=None)\n--\n\n"
     "Grow the pool now, and keep that memory while this process is a member."},
    {"stats", context_stats, METH_NOARGS,
     "stats($self, /)\n--\n\nThe whole domain's members, tensors and bytes, as a dict."},
    {"__reduce__", context_reduce, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"domain", get_domain, NULL, "The domain's name. An anonymous one's starts with '@'.", NULL},
    {"address_space", get_address_space, NULL, "'/job:J/replica:R/task:T'.", NULL},
    {"device", get_device, NULL, "The default: the device scope's device, or else host.", NULL},
    {"host", get_host, NULL, "The calling thread's node, whatever the device scope.", NULL},
    {"devices", get_devices, NULL, "The names of the host's nodes.", NULL},
    {0},
};

PyTypeObject ContextType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Context",
    .tp_doc = "This process's membership of a domain. accel.open() makes one.",
    .tp_base = &ResourceType,
    .tp_basicsize = sizeof(ContextObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_repr = context_repr,
    .tp_methods = methods,
    .tp_getset = properties,
};

static PyMethodDef functions[] = {
    {"open", AS_METHOD(open_context), METH_FAST,
     "open(name=None, *, placement='preferred', pinning='try', quota=0, autostart=True, "
     "address_space=None)\n--\n\n"
     "Join a domain, starting its daemon if there is none.\n\n"
     "address_space is '/job:J/replica:R/task:T' or part of it, by default from the launcher.\n"
     "Without a name the domain is anonymous: it reaches child processes only. placement is\n"
     "'preferred', 'strict' or 'interleaved'; pinning is 'try', 'required' or 'off'; quota is\n"
     "in bytes."},
    {0},
};

int context_add_to_module(PyObject *module)
{
    return PyModule_AddType(module, &ContextType) < 0 ? -1
                                                      : PyModule_AddFunctions(module, functions);
}
