#include "shm/subscription.h"

static enum delivery publish(const struct subscription *subscription, uint32_t index,
                             uint64_t *cursor)
{
    struct ring_place place;
    do {
        bool has_slot = ring_find(&subscription->ring, ACCEL_SHM_SENDERS, &place);
        if (subscription_state(subscription) == ACCEL_SHM_VACANT)
            return DELIVERY_UNWANTED;
        if (!has_slot)
            return DELIVERY_NO_SLOT;
    } while (!ring_commit(&subscription->ring, ACCEL_SHM_SENDERS, place, place.slot + index));
    *cursor = place.cursor;
    return DELIVERY_MADE;
}

enum delivery subscription_push(struct actor *actor, const struct subscription *subscription,
                                uint32_t index, uint64_t *cursor)
{
    intent_announce(actor, 0, index);
    record_increment(actor, index);
    enum delivery delivery = publish(subscription, index, cursor);
    if (unlikely(delivery != DELIVERY_MADE))
        record_decrement(actor, 0, index);
    intent_retract(actor, 0);
    return delivery;
}

void subscription_end(struct actor *actor, struct accel_shm_name *name, const struct ring *ring)
{
    struct ring_place last;
    atomic_store(&name->subscriber, ACCEL_SHM_VACANT);
    bool has_slot = ring_find(ring, ACCEL_SHM_SENDERS, &last);
    ring_empty(actor, ring);
    /* As if it had been filled and emptied. If a late sender was first, that is emptied. */
    if (has_slot)
        ring_commit(ring, ACCEL_SHM_SENDERS, last, last.slot + ACCEL_SHM_SLOT_STEP);
    ring_empty(actor, ring);
}
