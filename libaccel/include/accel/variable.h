/* Variable: a versioned, copy-on-write slot that holds one tensor, dense or variant.
 *
 * Reads are snapshots, which no later write changes. The version is 0 before the first assignment,
 * and each write adds one; it never goes back while any handle is open. A named variable keeps its
 * value when every handle is closed, and never makes a reader wait. Threads may share a handle. */
#ifndef ACCEL_VARIABLE_H
#define ACCEL_VARIABLE_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_variable accel_variable;

/* Opens the variable, creating it unassigned if need be. The caller closes the result. Names are as
 * for channels; NULL makes a variable private to this handle.
 *
 * Errors: INVALID_ARGUMENT for a bad name; FAILED_PRECONDITION if the name is of another kind. */
accel_variable *accel_variable_open(accel_context *context, const char *name);

/* Frees the handle, and a private variable's value. */
void accel_variable_close(accel_variable *variable);

/* Properties, which are NULL, false and 0 on failure. The name is borrowed until the handle is
 * closed, and NULL for a private variable. */
const char *accel_variable_name(const accel_variable *variable);
bool accel_variable_is_assigned(const accel_variable *variable);
uint64_t accel_variable_version(const accel_variable *variable);

/* Whether a read through this handle makes the recording tapes watch the variable. It is true
 * at first. */
accel_status accel_variable_set_trainable(accel_variable *variable, bool trainable);

/* Whether assignments through this handle must keep the value's shape: for a variant, its structure
 * and every item's dtype and shape. False at first. */
accel_status accel_variable_set_fixed_shape(accel_variable *variable, bool fixed);

/* Reading. Each fails with FAILED_PRECONDITION if the variable is unassigned. */

/* A new handle on the value, with its version in *version unless that is NULL. */
accel_tensor *accel_variable_read(accel_variable *variable, uint64_t *version);

/* Copies one whole version into the caller's tensors, at their present addresses: a dense value
 * into one, and a variant's dense items, depth first, into one each. They may be on any device.
 *
 * *version is the version that the tensors hold: 0, or what an earlier call stored there if they
 * have not been written since. Only items that have changed since this handle's previous call are
 * then copied, to which end it holds that call's items. With a NULL `version` it copies all and
 * holds none.
 *
 * Errors: INVALID_ARGUMENT unless the count, dtypes and shapes match, or if different items have
 * one destination; FAILED_PRECONDITION for a tensor that cannot be written in place, since it has
 * another holder or its elements overlap. */
accel_status accel_variable_read_into(accel_variable *variable, size_t count,
                                      accel_tensor *const *tensors, uint64_t *version);

/* A new handle that stands for the variable in accel_tape_watch(), and as a source, whose gradient
 * is the sum over all recorded reads through `variable`. It holds the value as a read does, so
 * release it before an update that should be in place. */
accel_tensor *accel_variable_source(accel_variable *variable);

/* Assigning. The shape may change unless it is fixed; the dtype may not.
 *
 * Errors: INVALID_ARGUMENT for such a change, or a tensor of another domain. */

/* Makes the variable share the value's storage, without copying. If that is aliased, its holders'
 * writes show in every read, and count as no version. */
accel_status accel_variable_assign(accel_variable *variable, accel_tensor *value);

/* The same if the version is `expected_version`; 0 matches any unassigned variable too. *assigned
 * says whether it was: losing the race is no error. */
accel_status accel_variable_compare_assign(accel_variable *variable, uint64_t expected_version,
                                           accel_tensor *value, bool *assigned);

/* Assigns a copy of the elements, of a variant's items too, so that the caller stays its tensor's
 * only holder. The value may be of another domain. A private variable reuses its storage if it is
 * the only holder, the shapes are the same, and both are on the host or on one GPU. */
accel_status accel_variable_assign_copy(accel_variable *variable, accel_tensor *value);

/* Updating. Updates that race all count. A private variable that is its storage's only holder is
 * updated in place; any other gets new storage.
 *
 * Errors: FAILED_PRECONDITION if unassigned; INVALID_ARGUMENT for a device, dtype, shape, axis or
 * index that does not fit. Indices may be on any device. Nothing broadcasts. */

/* Adds or subtracts a tensor of the value's shape and dtype, which must be one that
 * accel_add() takes. */
accel_status accel_variable_assign_add(accel_variable *variable, accel_tensor *delta);
accel_status accel_variable_assign_sub(accel_variable *variable, accel_tensor *delta);

/* The same at the positions that the indices pick along an axis, as in accel_scatter_add(). */
accel_status accel_variable_scatter_add(accel_variable *variable, accel_tensor *indices,
                                        accel_tensor *updates, int axis);
accel_status accel_variable_scatter_sub(accel_variable *variable, accel_tensor *indices,
                                        accel_tensor *updates, int axis);

/* Overwrites those positions, for any dtype but variant. Of repeated indices, the last wins. */
accel_status accel_variable_scatter_assign(accel_variable *variable, accel_tensor *indices,
                                           accel_tensor *updates, int axis);

/* As accel_variant_set(), on a value that is a dict: it shares the item and copies no payload. */
accel_status accel_variable_assign_item(accel_variable *variable, const char *key,
                                        accel_tensor *item);

/* What became of the storage in each write through one handle. */
typedef struct accel_write_counters {
    size_t size;        /* the caller sets this */
    uint64_t adopted;   /* the variable shares the caller's */
    uint64_t reused;    /* it wrote over its own */
    uint64_t allocated; /* it wrote into new storage; for a variant, at least one item */
} accel_write_counters;

/* Fills in as much of *counters as its size field covers. */
accel_status accel_variable_counters(const accel_variable *variable,
                                     accel_write_counters *counters);

/* Waits until the variable has a value whose version is above newer_than.
 *
 * Errors: TIMED_OUT; INTERRUPTED; UNAVAILABLE if the domain was stopped. */
accel_status accel_variable_wait(accel_variable *variable, uint64_t newer_than, int64_t timeout_ns);

/* As accel_channel_interrupt(). */
void accel_variable_interrupt(accel_variable *variable);

/* Makes the variable unassigned, for every handle, so that it can take any dtype again. That counts
 * as a version, unless it was unassigned already. */
accel_status accel_variable_clear(accel_variable *variable);

/* Flags of accel_variable_remove(). */
enum { ACCEL_VARIABLE_MISSING_OK = 1 };

/* Clears a variable by name. The name itself is free once no handle is open.
 *
 * Errors: NOT_FOUND if no variable of that name is assigned, unless the flag above is given;
 * otherwise as accel_variable_open(). */
accel_status accel_variable_remove(accel_context *context, const char *name, unsigned flags);

/* The names of the domain's assigned variables in strcmp() order, and then NULL. The caller frees
 * the array and its strings with one free(). */
char **accel_variable_list(accel_context *context);

ACCEL_END_DECLS

#endif
