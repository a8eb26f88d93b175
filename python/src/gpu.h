/* Tensors on a GPU: waiting for them, and bringing their elements to the host.
 *
 * Waits release the GIL and run signal handlers, so a handle must be the caller's own, or pinned.
 * Each int is 0, or -1 with an exception set. */
#ifndef ACCEL_PYTHON_GPU_H
#define ACCEL_PYTHON_GPU_H

#include <Python.h>
#include <accel/tensor.h>

static inline bool is_on_gpu(const accel_tensor *handle)
{
    return accel_device_is_gpu(accel_tensor_device(handle));
}

/* A node, whose tensors are dense: the device's own, or for a GPU the calling thread's. */
const accel_device *host_for(const accel_device *device);

/* A GPU's ordinal in this process, or -1 with an exception set. */
int gpu_ordinal(const accel_device *device);

/* The device that an array's copy goes to by default: the GPU that it is on, or else the calling
 * thread's node. It may run Python code. NULL with an exception set on failure. */
const accel_device *device_for(accel_context *context, PyObject *array);

/* Until the elements are ready. */
int gpu_wait(accel_tensor *handle, int64_t timeout_ns);

/* Until using them would not block. */
int gpu_wait_to_use(accel_tensor *handle);

/* Until copying them to that device, or for NULL to their own, would not block. */
int gpu_wait_to_copy(accel_tensor *handle, const accel_device *device);

/* These two take over a handle, which may be NULL for the library's last error, and return one with
 * the same values there; or NULL with an exception set. */
accel_tensor *move_to_host(accel_tensor *handle);
accel_tensor *move_to_device(accel_tensor *handle, const accel_device *device);

/* Adds Stream, and the methods that Tensor and Context have for GPUs. */
int gpu_add_to_module(PyObject *module);
int stream_add_to_module(PyObject *module);

#endif
