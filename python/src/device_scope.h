/* Device scopes, as the rest of the module must heed them. */
#ifndef ACCEL_PYTHON_DEVICE_SCOPE_H
#define ACCEL_PYTHON_DEVICE_SCOPE_H

#include <Python.h>
#include <accel/device_scope.h>
#include <accel/tensor.h>

/* In all threads, so that a program that has none pays one test. The GIL guards it. */
extern size_t open_device_scopes;

/* Whether this thread's scope may send ops to another task, which then does the waiting for GPUs.
 */
static inline bool scope_names_task(void)
{
    const char *name = open_device_scopes ? accel_device_scope_name() : "";
    return name[0] && strncmp(name, "/device:", strlen("/device:")) != 0;
}

static inline bool scope_names_device(void)
{
    return open_device_scopes && strstr(accel_device_scope_name(), "/device:");
}

/* Whether an op may wait, however small it is: for such a task, or for a GPU's driver. */
static inline bool scope_may_block(void)
{
    return open_device_scopes &&
           (scope_names_task() || strstr(accel_device_scope_name(), "/device:GPU"));
}

/* Whether making a tensor on that device may wait for another task. */
static inline bool waits_for_task(const accel_device *device)
{
    return scope_names_task() && accel_device_is_gpu(device);
}

/* Ops for the module's own sums on host tensors, whose results it reads. No scope moves them. */
accel_tensor *cast_here(accel_tensor *x, accel_dtype dtype);
accel_tensor *compute_here(accel_tensor *(*op)(accel_tensor *, accel_tensor *), accel_tensor *a,
                           accel_tensor *b);

/* As parse_text(), for a str or a DeviceName. */
const char *parse_device_name(PyObject *object, const char *what);

/* Adds scopes, op servers, device names, and what host functions are built on. */
int device_scope_add_to_module(PyObject *module);
int device_name_add_to_module(PyObject *module);
int host_function_add_to_module(PyObject *module);

#endif
