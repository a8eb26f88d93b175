/* Variant: a tensor of dtype ACCEL_VARIANT and rank 0, whose value is a list or dict of tensors.
 * Given a tensor that is no variant, each function here fails with INVALID_ARGUMENT. Tapes record
 * making a variant and getting or taking its items; setting one is a mutation, which they do not
 * record. */
#ifndef ACCEL_VARIANT_H
#define ACCEL_VARIANT_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

/* The most items in one variant, and the most levels of variants in one another. */
enum { ACCEL_VARIANT_MAX_ITEMS = 1 << 20, ACCEL_VARIANT_MAX_DEPTH = 32 };

/* A list that shares its items' storage. INVALID_ARGUMENT for an item of another domain, or past
 * the limits above. */
accel_tensor *accel_variant_list(accel_context *context, size_t count, accel_tensor *const *items);

/* The same for a dict, which keeps the order given and copies its keys. A repeated key is
 * INVALID_ARGUMENT. */
accel_tensor *accel_variant_dict(accel_context *context, size_t count, const char *const *keys,
                                 accel_tensor *const *items);

/* The number of items, and whether they have keys; 0 and false on failure. */
size_t accel_variant_count(const accel_tensor *variant);
bool accel_variant_is_dict(const accel_tensor *variant);

/* A dict's key, borrowed until the handle is released or mutated. INVALID_ARGUMENT for a list, or
 * past the last item. */
const char *accel_variant_key(const accel_tensor *variant, size_t index);

/* A new handle on an item of a list or dict. INVALID_ARGUMENT past the last. */
accel_tensor *accel_variant_at(const accel_tensor *variant, size_t index);

/* A new handle on a dict's item, in logarithmic time. NOT_FOUND if it has no such key. */
accel_tensor *accel_variant_get(const accel_tensor *variant, const char *key);

/* Replaces a dict's item, or adds it at the end. Other holders keep the old value. It copies the
 * list of references and no payload. Errors: as accel_variant_dict(). */
accel_status accel_variant_set(accel_tensor *variant, const char *key, accel_tensor *item);

/* The same by position, for a list or dict. INVALID_ARGUMENT past the last item. */
accel_status accel_variant_set_at(accel_tensor *variant, size_t index, accel_tensor *item);

/* Stores a new handle on every item in items[0..count), and leaves this handle an empty list or
 * dict. If it was the variant's only holder, the variant holds the items no longer, so they can be
 * written without a copy. INVALID_ARGUMENT unless count is the variant's. */
accel_status accel_variant_take(accel_tensor *variant, size_t count, accel_tensor **items);

ACCEL_END_DECLS

#endif
