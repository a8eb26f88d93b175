/* Variants, as the later layers see them. No tape records any of this.
 *
 * Where a parameter is called `variant` or `dict`, the tensor has passed the check of that name. */
#ifndef ACCEL_TENSOR_VARIANT_H
#define ACCEL_TENSOR_VARIANT_H

#include <accel/variant.h>

#include "tensor/pack.h"

accel_status variant_check(const accel_tensor *tensor);
accel_status variant_check_dict(const accel_tensor *tensor);
accel_status variant_check_index(const accel_tensor *tensor, size_t index);
accel_status variant_check_count(size_t count);

/* For work that visits every item at every level, of any tensor: holds their number to one
 * variant's limit. A few variants that each hold the next twice have more than memory has room for.
 */
accel_status variant_check_total(const accel_tensor *tensor);

static inline size_t variant_count(const accel_tensor *variant)
{
    return tensor_record(variant)->dims[0];
}

bool variant_is_dict(const accel_tensor *variant);
const char *variant_key(const accel_tensor *dict, size_t index);

/* The key's index, or the dict's count if it is not there. */
size_t variant_find(const accel_tensor *dict, const char *key);

/* Whether two variants are lists of one length, or dicts with the same keys in the same order. */
bool variant_same_outline(const accel_tensor *a, const accel_tensor *b);

accel_tensor *variant_item(const accel_tensor *variant, size_t index);

/* A dict, or a list if `keys` is NULL. No item may be NULL. */
accel_tensor *variant_new(accel_context *context, size_t count, const char *const *keys,
                          accel_tensor *const *items);

/* A variant with the same outline and these items. */
accel_tensor *variant_like(const accel_tensor *variant, accel_tensor *const *items);

/* A new dict with that item replaced, or added at the end. */
accel_tensor *variant_with(const accel_tensor *dict, const char *key, const accel_tensor *item);

#endif
