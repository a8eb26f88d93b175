#include "python/src/channel.h"

#include <accel/channel.h>

#include "python/src/arguments.h"
#include "python/src/awaited.h"
#include "python/src/errors.h"
#include "python/src/resource.h"
#include "python/src/transfer.h"

typedef struct {
    Resource resource;
    PyObject *name;
    unsigned roles;
    bool is_awaited; /* an event loop may be watching its descriptors */
    accel_channel_options options;
} ChannelObject;

static PyTypeObject ChannelType;

/* In the order of the roles' bits, and of accel_overflow, less one. */
static const char *const modes[] = {"w", "r", "rw", NULL};
static const char *const overflows[] = {"block", "drop_oldest", NULL};

static void close_channel(void *handle)
{
    accel_channel_close(handle);
}

static void interrupt_channel(void *handle)
{
    accel_channel_interrupt(handle);
}

static const struct resource_kind channel_kind = {.noun = "channel",
                                                  .close = close_channel,
                                                  .interrupt = interrupt_channel,
                                                  .closes_at_exit = true};

static int parse_options(PyObject *const *values, accel_channel_options *options)
{
    uint64_t capacity = 0;
    int overflow = -1;
    bool reset = false, keep_open = false, broadcast = false;
    if (parse_capacity(values[0], ACCEL_CHANNEL_MAX_CAPACITY, &capacity) < 0 ||
        parse_choice(values[1], "overflow", overflows, &overflow) < 0 ||
        parse_flag(values[2], &reset) < 0 || parse_flag(values[3], &keep_open) < 0 ||
        parse_timeout(values[4], &options->spin_ns) < 0 || parse_flag(values[5], &broadcast) < 0)
        return -1;
    options->capacity = (uint32_t)capacity;
    options->overflow = (accel_overflow)(overflow + 1);
    options->flags = (reset ? ACCEL_CHANNEL_RESET : 0U) |
                     (keep_open ? ACCEL_CHANNEL_KEEP_OPEN : 0U) |
                     (broadcast ? ACCEL_CHANNEL_BROADCAST : 0U) |
                     (is_given(values[4]) && options->spin_ns == 0 ? ACCEL_CHANNEL_NO_SPIN : 0U);
    return 0;
}

PyObject *channel_open(PyObject *context, PyObject *const *args, Py_ssize_t nargs,
                       PyObject *kwnames)
{
    static const struct signature signature = {
        "channel",
        2,
        2,
        {"name", "mode", "capacity", "overflow", "reset", "keep_open", "spin", "broadcast"}};
    PyObject *values[8] = {0};
    accel_channel_options options = {.size = sizeof options};
    int mode = -1;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        !parse_text(values[1], "mode") || parse_choice(values[1], "mode", modes, &mode) < 0 ||
        parse_options(values + 2, &options) < 0)
        return NULL;
    unsigned roles = (unsigned)mode + 1;
    const char *name = parse_text(values[0], "name");
    accel_context *handle = name ? resource_enter(context) : NULL;
    if (!handle)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_channel *channel = accel_channel_open(handle, name, roles, &options);
    PyEval_RestoreThread(thread);
    ChannelObject *self =
        (ChannelObject *)resource_new(&ChannelType, &channel_kind, channel, context);
    resource_leave(context);
    if (self) {
        self->name = Py_NewRef(values[0]);
        self->roles = roles;
        self->options = options;
    }
    return (PyObject *)self;
}

static void channel_dealloc(PyObject *self)
{
    PyObject *name = ((ChannelObject *)self)->name;
    ResourceType.tp_dealloc(self);
    Py_DECREF(name);
}

static PyObject *channel_close(PyObject *self, PyObject *unused)
{
    return close_awaited(self, ((ChannelObject *)self)->is_awaited, "accel._asyncio");
}

static int check_role(PyObject *object, unsigned role)
{
    ChannelObject *self = (ChannelObject *)object;
    if (self->roles & role)
        return 0;
    PyErr_Format(PyExc_RuntimeError, "the channel %R has mode '%s', so it cannot %s", self->name,
                 modes[self->roles - 1], role == ACCEL_SEND ? "send" : "receive");
    return -1;
}

static int parse_sending(const struct signature *signature, PyObject *self, PyObject *const *args,
                         Py_ssize_t nargs, PyObject *kwnames, PyObject **value, int64_t *timeout_ns)
{
    PyObject *values[2] = {0};
    *timeout_ns = ACCEL_FOREVER;
    if (parse_arguments(signature, args, nargs, kwnames, values) < 0 ||
        parse_timeout(values[1], timeout_ns) < 0)
        return -1;
    *value = values[0];
    return check_role(self, ACCEL_SEND);
}

