/* A variable handle, and the two kinds of storage behind it. */
#ifndef ACCEL_VARIABLE_VARIABLE_H
#define ACCEL_VARIABLE_VARIABLE_H

#include <accel/variable.h>

#include "domain/endpoint.h"
#include "shm/bell.h"
#include "tensor/tensor.h"

/* These set the last error without reporting it, and no scope adopts what they return. */
struct variable_kind {
    accel_tensor *(*read)(accel_variable *variable, uint64_t *version);
    accel_status (*assign)(accel_variable *variable, const accel_tensor *value);
    accel_status (*add)(accel_variable *variable, const accel_tensor *delta);
    void (*close)(accel_variable *variable); /* frees the handle too */
};

/* The first member of each kind's own struct. */
struct accel_variable {
    const struct variable_kind *kind;
    accel_context *context;
    accel_shm_slot *slot; /* its version, and a record unless it is unassigned */
    struct accel_shm_bell *bell;
    struct waiter waiter;
    struct short_text label; /* for messages */
};

/* Each sets kind, slot, bell and label. NULL on failure. */
accel_variable *named_variable_open(accel_context *context, const char *name);
accel_variable *private_variable_open(accel_context *context);

accel_status variable_fail_unassigned(const accel_variable *variable);
accel_status variable_check_dtype(const accel_variable *variable, accel_dtype held,
                                  accel_dtype given);
accel_status variable_check_delta(const accel_variable *variable, const accel_tensor *value,
                                  const accel_tensor *delta);

/* value + delta in new storage, for a delta that has passed that check. NULL on failure. */
accel_tensor *variable_sum(const accel_tensor *value, const accel_tensor *delta);

#endif
