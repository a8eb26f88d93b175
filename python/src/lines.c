#include "python/src/lines.h"

#include <accel/hook.h>
#include <accel/private/binding.h>
#include <frameobject.h>

static unsigned users;
static PyObject *own_folder;
static PyObject *encoded; /* names that are no Unicode, as bytes, which are kept for good */

/* While the extension has released this thread's GIL: where it was. Its frames keep the texts. */
static _Thread_local accel_hook_site left_at;

static const char *text_of(PyObject *name)
{
    const char *text = PyUnicode_AsUTF8(name);
    if (text)
        return text;
    PyErr_Clear();
    encoded = encoded ? encoded : PyDict_New();
    PyObject *bytes = encoded ? PyUnicode_EncodeFSDefault(name) : NULL;
    PyObject *kept = bytes ? PyDict_SetDefault(encoded, name, bytes) : NULL;
    Py_XDECREF(bytes);
    return kept ? PyBytes_AS_STRING(kept) : "?";
}

static bool is_own(PyFrameObject *frame)
{
    PyCodeObject *code = PyFrame_GetCode(frame);
    Py_ssize_t matches = PyUnicode_Tailmatch(code->co_filename, own_folder, 0, PY_SSIZE_T_MAX, -1);
    Py_DECREF(code);
    return matches > 0;
}

/* The innermost that is the user's, or else the innermost. A running frame needs no reference. */
static PyFrameObject *find_frame(void)
{
    PyFrameObject *innermost = PyEval_GetFrame(), *frame = innermost;
    while (frame && is_own(frame)) {
        frame = PyFrame_GetBack(frame);
        Py_XDECREF(frame);
    }
    return frame ? frame : innermost;
}

/* The library may hold a lock, so no collection may run a finalizer meanwhile. */
static accel_hook_site current_line(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    int was_collecting = PyGC_Disable();
    accel_hook_site site = {0};
    PyFrameObject *frame = find_frame();
    if (frame) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        site.file = text_of(code->co_filename);
        site.function = text_of(code->co_name);
        site.line = PyFrame_GetLineNumber(frame);
        Py_DECREF(code);
    }
    if (was_collecting)
        PyGC_Enable();
    PyErr_Restore(type, value, traceback);
    return site;
}

/* Taking the GIL here could deadlock, with a thread that has it and waits for the library. */
static bool locate(accel_hook_site *site)
{
    bool has_gil = Py_IsInitialized() && PyGILState_GetThisThreadState() && PyGILState_Check();
    *site = has_gil ? current_line() : left_at;
    return site->file != NULL;
}

void lines_begin(PyObject *package)
{
    own_folder = own_folder ? own_folder : Py_NewRef(package);
    if (users++ == 0)
        accel_hook_set_locator(locate);
}

void lines_end(void)
{
    if (--users == 0)
        accel_hook_set_locator(NULL);
}

/* The linker sends all of the extension's calls of these two here (see python/rules.mk), so no
 * release of the GIL can forget its line. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
PyThreadState *__real_PyEval_SaveThread(void), *__wrap_PyEval_SaveThread(void);
void __real_PyEval_RestoreThread(PyThreadState *thread);
void __wrap_PyEval_RestoreThread(PyThreadState *thread);

PyThreadState *__wrap_PyEval_SaveThread(void)
{
    if (users > 0)
        left_at = current_line();
    return __real_PyEval_SaveThread();
}

void __wrap_PyEval_RestoreThread(PyThreadState *thread)
{
    __real_PyEval_RestoreThread(thread);
    if (own_folder)
        left_at.file = NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
