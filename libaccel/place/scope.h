/* Device scopes, whole. */
#ifndef ACCEL_PLACE_SCOPE_H
#define ACCEL_PLACE_SCOPE_H

#include <accel/device_scope.h>

#include "domain/device_scope.h"

struct accel_device_scope {
    struct device_scope base;
    const char *uuid; /* its own or inherited, or NULL; with one, the fields say GPU and no id */
    accel_device_scope *outer;
    accel_device_fields named;        /* by this scope itself */
    char named_uuid[48];              /* likewise, or "" */
    accel_device_scope_options given; /* likewise */
    accel_device_scope_options options;
    struct name_text name;
    struct task_link *links; /* only in the outermost, which keeps them for all */
};

static inline accel_device_scope *innermost_scope(void)
{
    return (accel_device_scope *)device_scope;
}

extern const struct placement_hooks placement_hooks;

/* INVALID_ARGUMENT unless the type is unset, CPU or GPU. */
accel_status check_device_type(const accel_device_fields *fields);

/* The device of this process that the type and id mean. NULL on failure. */
const accel_device *device_of_fields(accel_context *context, const accel_device_fields *fields);

/* The scope's UUID, if it stands for the device of those fields, which the scope has filled. */
const char *scope_uuid_for(const accel_device_scope *scope, const accel_device_fields *fields);

#endif
