#include "python/src/group.h"

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/context.h"
#include "python/src/errors.h"
#include "python/src/values.h"

static PyTypeObject GroupType;

static void close_group(void *handle)
{
    accel_group_close(handle);
}

static void interrupt_group(void *handle)
{
    accel_group_interrupt(handle);
}

PyObject *group_wrap(accel_group *group, PyObject *context)
{
    static const struct resource_kind kind = {.noun = "group",
                                              .close = close_group,
                                              .interrupt = interrupt_group,
                                              .closes_at_exit = true};
    return resource_new(&GroupType, &kind, group, context);
}

static int parse_rank(PyObject *object, const char *what, int *rank)
{
    uint64_t count = (uint64_t)*rank;
    if (parse_count(object, what, INT_MAX, &count) < 0)
        return -1;
    *rank = (int)count;
    return 0;
}

static PyObject *open_group(PyObject *context, PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames)
{
    static const struct signature signature = {"group", 3, 3, {"name", "rank", "size"}};
    PyObject *values[3] = {0};
    int rank = -1, size = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_rank(values[1], "rank", &rank) < 0 || parse_rank(values[2], "size", &size) < 0)
        return NULL;
    const char *name = parse_text(values[0], "name");
    accel_context *handle = name ? resource_enter(context) : NULL;
    if (!handle)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_group *group = accel_group_open(handle, name, rank, size);
    PyEval_RestoreThread(thread);
    PyObject *self = group_wrap(group, context);
    resource_leave(context);
    return self;
}

struct call {
    enum { WAIT, BARRIER, BROADCAST, ALL_REDUCE, ALL_GATHER } next;
    int argument;
    accel_tensor *value, *result;
};

static accel_status attempt(void *group, void *argument, int64_t timeout_ns)
{
    struct call *call = argument;
    const unsigned next = call->next;
    call->next = WAIT;
    if (next == WAIT)
        return accel_group_wait(group, &call->result, timeout_ns);
    if (next == BARRIER)
        return accel_group_barrier(group, timeout_ns);
    if (next == BROADCAST)
        call->result = accel_group_broadcast(group, call->value, call->argument, timeout_ns);
    else if (next == ALL_REDUCE)
        call->result =
            accel_group_all_reduce(group, call->value, (accel_reduction)call->argument, timeout_ns);
    else
        call->result = accel_group_all_gather(group, call->value, timeout_ns);
    return call->result ? ACCEL_OK : accel_last_status();
}

/* A bad value, op or root must fail the call on the other ranks too, and not leave them waiting.
 * The call is therefore made with an argument that it refuses. */
static PyObject *refuse_together(PyObject *self, struct call *call, int64_t timeout_ns)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (resource_wait(self, attempt, call, timeout_ns) == 0 ||
        PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Restore(type, error, traceback);
        return NULL;
    }
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return NULL;
}

/* `value` is NULL for a call that offers none. */
static PyObject *run(PyObject *self, struct call call, PyObject *value, int64_t timeout_ns)
{
    if (!resource_enter(self))
        return NULL;
    PyObject *result = NULL;
    if (value && !(call.value = value_pack(((Resource *)self)->context, value)))
        refuse_together(self, &call, timeout_ns);
    else if (resource_wait(self, attempt, &call, timeout_ns) == 0)
        result = call.result ? value_unpack(call.result) : Py_NewRef(Py_None);
    accel_tensor_release(call.value);
    resource_leave(self);
    return result;
}

static PyObject *run_without_value(PyObject *self, struct call call, PyObject *timeout)
{
    int64_t timeout_ns = ACCEL_FOREVER;
    return parse_timeout(timeout, &timeout_ns) < 0 ? NULL : run(self, call, NULL, timeout_ns);
}

static PyObject *group_barrier(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames)
{
    static const struct signature signature = {"barrier", 0, 1, {"timeout"}};
    PyObject *timeout = NULL;
    if (parse_arguments(&signature, args, nargs, kwnames, &timeout) < 0)
        return NULL;
    return run_without_value(self, (struct call){.next = BARRIER}, timeout);
}

static PyObject *group_wait(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                            PyObject *kwnames)
{
    static const struct signature signature = {"wait", 0, 1, {"timeout"}};
    PyObject *timeout = NULL;
    if (parse_arguments(&signature, args, nargs, kwnames, &timeout) < 0)
        return NULL;
    return run_without_value(self, (struct call){.next = WAIT}, timeout);
}

