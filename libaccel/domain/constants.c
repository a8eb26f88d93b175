#include "domain/constants.h"

#include <string.h>

#include "domain/hold.h"

/* Round numbers differ only in their top bits, so those are folded down before the product. */
static struct constant *slot_of(accel_context *context, struct constant_key key)
{
    uint64_t mixed = key.bits ^ key.bits >> 40 ^ (uint64_t)key.pool << 32 ^ key.dtype;
    return &context->constants[mixed * 0x9e3779b97f4a7c15 >> (64 - CONSTANT_SLOT_BITS)];
}

struct hold *constants_find(accel_context *context, struct constant_key key)
{
    if (pthread_mutex_trylock(&context->lock) != 0)
        return NULL;
    const struct constant *slot = slot_of(context, key);
    struct hold *hold = memcmp(&slot->key, &key, sizeof key) == 0 ? slot->hold : NULL;
    if (hold)
        hold_retain(hold);
    pthread_mutex_unlock(&context->lock);
    return hold;
}

void constants_add(accel_context *context, struct constant_key key, struct hold *hold)
{
    if (pthread_mutex_trylock(&context->lock) != 0)
        return;
    struct constant *slot = slot_of(context, key);
    struct hold *evicted = NULL;
    if (!context->closed) { /* or the cache would keep the membership for ever */
        evicted = slot->hold;
        *slot = (struct constant){key, hold};
        hold_retain(hold);
    }
    pthread_mutex_unlock(&context->lock);
    if (evicted)
        hold_release(context, evicted);
}

void constants_clear(accel_context *context)
{
    for (size_t i = 0; i < CONSTANT_SLOTS; i++) {
        struct hold *hold = context->constants[i].hold;
        context->constants[i].hold = NULL;
        if (hold && hold_drop_handle(hold))
            hold_release_locked(context, hold);
    }
}
