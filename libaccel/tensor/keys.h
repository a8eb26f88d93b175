/* A dict's keys: one immutable block, shared by the versions of a dict that have the same keys. */
#ifndef ACCEL_TENSOR_KEYS_H
#define ACCEL_TENSOR_KEYS_H

#include "domain/context.h"

/* A hold on a new block of these keys. NULL if one is NULL or repeated, or there is no room. */
struct hold *keys_create(accel_context *context, size_t count, const char *const *keys);

static inline const char *keys_at(const struct accel_shm_key *block, size_t index)
{
    return (const char *)block + block[index].text_offset;
}

/* The index of a key, or `count` if it is not there. */
size_t keys_find(const struct accel_shm_key *block, size_t count, const char *key);

#endif
