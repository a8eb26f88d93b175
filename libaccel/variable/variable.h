/* A variable handle, and the kinds of storage behind it.
 *
 * The functions here set the last error without reporting it, and no scope adopts their results. */
#ifndef ACCEL_VARIABLE_VARIABLE_H
#define ACCEL_VARIABLE_VARIABLE_H

#include <accel/variable.h>

#include "domain/endpoint.h"
#include "shm/bell.h"
#include "tape/anchor.h"
#include "tensor/tensor.h"

struct variable_write;
struct mirror;

/* The last four are the steps of variable/write.h. */
struct variable_kind {
    accel_tensor *(*read)(accel_variable *variable, uint64_t *version);
    void (*close)(accel_variable *variable); /* frees the handle too */
    accel_status (*begin)(struct variable_write *write);
    accel_status (*stage)(struct variable_write *write);
    bool (*commit)(struct variable_write *write);
    void (*end)(struct variable_write *write);
};

enum storage_fate { STORAGE_ADOPTED, STORAGE_REUSED, STORAGE_ALLOCATED, STORAGE_DROPPED };

/* The first member of each kind's own struct, which starts zeroed. */
struct accel_variable {
    const struct variable_kind *kind;
    accel_context *context;
    accel_shm_slot *slot; /* its version, and a record unless it is unassigned */
    struct accel_shm_bell *bell;
    const char *name;
    const accel_device *replica_device; /* NULL unless it reads through a replica */
    bool is_read_from_slot;             /* it is named, and no replica */
    uint32_t origin_label;              /* of a named one; see shm/origin.h */
    uint64_t lock_rank; /* whoever locks several goes from the highest down; 0 if it has no lock */
    struct waiter waiter;
    struct anchor anchor;
    _Atomic(struct mirror *) mirror; /* threads pass it on by seq_cst exchanges */
    /* These three are relaxed, with no partner: nothing else depends on them. */
    atomic_bool is_trainable, has_fixed_shape;
    _Atomic uint64_t writes[STORAGE_DROPPED + 1];
    struct short_text label; /* for messages */
};

/* As accel_variable_open(). */
accel_variable *variable_open(accel_context *context, const char *name);

/* Each sets kind, slot, bell, name, lock_rank and label. NULL on failure. */
accel_variable *named_variable_open(accel_context *context, const char *name);
accel_variable *private_variable_open(accel_context *context);

accel_status variable_fail_unassigned(const accel_variable *variable);

/* Lets go of what accel_variable_read_into() remembers. */
void variable_forget_mirror(accel_variable *variable);

/* Starts a public function: whether the handle is NULL or unusable, which is then reported. */
#define REPORT_IF_UNUSABLE(variable)                                                               \
    (REPORT_IF_NULL(variable) || report(__func__, context_check((variable)->context)) != ACCEL_OK)

#endif