static PyObject *channel_send(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames)
{
    static const struct signature signature = {"send", 1, 2, {"value", "timeout"}};
    PyObject *value;
    int64_t timeout_ns;
    if (parse_sending(&signature, self, args, nargs, kwnames, &value, &timeout_ns) < 0)
        return NULL;
    return transfer_send(self, value, timeout_ns) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *channel_give(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames)
{
    static const struct signature signature = {"give", 1, 2, {"value", "timeout"}};
    PyObject *value;
    int64_t timeout_ns;
    if (parse_sending(&signature, self, args, nargs, kwnames, &value, &timeout_ns) < 0)
        return NULL;
    return transfer_give(self, value, timeout_ns) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *channel_recv(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames)
{
    static const struct signature signature = {"recv", 0, 1, {"timeout"}};
    PyObject *timeout = NULL;
    int64_t timeout_ns = ACCEL_FOREVER;
    if (parse_arguments(&signature, args, nargs, kwnames, &timeout) < 0 ||
        parse_timeout(timeout, &timeout_ns) < 0 || check_role(self, ACCEL_RECV) < 0)
        return NULL;
    return transfer_receive(self, timeout_ns);
}

/* A sender's death is an error, not the end of the stream. */
static PyObject *channel_next(PyObject *self)
{
    if (check_role(self, ACCEL_RECV) < 0)
        return NULL;
    PyObject *value = transfer_receive(self, ACCEL_FOREVER);
    if (!value && PyErr_Occurred() == PyExc_EOFError)
        PyErr_Clear();
    return value;
}

static int get_fd(void *channel, unsigned role)
{
    return accel_channel_fd(channel, role);
}

static PyObject *descriptor(PyObject *self, unsigned role)
{
    return check_role(self, role) < 0 ? NULL : resource_descriptor(self, get_fd, role);
}

static PyObject *channel_fileno(PyObject *self, PyObject *unused)
{
    return descriptor(self, ((ChannelObject *)self)->roles & ACCEL_RECV ? ACCEL_RECV : ACCEL_SEND);
}

static PyObject *channel_watch(PyObject *self, PyObject *sending)
{
    ((ChannelObject *)self)->is_awaited = true;
    return descriptor(self, sending == Py_True ? ACCEL_SEND : ACCEL_RECV);
}

static PyObject *channel_asend(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return call_as_method("accel._asyncio", "asend", self, args, kwargs);
}

static PyObject *channel_agive(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return call_as_method("accel._asyncio", "agive", self, args, kwargs);
}

static PyObject *channel_arecv(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return call_as_method("accel._asyncio", "arecv", self, args, kwargs);
}

static PyObject *channel_anext(PyObject *self)
{
    return call_python("accel._asyncio", "next_value", "(O)", self);
}

static PyObject *get_broadcast(PyObject *self, void *unused)
{
    return PyBool_FromLong((((ChannelObject *)self)->options.flags & ACCEL_CHANNEL_BROADCAST) != 0);
}

static PyObject *get_subscribers(PyObject *self, void *unused)
{
    accel_channel *channel = resource_handle(self);
    if (!channel)
        return NULL;
    /* That fails where the count is not to be had, which a count of 0 would hide. */
    if (accel_channel_wait_subscribers(channel, 0, 0) != ACCEL_OK)
        return raise_last_error();
    return PyLong_FromSize_t(accel_channel_subscribers(channel));
}

static accel_status try_wait_subscribers(void *channel, void *count, int64_t timeout_ns)
{
    return accel_channel_wait_subscribers(channel, *(uint64_t *)count, timeout_ns);
}

static PyObject *channel_wait_subscribers(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                          PyObject *kwnames)
{
    static const struct signature signature = {"wait_subscribers", 0, 2, {"count", "timeout"}};
    PyObject *values[2] = {0};
    uint64_t count = 1;
    int64_t timeout_ns = ACCEL_FOREVER;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_count(values[0], "count", ACCEL_CHANNEL_MAX_SUBSCRIBERS, &count) < 0 ||
        parse_timeout(values[1], &timeout_ns) < 0 ||
        resource_wait(self, try_wait_subscribers, &count, timeout_ns) < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* Without `reset`, which is only for the side that starts a run. */
static PyObject *channel_reduce(PyObject *object, PyObject *unused)
{
    ChannelObject *self = (ChannelObject *)object;
    const accel_channel_options *options = &self->options;
    accel_channel *channel = resource_handle(object);
    if (!channel)
        return NULL;
    return call_python("accel._pickling", "reduce_channel", "(OOs{snszsNsNsN})",
                       self->resource.owner, self->name, modes[self->roles - 1], "capacity",
                       (Py_ssize_t)accel_channel_capacity(channel), "overflow",
                       options->overflow ? overflows[options->overflow - 1] : NULL, "keep_open",
                       PyBool_FromLong((options->flags & ACCEL_CHANNEL_KEEP_OPEN) != 0), "spin",
                       spin_seconds(options->spin_ns, options->flags & ACCEL_CHANNEL_NO_SPIN),
                       "broadcast", get_broadcast(object, NULL));
}

static PyObject *channel_repr(PyObject *object)
{
    ChannelObject *self = (ChannelObject *)object;
    return PyUnicode_FromFormat("<accel.Channel %R, mode '%s'%s>", self->name,
                                modes[self->roles - 1], self->resource.closed ? ", closed" : "");
}

static PyObject *get_name(PyObject *self, void *unused)
{
    return Py_NewRef(((ChannelObject *)self)->name);
}

static PyObject *get_mode(PyObject *self, void *unused)
{
    return PyUnicode_FromString(modes[((ChannelObject *)self)->roles - 1]);
}

static PyObject *get_capacity(PyObject *self, void *unused)
{
    accel_channel *channel = resource_handle(self);
    return channel ? PyLong_FromSize_t(accel_channel_capacity(channel)) : NULL;
}

static PyObject *get_pending(PyObject *self, void *unused)
{
    accel_channel *channel = resource_handle(self);
    return channel ? PyLong_FromSize_t(accel_channel_length(channel)) : NULL;
}

static PyObject *get_dropped(PyObject *self, void *unused)
{
    accel_channel *channel = resource_handle(self);
    return channel ? PyLong_FromUnsignedLongLong(accel_channel_dropped(channel)) : NULL;
}

static PyMethodDef methods[] = {
    {"send", AS_METHOD(channel_send), METH_FAST,
     "send($self, value, timeout=None)\n--\n\n"
     "Queue a tensor, array, number, str, bytes or None, or dicts, lists and tuples of them.\n\n"
     "Tensors are shared, and all else is copied. While the channel is full it waits, or raises\n"
     "TimeoutError, or BrokenPipeError once the receivers have gone."},
    {"give", AS_METHOD(channel_give), METH_FAST,
     "give($self, value, timeout=None)\n--\n\n"
     "As send(), but on success every Tensor in the value is given away, so that the receiver\n"
     "can write without a copy. BufferError if one has a writable view."},
    {"recv", AS_METHOD(channel_recv), METH_FAST,
     "recv($self, timeout=None)\n--\n\n"
     "The oldest queued value, with arrays as Tensors.\n\n"
     "While the channel is empty it waits, or raises TimeoutError, or EOFError once the senders\n"
     "have gone."},
    {"asend", AS_METHOD(channel_asend), METH_VARARGS | METH_KEYWORDS,
     "asend($self, value, timeout=None)\n--\n\nsend() for asyncio. Cancelled, it sends nothing."},
    {"agive", AS_METHOD(channel_agive), METH_VARARGS | METH_KEYWORDS,
     "agive($self, value, timeout=None)\n--\n\ngive() for asyncio. Cancelled, it gives nothing."},
    {"arecv", AS_METHOD(channel_arecv), METH_VARARGS | METH_KEYWORDS,
     "arecv($self, timeout=None)\n--\n\nrecv() for asyncio. Cancelled, it takes nothing."},
    {"wait_subscribers", AS_METHOD(channel_wait_subscribers), METH_FAST,
     "wait_subscribers($self, count=1, timeout=None)\n--\n\n"
     "Wait until a broadcast channel has that many subscribers, or raise TimeoutError."},
    {"fileno", channel_fileno, METH_NOARGS,
     "fileno($self, /)\n--\n\n"
     "A descriptor that is readable when recv(), or in mode 'w' send(), would not wait.\n\n"
     "It stays so until such a call with timeout=0 raises TimeoutError."},
    {"close", channel_close, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Close this end. Queued values stay. Waits in other threads and tasks end with ValueError."},
    {"_watch", channel_watch, METH_O, NULL},
    {"__reduce__", channel_reduce, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"name", get_name, NULL, "The channel's name.", NULL},
    {"mode", get_mode, NULL, "'r', 'w' or 'rw'.", NULL},
    {"capacity", get_capacity, NULL, "How many values it can hold.", NULL},
    {"pending", get_pending, NULL, "How many values are queued.", NULL},
    {"dropped", get_dropped, NULL, "How many values it has dropped to make room.", NULL},
    {"broadcast", get_broadcast, NULL, "Whether every receiver gets every value.", NULL},
    {"subscribers", get_subscribers, NULL, "How many receivers a broadcast channel has.", NULL},
    {0},
};

static PyTypeObject ChannelType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Channel",
    .tp_doc = "One end of a named, bounded queue. Context.channel() opens one.\n\n"
              "`for` and `async for` receive until the senders have closed it.",
    .tp_base = &ResourceType,
    .tp_basicsize = sizeof(ChannelObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = channel_dealloc,
    .tp_repr = channel_repr,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = channel_next,
    .tp_as_async = &(PyAsyncMethods){.am_aiter = PyObject_SelfIter, .am_anext = channel_anext},
    .tp_methods = methods,
    .tp_getset = properties,
};

int channel_add_to_module(PyObject *module)
{
    return PyModule_AddType(module, &ChannelType);
}
