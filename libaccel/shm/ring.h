/* A bounded queue of references for any number of senders and receivers.
 *
 * A slot is (lap, record). One CAS from (L, 0) to (L, r) publishes and one from there to (L + 1, 0)
 * consumes, so nobody is ever halfway through a slot, and nobody waits for a dead process. The two
 * pair with each other, and being seq_cst also with the arming of a bell. Cursors are (lap, index)
 * and only say where to start looking: a release store pairs with the next acquire load, and a
 * stale one is corrected from the slot's lap. */
#ifndef ACCEL_SHM_RING_H
#define ACCEL_SHM_RING_H

#include "shm/record.h"

struct ring {
    accel_shm_slot *slots;
    struct accel_shm_hot_word *cursor; /* one for each side */
    uint32_t capacity;
};

/* A slot as it was seen, and the cursor that stands for it. */
struct ring_place {
    uint64_t cursor;
    uint64_t slot;
};

static inline uint64_t ring_lap(uint64_t word)
{
    return word - slot_record(word);
}

static inline accel_shm_slot *ring_slot(const struct ring *ring, uint64_t cursor)
{
    return &ring->slots[slot_record(cursor)];
}

static inline uint64_t ring_after(const struct ring *ring, uint64_t cursor)
{
    return slot_record(cursor) + 1 < ring->capacity ? cursor + 1
                                                    : ring_lap(cursor) + ACCEL_SHM_SLOT_STEP;
}

/* From a slot that this side has already passed, the side's next one. */
struct ring_place ring_catch_up(const struct ring *ring, enum accel_shm_side side,
                                struct ring_place from);

/* Whether the slot is the one that this side is to change next: of its lap, and empty or not. */
static inline bool ring_is_ready(enum accel_shm_side side, struct ring_place place)
{
    uint64_t above_lap = place.slot - ring_lap(place.cursor);
    return side == ACCEL_SHM_SENDERS ? above_lap == 0 : above_lap - 1 < ACCEL_SHM_SLOT_STEP - 1;
}

/* Whether this side has already changed the slot. Laps wrap, so their difference decides. */
static inline bool ring_is_passed(enum accel_shm_side side, struct ring_place place)
{
    int64_t ahead = (int64_t)(ring_lap(place.slot) - ring_lap(place.cursor));
    return ahead > 0 || (ahead == 0 && side == ACCEL_SHM_SENDERS && slot_record(place.slot) != 0);
}

static inline uint64_t ring_cursor(const struct ring *ring, enum accel_shm_side side)
{
    uint64_t cursor = atomic_load_explicit(&ring->cursor[side].word, memory_order_acquire);
    /* The daemon must not follow one that a member has damaged. */
    return likely(slot_record(cursor) < ring->capacity) ? cursor : ring_lap(cursor);
}

/* Finds this side's next place, and says whether it has room for a sender, or a record for a
 * receiver. */
static inline bool ring_find(const struct ring *ring, enum accel_shm_side side,
                             struct ring_place *place)
{
    place->cursor = ring_cursor(ring, side);
    place->slot = atomic_load(ring_slot(ring, place->cursor));
    if (!ring_is_ready(side, *place) && unlikely(ring_is_passed(side, *place)))
        *place = ring_catch_up(ring, side, *place);
    return ring_is_ready(side, *place);
}

static inline bool ring_commit(const struct ring *ring, enum accel_shm_side side,
                               struct ring_place place, uint64_t slot)
{
    if (unlikely(!atomic_compare_exchange_strong(ring_slot(ring, place.cursor), &place.slot, slot)))
        return false;
    atomic_store_explicit(&ring->cursor[side].word, ring_after(ring, place.cursor),
                          memory_order_release);
    return true;
}

/* The first try at queueing a record that is announced, and has a count to spare. It assumes that
 * the cursor's slot is empty, since looking would fetch its line twice: once to read, and once more
 * to write. `used_cursor` is as below. */
static ALWAYS_INLINE bool ring_offer(const struct ring *ring, uint32_t index, uint64_t *used_cursor)
{
    uint64_t cursor = ring_cursor(ring, ACCEL_SHM_SENDERS);
    struct ring_place place = {cursor, ring_lap(cursor)};
    if (used_cursor)
        *used_cursor = cursor;
    return ring_commit(ring, ACCEL_SHM_SENDERS, place, place.slot + index);
}

/* ring_push() for an announced and counted record, when the cursor's slot was not free. */
bool ring_push_further(const struct ring *ring, uint32_t index, uint64_t *used_cursor);

/* Queues a record that the caller holds. With `from`, that cell's reference moves into the ring;
 * with NULL, the ring gets a new one. False if the ring is full, and then nothing has changed.
 * `used_cursor`, unless it is NULL, gets the cursor at which a receiver will find the record. */
static inline bool ring_push(struct actor *actor, const struct ring *ring, uint32_t index,
                             accel_shm_cell *from, uint64_t *used_cursor)
{
    intent_announce(actor, 0, index);
    if (from)
        cell_store(from, 0);
    else
        record_increment(actor, index);

    bool pushed =
        likely(ring_offer(ring, index, used_cursor)) || ring_push_further(ring, index, used_cursor);
    if (unlikely(!pushed) && from)
        cell_store(from, index);
    else if (unlikely(!pushed))
        record_decrement(actor, 0, index);
    intent_retract(actor, 0);
    return pushed;
}

/* Empties a place that ring_find() gave, whose record is announced. False if another receiver was
 * first. */
static ALWAYS_INLINE bool ring_consume(const struct ring *ring, struct ring_place place)
{
    return ring_commit(ring, ACCEL_SHM_RECEIVERS, place,
                       ring_lap(place.slot) + ACCEL_SHM_SLOT_STEP);
}

/* Moves the record at a place that ring_find() gave into an empty cell. False if another receiver
 * was first. The caller has synced its region since. */
static ALWAYS_INLINE bool ring_pop(struct actor *actor, const struct ring *ring,
                                   struct ring_place place, accel_shm_cell *into)
{
    uint32_t index = slot_record(place.slot);
    intent_announce(actor, 0, index);
    bool popped = ring_consume(ring, place);
    if (likely(popped))
        cell_store(into, index);
    intent_retract(actor, 0);
    return popped;
}

/* As ring_pop(), but releases the record. */
bool ring_discard(struct actor *actor, const struct ring *ring, struct ring_place place);

/* Discards what is queued, but no more than the ring can hold, since senders may keep up. */
void ring_empty(struct actor *actor, const struct ring *ring);

/* How many slots this side has passed since the ring was made. */
uint64_t ring_passed(const struct ring *ring, enum accel_shm_side side);

/* How many records are queued. Under traffic it is an estimate. */
uint32_t ring_length(const struct ring *ring);

#endif
