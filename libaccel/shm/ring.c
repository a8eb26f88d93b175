#include "shm/ring.h"

struct ring_place ring_catch_up(const struct ring *ring, enum accel_shm_side side,
                                struct ring_place from)
{
    /* One lap is enough unless others keep overtaking. The limit is for the daemon, which must get
     * through a damaged ring too. */
    uint64_t steps_left = 2 * (uint64_t)ring->capacity + (1 << 20);
    struct ring_place place = from;
    do {
        bool is_filled = side == ACCEL_SHM_SENDERS && slot_record(place.slot) != 0;
        uint64_t passed_lap = ring_lap(place.slot) - (is_filled ? 0 : ACCEL_SHM_SLOT_STEP);
        place.cursor = ring_after(ring, passed_lap + slot_record(place.cursor));
        place.slot = atomic_load(ring_slot(ring, place.cursor));
    } while (ring_is_passed(side, place) && --steps_left > 0);
    return place;
}

bool ring_push_further(const struct ring *ring, uint32_t index, uint64_t *used_cursor)
{
    struct ring_place place;
    while (ring_find(ring, ACCEL_SHM_SENDERS, &place)) {
        if (used_cursor)
            *used_cursor = place.cursor;
        if (ring_commit(ring, ACCEL_SHM_SENDERS, place, place.slot + index))
            return true;
    }
    return false;
}

bool ring_discard(struct actor *actor, const struct ring *ring, struct ring_place place)
{
    uint32_t index = slot_record(place.slot);
    if (!record_exists(actor->region, index))
        return ring_consume(ring, place);
    intent_announce(actor, 0, index);
    bool discarded = ring_consume(ring, place);
    if (discarded)
        record_decrement(actor, 0, index);
    intent_retract(actor, 0);
    return discarded;
}

void ring_empty(struct actor *actor, const struct ring *ring)
{
    struct ring_place place;
    for (uint32_t left = ring->capacity; left > 0 && ring_find(ring, ACCEL_SHM_RECEIVERS, &place);
         left--)
        ring_discard(actor, ring, place);
}

uint64_t ring_passed(const struct ring *ring, enum accel_shm_side side)
{
    struct ring_place next;
    ring_find(ring, side, &next);
    return next.cursor / ACCEL_SHM_SLOT_STEP * ring->capacity + slot_record(next.cursor);
}

uint32_t ring_length(const struct ring *ring)
{
    struct ring_place oldest;
    struct ring_place next;
    if (!ring_find(ring, ACCEL_SHM_RECEIVERS, &oldest))
        return 0;
    ring_find(ring, ACCEL_SHM_SENDERS, &next);
    uint64_t laps = (ring_lap(next.cursor) - ring_lap(oldest.cursor)) / ACCEL_SHM_SLOT_STEP;
    uint64_t length = laps * ring->capacity + slot_record(next.cursor) - slot_record(oldest.cursor);
    return (uint32_t)min_u64(max_u64(length, 1), ring->capacity);
}
