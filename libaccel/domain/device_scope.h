/* The thread's device scopes, as the layers below place/ see them. */
#ifndef ACCEL_DOMAIN_DEVICE_SCOPE_H
#define ACCEL_DOMAIN_DEVICE_SCOPE_H

#include <accel/tensor.h>

#include "domain/context.h"

struct op_call;

/* Each gives a new handle that no scope has adopted, or NULL with an error that is not reported. */
struct placement_hooks {
    accel_tensor *(*run_op)(const struct op_call *call);
    /* These two are only for a scope that names another task. */
    accel_tensor *(*create)(const accel_device *device, accel_dtype dtype, int ndim,
                            const int64_t *shape, bool zeroed);
    accel_tensor *(*copy)(const accel_tensor *tensor, const accel_device *device);
};

struct device_scope {
    const struct placement_hooks *hooks;
    accel_device_fields fields; /* its own, and those of the scopes around it */
};

/* The innermost, or NULL. Testing it is all that an op pays outside a scope. */
extern THREAD_LOCAL struct device_scope *device_scope;

/* Whether those fields name a task other than the context's own. */
bool fields_are_remote(const accel_device_fields *fields, const accel_context *context);

/* Whether the device is a GPU that another task is to drive for this thread. */
static inline bool device_is_driven_remotely(const accel_device *device)
{
    return unlikely(device_is_gpu(device)) && device_scope &&
           fields_are_remote(&device_scope->fields, device->context);
}

#endif
