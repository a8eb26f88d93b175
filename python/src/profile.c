/* Profiles and snapshots are capsules. A call's arguments keep them while it has no GIL. */
#include "python/src/profile.h"

#include <accel/hook.h>
#include <accel/private/binding.h>
#include <accel/profile.h>

#include "python/src/arguments.h"
#include "python/src/errors.h"
#include "python/src/files.h"
#include "python/src/lines.h"
#include "python/src/tensor.h"

static const char profile_name[] = "accel_profile", snapshot_name[] = "accel_snapshot";

/* A profile's capsule has a context while it is among the users of lines. */
static void end_lines(PyObject *capsule)
{
    if (PyCapsule_GetContext(capsule))
        lines_end();
    PyCapsule_SetContext(capsule, NULL);
}

static void free_profile(PyObject *capsule)
{
    accel_profile_free(PyCapsule_GetPointer(capsule, profile_name));
    end_lines(capsule);
}

static void free_snapshot(PyObject *capsule)
{
    accel_snapshot_free(PyCapsule_GetPointer(capsule, snapshot_name));
}

static PyObject *wrap_profile(accel_profile *profile, PyCapsule_Destructor end, PyObject *package)
{
    PyObject *capsule = profile ? PyCapsule_New(profile, profile_name, end) : raise_last_error();
    if (capsule) {
        PyCapsule_SetContext(capsule, profile);
        lines_begin(package);
    }
    return capsule;
}

static PyObject *wrap_snapshot(accel_snapshot *snapshot)
{
    PyObject *capsule =
        snapshot ? PyCapsule_New(snapshot, snapshot_name, free_snapshot) : raise_last_error();
    if (!capsule)
        accel_snapshot_free(snapshot);
    return capsule;
}

static int as_profile(PyObject *capsule, void *profile)
{
    return (*(accel_profile **)profile = PyCapsule_GetPointer(capsule, profile_name)) != NULL;
}

static int as_snapshot(PyObject *capsule, void *snapshot)
{
    return (*(accel_snapshot **)snapshot = PyCapsule_GetPointer(capsule, snapshot_name)) != NULL;
}

static PyObject *start(PyObject *module, PyObject *args)
{
    accel_profile_options options = {.size = sizeof options};
    PyObject *package, *folder, *events;
    uint64_t count = 0;
    if (!PyArg_ParseTuple(args, "UOO", &package, &folder, &events) ||
        parse_count(events, "timeline_events", ACCEL_PROFILE_MAX_EVENTS, &count) < 0 ||
        (folder != Py_None && !PyArg_Parse(folder, "y", &options.folder)))
        return NULL;
    options.timeline_events = count;
    accel_profile *profile = accel_profile_start(&options);
    if (!profile)
        return raise_file_error(false);
    PyObject *capsule = wrap_profile(profile, free_profile, package);
    if (!capsule)
        accel_profile_free(profile);
    return capsule;
}

static PyObject *from_environment(PyObject *module, PyObject *args)
{
    PyObject *package;
    if (!PyArg_ParseTuple(args, "U", &package))
        return NULL;
    return wrap_profile(accel_profile_from_environment(), end_lines, package);
}

static PyObject *stop(PyObject *module, PyObject *capsule)
{
    accel_profile *profile;
    if (!as_profile(capsule, &profile))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_status status = accel_profile_stop(profile);
    PyEval_RestoreThread(thread);
    end_lines(capsule);
    return status == ACCEL_OK ? Py_NewRef(Py_None) : raise_file_error(true);
}

static PyObject *take_snapshot(PyObject *module, PyObject *capsule)
{
    accel_profile *profile;
    if (!as_profile(capsule, &profile))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_snapshot *snapshot = accel_profile_snapshot(profile);
    PyEval_RestoreThread(thread);
    return wrap_snapshot(snapshot);
}

static PyObject *subtract(PyObject *module, PyObject *args)
{
    accel_snapshot *later, *earlier;
    if (!PyArg_ParseTuple(args, "O&O&", as_snapshot, &later, as_snapshot, &earlier))
        return NULL;
    return wrap_snapshot(accel_snapshot_difference(later, earlier));
}

static PyObject *report(PyObject *module, PyObject *args)
{
    accel_snapshot *snapshot;
    int is_json;
    if (!PyArg_ParseTuple(args, "O&p", as_snapshot, &snapshot, &is_json))
        return NULL;
    char *text = accel_snapshot_report(snapshot, is_json ? ACCEL_REPORT_JSON : ACCEL_REPORT_TEXT);
    PyObject *result = text ? PyUnicode_FromString(text) : raise_last_error();
    free(text);
    return result;
}

static PyObject *save_timeline(PyObject *module, PyObject *args)
{
    accel_profile *profile;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&y", as_profile, &profile, &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_status status = accel_profile_save_timeline(profile, path);
    PyEval_RestoreThread(thread);
    return status == ACCEL_OK ? Py_NewRef(Py_None) : raise_file_error(true);
}

static PyObject *merge_timelines(PyObject *module, PyObject *args)
{
    const char *folder, *path;
    if (!PyArg_ParseTuple(args, "yy", &folder, &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    accel_status status = accel_profile_merge_timelines(folder, path);
    PyEval_RestoreThread(thread);
    return status == ACCEL_OK ? Py_NewRef(Py_None) : raise_file_error(true);
}

static PyObject *note_copy(PyObject *module, PyObject *const *args, Py_ssize_t nargs)
{
    if (nargs != 2)
        return PyErr_Format(PyExc_TypeError, "_note_copy() takes a tensor and a reason");
    const char *reason = parse_text(args[1], "the reason");
    accel_tensor *handle = reason ? tensor_unwrap(args[0]) : NULL;
    return accel_hook_note_copy(handle, reason) ? Py_NewRef(args[0]) : NULL;
}

int profile_add_to_module(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_profile_start", start, METH_VARARGS, NULL},
        {"_profile_from_environment", from_environment, METH_VARARGS, NULL},
        {"_profile_stop", stop, METH_O, NULL},
        {"_profile_snapshot", take_snapshot, METH_O, NULL},
        {"_profile_save_timeline", save_timeline, METH_VARARGS, NULL},
        {"_profile_merge_timelines", merge_timelines, METH_VARARGS, NULL},
        {"_snapshot_difference", subtract, METH_VARARGS, NULL},
        {"_snapshot_report", report, METH_VARARGS, NULL},
        {"_note_copy", AS_METHOD(note_copy), METH_FASTCALL, NULL},
        {NULL, NULL, 0, NULL}};
    return PyModule_AddFunctions(module, functions);
}