static PyObject *group_broadcast(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames)
{
    static const struct signature signature = {"broadcast", 0, 3, {"value", "root", "timeout"}};
    PyObject *values[3] = {Py_None};
    int64_t timeout_ns = ACCEL_FOREVER;
    int root = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_timeout(values[2], &timeout_ns) < 0)
        return NULL;
    if (parse_rank(values[1], "root", &root) < 0)
        return refuse_together(self, &(struct call){.next = BROADCAST, .argument = -1}, timeout_ns);
    const accel_group *group = resource_handle(self);
    if (!group)
        return NULL;
    return run(self, (struct call){.next = BROADCAST, .argument = root},
               accel_group_rank(group) == root ? values[0] : NULL, timeout_ns);
}

static PyObject *group_all_reduce(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                  PyObject *kwnames)
{
    static const struct signature signature = {"all_reduce", 1, 3, {"value", "op", "timeout"}};
    /* In the order of accel_reduction. */
    static const char *const ops[] = {"sum", "mean", "min", "max", "product", NULL};
    PyObject *values[3] = {0};
    int64_t timeout_ns = ACCEL_FOREVER;
    int op = 0;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_timeout(values[2], &timeout_ns) < 0)
        return NULL;
    if (parse_choice(values[1], "op", ops, &op) < 0)
        return refuse_together(self, &(struct call){.next = ALL_REDUCE}, timeout_ns);
    return run(self, (struct call){.next = ALL_REDUCE, .argument = ACCEL_REDUCE_SUM + op},
               values[0], timeout_ns);
}

static PyObject *group_all_gather(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                  PyObject *kwnames)
{
    static const struct signature signature = {"all_gather", 1, 2, {"value", "timeout"}};
    PyObject *values[2] = {0};
    int64_t timeout_ns = ACCEL_FOREVER;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        parse_timeout(values[1], &timeout_ns) < 0)
        return NULL;
    return run(self, (struct call){.next = ALL_GATHER}, values[0], timeout_ns);
}

struct property {
    int (*get)(const accel_group *group);
};

static PyObject *get_number(PyObject *self, void *property)
{
    const accel_group *group = resource_handle(self);
    return group ? PyLong_FromLong(((struct property *)property)->get(group)) : NULL;
}

static PyObject *group_repr(PyObject *object)
{
    const Resource *self = (Resource *)object;
    if (self->closed)
        return PyUnicode_FromString("<accel.Group, closed>");
    return PyUnicode_FromFormat("<accel.Group, rank %d of %d>", accel_group_rank(self->handle),
                                accel_group_size(self->handle));
}

static PyMethodDef methods[] = {
    {"barrier", AS_METHOD(group_barrier), METH_FAST,
     "barrier($self, timeout=None)\n--\n\nReturn once every rank has called this."},
    {"broadcast", AS_METHOD(group_broadcast), METH_FAST,
     "broadcast($self, value=None, root=0, timeout=None)\n--\n\n"
     "The root's value, which is anything that a channel can send. The others' is ignored."},
    {"all_reduce", AS_METHOD(group_all_reduce), METH_FAST,
     "all_reduce($self, value, op='sum', timeout=None)\n--\n\n"
     "The ranks' values combined, with the same bits on every rank.\n\n"
     "A value is a tensor, an array or a number, or dicts and lists of them. op is 'sum', 'mean',\n"
     "'min', 'max' or 'product'."},
    {"all_gather", AS_METHOD(group_all_gather), METH_FAST,
     "all_gather($self, value, timeout=None)\n--\n\nA list of every rank's value."},
    {"wait", AS_METHOD(group_wait), METH_FAST,
     "wait($self, timeout=None)\n--\n\n"
     "Go on with a call that timed out or was interrupted, and return its result."},
    {0},
};

static PyGetSetDef properties[] = {
    {"rank", get_number, NULL, "This member's rank.", &(struct property){accel_group_rank}},
    {"size", get_number, NULL, "The number of ranks.", &(struct property){accel_group_size}},
    {"local_rank", get_number, NULL, "Its rank within its domain.",
     &(struct property){accel_group_local_rank}},
    {"local_size", get_number, NULL, "The number of ranks in its domain.",
     &(struct property){accel_group_local_size}},
    {"host_count", get_number, NULL, "The number of domains that the group spans.",
     &(struct property){accel_group_host_count}},
    {0},
};

static PyTypeObject GroupType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Group",
    .tp_doc = "Ranks that make the same collective calls in the same order. See Context.group().",
    .tp_basicsize = sizeof(Resource),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_base = &ResourceType,
    .tp_repr = group_repr,
    .tp_methods = methods,
    .tp_getset = properties,
};

static PyMethodDef context_methods[] = {
    {"group", AS_METHOD(open_group), METH_FAST,
     "group($self, name, rank, size)\n--\n\n"
     "Join a group of this domain's members as one of the ranks 0 to size - 1."},
    {0},
};

int group_add_to_module(PyObject *module)
{
    if (PyModule_AddType(module, &GroupType) < 0 || add_methods(&ContextType, context_methods) < 0)
        return -1;
    return mpi_add_to_module(module);
}
