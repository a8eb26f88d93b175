/* Device: a place where tensors live. "CPU:N" is NUMA node N, and "GPU:N" is this process's CUDA
 * device N. The context owns its devices.
 *
 * CUDA is loaded only by a call that names, counts or uses a GPU. A process that is forked after
 * that can hold, send and release GPU tensors, but not use them. */
#ifndef ACCEL_DEVICE_H
#define ACCEL_DEVICE_H

#include <accel/context.h>

ACCEL_BEGIN_DECLS

typedef struct accel_device accel_device;

/* The device with a local name ("CPU:N", "GPU:N" or a GPU's UUID), or a full one as in
 * <accel/device_name.h>. The thread's device scope fills in what the name leaves unset. Another
 * task's GPU, which that task is asked for, is the device that holds the same memory here, and
 * finding it loads no driver.
 *
 * Errors: INVALID_ARGUMENT for a name of neither form; NOT_FOUND if the host has no such node, or
 * the process sees fewer GPUs; UNAVAILABLE, with the cause, if it can use no GPU or not that one;
 * for another task's, as in <accel/device_scope.h>. */
const accel_device *accel_device_find(accel_context *context, const char *name);

/* The device that the thread's device scope names, and otherwise accel_device_host(). Errors: as
 * accel_device_find(). */
const accel_device *accel_device_current(accel_context *context);

/* The node that the calling thread runs on or, if this process may not use that node's memory, the
 * nearest one that it may. If numactl or accelctl run has bound the process's memory, it is one of
 * those nodes. No device scope changes it. */
const accel_device *accel_device_host(accel_context *context);

/* The number of the host's nodes (0 on failure), and each in turn (INVALID_ARGUMENT past the last).
 * GPUs are not among them, so that listing loads no driver. */
size_t accel_device_count(const accel_context *context);
const accel_device *accel_device_at(accel_context *context, size_t index);

/* How many GPUs this process sees. With none, the last error says why, and no scope fails. */
size_t accel_gpu_count(void);

/* "CPU:0", "GPU:1" and so on, or the UUID of a GPU that this process cannot see. So too, with no
 * driver loaded, in a device scope that names another task. Owned by the device. */
const char *accel_device_name(const accel_device *device);

/* False for a node, and on failure. Loads no driver. */
bool accel_device_is_gpu(const accel_device *device);

/* A GPU's name in every process, as "GPU-" and its UUID; "" for a node. Owned by the device.
 * Loads no driver. */
const char *accel_device_uuid(const accel_device *device);

/* The node that is nearest to a GPU, which is the best for what is copied to it; or a node itself.
 * Errors: UNAVAILABLE. */
const accel_device *accel_device_nearest(const accel_device *device);

/* The context that owns the device, borrowed. */
accel_context *accel_device_context(const accel_device *device);

/* Binds the calling thread to those of the device's cores that the process had when it first opened
 * a domain or, if it had none, to all of them. FAILED_PRECONDITION if its cpuset allows none. A
 * GPU's cores are those of its nearest node. */
accel_status accel_device_bind_thread(const accel_device *device);

enum { ACCEL_MAX_THREADS = 256 }; /* for one op */

/* Sets how many threads, the caller included, one op on this device may use, in all of this
 * process's contexts. 0 restores the default: ACCEL_THREADS if it is a positive number, else the
 * number of the device's cores that the process had when it first opened a domain, within its
 * cgroup's CPU quota. Results do not depend on it. INVALID_ARGUMENT above ACCEL_MAX_THREADS. */
accel_status accel_device_set_threads(const accel_device *device, size_t count);

/* That number, or 0 on failure. */
size_t accel_device_threads(const accel_device *device);

/* Adds `bytes` of memory on the device, faults it into this process, and keeps it while this
 * process is a member, so that tensors of any size fit without the pool growing. Members with the
 * same placement and pinning share it, and on a GPU all do. Errors: as accel_tensor_new(). */
accel_status accel_device_reserve(const accel_device *device, size_t bytes);

ACCEL_END_DECLS

#endif
