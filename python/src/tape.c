/* accel.Tape, and the context manager that its pause() returns. */
#include <accel/tape.h>

#include "python/src/arguments.h"
#include "python/src/compute.h"
#include "python/src/errors.h"
#include "python/src/gradient.h"
#include "python/src/nest.h"
#include "python/src/operands.h"
#include "python/src/variable.h"
#include "python/src/work.h"

typedef struct {
    PyObject ob_base;
    accel_tape *tape;
    PyObject *weak_references;
    double work_before; /* work_done when its history began */
    bool entered;
} TapeObject;

typedef struct {
    PyObject ob_base;
    PyObject *tape;
} PauseObject;

static accel_tape *tape_of(PyObject *self)
{
    return ((TapeObject *)self)->tape;
}

static PyObject *construct(PyObject *type, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    static const struct signature signature = {"Tape", 0, 0, {"persistent", "watch_variables"}};
    PyObject *given[2] = {0};
    bool persistent = false, watch_variables = true;
    if (parse_arguments(&signature, args, PyVectorcall_NARGS(nargsf), kwnames, given) < 0 ||
        parse_flag(given[0], &persistent) < 0 || parse_flag(given[1], &watch_variables) < 0)
        return NULL;
    TapeObject *self = PyObject_New(TapeObject, (PyTypeObject *)type);
    if (!self)
        return NULL;
    self->weak_references = NULL;
    self->work_before = work_done;
    self->entered = false;
    self->tape = accel_tape_new((persistent ? ACCEL_TAPE_PERSISTENT : 0) |
                                (watch_variables ? 0 : ACCEL_TAPE_NO_AUTO_WATCH));
    if (!self->tape) {
        raise_last_error();
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyObject *construct_from_tuple(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    return PyVectorcall_Call((PyObject *)type, args, keywords);
}

static void deallocate(PyObject *self)
{
    if (((TapeObject *)self)->weak_references)
        PyObject_ClearWeakRefs(self);
    accel_tape_free(tape_of(self));
    PyObject_Free(self);
}

static PyObject *enter_block(PyObject *object, PyObject *unused)
{
    TapeObject *self = (TapeObject *)object;
    if (self->entered)
        return PyErr_Format(PyExc_RuntimeError, "the tape is already in a with block");
    if (accel_tape_resume(self->tape) != ACCEL_OK)
        return raise_last_error();
    self->entered = true;
    return Py_NewRef(object);
}

static PyObject *exit_block(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    ((TapeObject *)self)->entered = false;
    return none_or_raise(accel_tape_end(tape_of(self)));
}

static int watch_leaf(PyObject *leaf, PyObject *unused, void *tape)
{
    accel_tensor *stand_in = is_variable(leaf) ? variable_source(leaf) : NULL;
    accel_tensor *handle = is_variable(leaf) ? stand_in : tensor_unwrap(leaf);
    bool failed = !handle || accel_tape_watch(tape, handle) != ACCEL_OK;
    if (failed)
        raise_last_error();
    accel_tensor_release(stand_in);
    return failed ? -1 : 0;
}

static PyObject *watch(PyObject *self, PyObject *const *args, Py_ssize_t nargs)
{
    for (Py_ssize_t i = 0; i < nargs; i++) {
        PyObject *nest = nest_of(args[i]);
        int result = nest ? nest_visit(nest, Py_None, "", watch_leaf, tape_of(self)) : -1;
        Py_XDECREF(nest);
        if (result < 0)
            return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *gradient(PyObject *object, PyObject *const *args, Py_ssize_t nargs,
                          PyObject *kwnames)
{
    static const struct signature signature = {
        "gradient", 2, 3, {"targets", "sources", "seeds", "unconnected"}};
    static const char *const modes[] = {[ACCEL_UNCONNECTED_NONE] = "none",
                                        [ACCEL_UNCONNECTED_ZEROS] = "zeros",
                                        [ACCEL_UNCONNECTED_ERROR] = "error",
                                        NULL};
    PyObject *given[4] = {NULL, NULL, Py_None, NULL};
    int mode = ACCEL_UNCONNECTED_NONE;
    if (parse_arguments(&signature, args, nargs, kwnames, given) < 0 ||
        (given[3] && parse_choice(given[3], "unconnected", modes, &mode) < 0))
        return NULL;
    TapeObject *self = (TapeObject *)object;
    PyObject *sources = nest_of(given[1]);
    if (!sources)
        return NULL;
    const struct question question = {.targets = given[0],
                                      .seeds = given[2],
                                      .sources = sources,
                                      .unconnected = (accel_unconnected)mode,
                                      .work = work_done - self->work_before};
    PyObject *gradients = gradient_answer(self->tape, &question);
    Py_DECREF(sources);
    return gradients;
}

static PyObject *resume(PyObject *self, PyObject *unused)
{
    return none_or_raise(accel_tape_resume(tape_of(self)));
}

static PyObject *reset(PyObject *self, PyObject *unused)
{
    ((TapeObject *)self)->work_before = work_done;
    return none_or_raise(accel_tape_reset(tape_of(self)));
}

static PyObject *enter_pause(PyObject *self, PyObject *unused)
{
    Py_RETURN_NONE;
}

static PyObject *exit_pause(PyObject *self, PyObject *unused)
{
    return resume(((PauseObject *)self)->tape, NULL);
}

static void deallocate_pause(PyObject *self)
{
    Py_XDECREF(((PauseObject *)self)->tape);
    PyObject_Free(self);
}

static PyMethodDef pause_methods[] = {
    {"__enter__", enter_pause, METH_NOARGS, NULL},
    {"__exit__", exit_pause, METH_VARARGS, NULL},
    {0},
};

static PyTypeObject PauseType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel._core._Pause",
    .tp_basicsize = sizeof(PauseObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate_pause,
    .tp_methods = pause_methods,
};

static PyObject *pause_recording(PyObject *self, PyObject *unused)
{
    PauseObject *paused = PyObject_New(PauseObject, &PauseType);
    if (!paused)
        return NULL;
    paused->tape = Py_NewRef(self);
    if (accel_tape_pause(tape_of(self)) != ACCEL_OK) {
        raise_last_error();
        Py_CLEAR(paused);
    }
    return (PyObject *)paused;
}

static PyMethodDef methods[] = {
    {"__enter__", enter_block, METH_NOARGS, NULL},
    {"__exit__", AS_METHOD(exit_block), METH_FASTCALL, NULL},
    {"watch", AS_METHOD(watch), METH_FASTCALL,
     "watch($self, /, *sources)\n--\n\n"
     "Track Tensors and Variables, alone or in dicts, lists and tuples. Integers and bool have no "
     "gradient."},
    {"gradient", AS_METHOD(gradient), METH_FAST,
     "gradient($self, /, targets, sources, seeds=None, *, unconnected='none')\n--\n\n"
     "The gradient of the sum of the targets' elements, each times its seed, in the structure of "
     "the sources.\n\n"
     "A source that no gradient reaches gets None, zeros with 'zeros', or with 'error' a "
     "NotFoundError that says why. Only a persistent tape answers twice."},
    {"pause", pause_recording, METH_NOARGS,
     "pause($self, /)\n--\n\n"
     "Stop recording until resume() or, in `with tape.pause():`, until the block ends."},
    {"resume", resume, METH_NOARGS, "resume($self, /)\n--\n\nUndo pause()."},
    {"reset", reset, METH_NOARGS,
     "reset($self, /)\n--\n\nForget every op and watch, so that the tape can be used anew."},
    {0},
};

static PyTypeObject TapeType = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "accel.Tape",
    .tp_doc = "Tape(*, persistent=False, watch_variables=True)\n--\n\n"
              "Records, for gradient(), the ops that its thread runs inside `with` blocks.\n\n"
              "It tracks the Tensors that it watches, the trainable Variables that are read, and "
              "the results of ops on those.",
    .tp_basicsize = sizeof(TapeObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = construct_from_tuple,
    .tp_vectorcall = construct,
    .tp_dealloc = deallocate,
    .tp_weaklistoffset = offsetof(TapeObject, weak_references),
    .tp_methods = methods,
};

int tape_add_to_module(PyObject *module)
{
    return PyType_Ready(&PauseType) < 0 ? -1 : PyModule_AddType(module, &TapeType);
}
