/* Device scope: says where a thread's ops run, in this process or in another task of the domain.
 *
 *     accel_device_scope *scope = accel_device_scope_begin("/task:1/device:GPU:0", NULL);
 *     accel_tensor *y = accel_matmul(x, w);   // computed by task 1, on its GPU:0
 *     accel_device_scope_end(scope);
 *
 * Scopes nest, and an inner one overrides only the fields that it names. What none names is taken
 * from the address space of the tensors' context.
 *
 * If the scope names a type or an id, an op computes on that device, and its inputs are first moved
 * there as by accel_to_device(). Views, reshapes and indices stay where they are, and a device that
 * is given as an argument wins. A type alone means GPU:0 or the thread's node; an id alone, a node.
 *
 * If the scope names another task, that task runs each op, on the same storage, and the call waits
 * for it. It also does the GPU's part of accel_scalar() and of accel_tensor_new(), _zeros(),
 * _from_data(), _from_strided(), _copy() and _to_data(), so the caller needs no CUDA. All of them
 * can then fail with NOT_FOUND if there is no such task or it serves no ops, PEER_DIED or CLOSED if
 * it has stopped, TIMED_OUT and INTERRUPTED; and an op with FAILED_PRECONDITION if a tape would
 * record it.
 *
 * Variables, optimizers, files, backward passes and callbacks are outside every device scope. */
#ifndef ACCEL_DEVICE_SCOPE_H
#define ACCEL_DEVICE_SCOPE_H

#include <accel/device.h>

ACCEL_BEGIN_DECLS

typedef struct accel_device_scope accel_device_scope;

/* For waits on another task. A field that is zero has the enclosing scope's value. */
typedef struct accel_device_scope_options {
    size_t size;
    int64_t timeout_ns; /* for each op; by default ACCEL_FOREVER */
    /* Asked every 100 ms by the waiting thread, with `state`. True ends the wait: INTERRUPTED. */
    bool (*is_interrupted)(void *state);
    void *state;
} accel_device_scope_options;

/* Begins a scope for the calling thread, which must end it. `name` is a full or local name, as in
 * <accel/device_name.h>, or a GPU's UUID, which the scope's name shows as "GPU:*". Whether that
 * device exists is found out when it is used.
 *
 * Errors: INVALID_ARGUMENT for a malformed name, a type other than CPU and GPU, or bad options. */
accel_device_scope *accel_device_scope_begin(const char *name,
                                             const accel_device_scope_options *options);

/* Ends and frees the scope. Any inside it go on without its fields. FAILED_PRECONDITION unless it
 * is in force in this thread. */
accel_status accel_device_scope_end(accel_device_scope *scope);

/* What the thread's scopes name together, or "". It lasts until one of them begins or ends. */
const char *accel_device_scope_name(void);

/* Sets the thread's scopes aside, until resume is given the result, which is NULL if there are
 * none. Scopes begun in between must have ended by then. Neither can fail. */
accel_device_scope *accel_device_scope_suspend(void);
void accel_device_scope_resume(accel_device_scope *suspended);

ACCEL_END_DECLS

#endif
