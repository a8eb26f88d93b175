/* A context's cache of scalar constants, so that equal ones share a block. It is direct-mapped, and
 * each entry has one handle's count on its hold. */
#ifndef ACCEL_DOMAIN_CONSTANTS_H
#define ACCEL_DOMAIN_CONSTANTS_H

#include <accel/context.h>

enum { CONSTANT_SLOT_BITS = 5, CONSTANT_SLOTS = 1 << CONSTANT_SLOT_BITS };

struct constant_key {
    uint64_t bits; /* of the value as a double */
    uint32_t pool, dtype;
};

struct constant {
    struct constant_key key;
    struct hold *hold; /* NULL in an empty slot */
};

/* These two never wait: while another thread has the context's lock, the cache is left out. */

/* The constant's hold, with a handle's count for the caller, or NULL. */
struct hold *constants_find(accel_context *context, struct constant_key key);

/* Remembers a hold whose block has that value, in place of whichever had its slot. */
void constants_add(accel_context *context, struct constant_key key, struct hold *hold);

/* Empties the cache. Needs the context's lock. */
void constants_clear(accel_context *context);

#endif
