/* A subscriber's ring, which any number of senders fill while subscribers come and go.
 *
 * A ring stays until its channel goes, so no sender is ever left in freed memory. Between two
 * subscribers it is vacant. A sender finds its place, loads `subscriber`, and then makes its CAS.
 * The daemon clears `subscriber`, and then uses up the one place that a sender can have found. All
 * are seq_cst, so a late sender's CAS fails, and nothing is left in a vacant ring. */
#ifndef ACCEL_SHM_SUBSCRIPTION_H
#define ACCEL_SHM_SUBSCRIPTION_H

#include "shm/ring.h"

struct subscription {
    struct accel_shm_name *name; /* NULL after the last */
    uint32_t index;
    struct ring ring;
};

/* The one that a `next` field names. The caller has synced its region since it loaded the first. */
static inline struct subscription subscription_at(const struct region *region, uint32_t link)
{
    if (link == 0)
        return (struct subscription){0};
    struct accel_shm_name *name = region_name(region, link - 1);
    accel_shm_slot *slots = (accel_shm_slot *)(region->heap + name->ring_offset);
    return (struct subscription){name, link - 1, {slots, name->cursor, name->capacity}};
}

#define FOR_EACH_SUBSCRIPTION(each, region, first)                                                 \
    for (struct subscription each = subscription_at(region, first); (each).name;                   \
         (each) = subscription_at(region, atomic_load(&(each).name->next)))

static inline enum accel_shm_subscriber subscription_state(const struct subscription *subscription)
{
    return atomic_load(&subscription->name->subscriber);
}

/* Whether fewer are queued than the channel's capacity. If not, *oldest is the slot to watch. */
static inline bool subscription_has_room(const struct subscription *subscription,
                                         struct ring_place *oldest)
{
    const struct ring *ring = &subscription->ring;
    struct ring_place next;
    ring_find(ring, ACCEL_SHM_SENDERS, &next);
    oldest->cursor = next.cursor + ACCEL_SHM_SPARE_SLOTS;
    if (slot_record(oldest->cursor) >= ring->capacity)
        oldest->cursor += ACCEL_SHM_SLOT_STEP - ring->capacity;
    oldest->slot = atomic_load(ring_slot(ring, oldest->cursor));
    return ring_is_ready(ACCEL_SHM_SENDERS, *oldest) || ring_is_passed(ACCEL_SHM_SENDERS, *oldest);
}

enum delivery { DELIVERY_MADE, DELIVERY_UNWANTED, DELIVERY_NO_SLOT };

/* Queues a new reference to a record that the caller holds, in a spare slot if need be. *cursor
 * gets where it went. */
enum delivery subscription_push(struct actor *actor, const struct subscription *subscription,
                                uint32_t index, uint64_t *cursor);

/* Makes the ring vacant, and empty for good. Safe to repeat, and on damaged memory. */
void subscription_end(struct actor *actor, struct accel_shm_name *name, const struct ring *ring);

#endif
