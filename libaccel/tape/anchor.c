#include "tape/anchor.h"

#include "tape/primitives.h"

accel_status anchor_lend(struct anchor *anchor, accel_tensor *handle)
{
    struct identity *identity = identity_ensure(&anchor->identity, true);
    if (!identity)
        return error_status();
    identity_lend(identity, handle);
    return ACCEL_OK;
}

static accel_status watch_and_record(accel_tensor *source, bool trainable, accel_tensor *value)
{
    if (trainable) {
        graph_lock();
        accel_status status = tape_watch_variable(source);
        graph_unlock();
        if (status != ACCEL_OK)
            return status;
    }
    return record_copy("variable read", source, value);
}

accel_status anchor_record_read(struct anchor *anchor, bool trainable, accel_tensor *value)
{
    if (!tape_can_track(value->dtype))
        return ACCEL_OK;
    accel_tensor *source = tensor_share(value);
    if (!source)
        return error_status();
    accel_status status = anchor_lend(anchor, source);
    if (status == ACCEL_OK)
        status = watch_and_record(source, trainable, value);
    accel_tensor_release(source);
    return status;
}

void anchor_release(struct anchor *anchor)
{
    /* Pairs with the release in identity_ensure(). */
    struct tensor_identity *identity =
        atomic_exchange_explicit(&anchor->identity, NULL, memory_order_acquire);
    if (identity)
        identity->detach(identity, false);
}
