/* A value's dense tensors, depth first: itself, or all that are in a variant and those it holds.
 * Errors are set but not reported. */
#ifndef ACCEL_VARIABLE_LEAVES_H
#define ACCEL_VARIABLE_LEAVES_H

#include "tensor/tensor.h"

struct leaf {
    accel_tensor *value;
    accel_tensor *partner;     /* what is at the same place in another value, or NULL */
    accel_tensor *replacement; /* NULL at first; the caller may set it, and the list then owns it */
    bool is_exclusive;         /* only the value's one handle leads to its storage */
};

/* It starts zeroed, and can be filled again after leaves_clear(). */
struct leaves {
    struct leaf *at;
    size_t count, room;
    bool is_dense; /* the one leaf borrows the handles that it was given */
    bool has_gaps; /* the partner has an empty list where the value has something else */
};

/* `partner` is NULL, or has the value's structure apart from gaps: else INVALID_ARGUMENT, whose
 * text calls it by that role. Both must outlast the list, which needs clearing even on failure. */
accel_status leaves_collect(struct leaves *leaves, accel_tensor *value, accel_tensor *partner,
                            const char *role);

/* The same, but the partner must match exactly: no gaps, and the same dtypes and shapes. */
accel_status leaves_collect_alike(struct leaves *leaves, accel_tensor *value, accel_tensor *partner,
                                  const char *role);

/* INVALID_ARGUMENT unless `other`, which has that role, has the dtype and shape of leaf `index`. */
accel_status leaves_check_like(const struct leaves *leaves, size_t index, const accel_tensor *other,
                               const char *role);

/* A new handle on a value like the one collected, made of the replacements where there are any,
 * and otherwise of the leaves' own storage. NULL on failure. */
accel_tensor *leaves_rebuild(const struct leaves *leaves, const accel_tensor *value,
                             accel_context *context);

/* Whether a caller's tensor can be written where it is: it is exclusive, or aliased and without
 * overlaps. */
bool leaf_is_writable(const accel_tensor *tensor, bool is_exclusive);

void leaves_clear(struct leaves *leaves);
void leaves_free(struct leaves *leaves);

#endif
