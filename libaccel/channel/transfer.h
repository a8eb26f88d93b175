/* What sending and receiving share: waiting for a place in the ring, and waking the other side. */
#ifndef ACCEL_CHANNEL_TRANSFER_H
#define ACCEL_CHANNEL_TRANSFER_H

#include "channel/broadcast.h"

static inline struct wait channel_begin_wait(accel_channel *channel, enum accel_shm_side side,
                                             int64_t timeout_ns)
{
    return wait_begin(&channel->endpoint.name->bell[side], &channel->waiter, timeout_ns);
}

/* Watches a place that is not ready for a moment, and says whether it is ready then. */
static ALWAYS_INLINE bool channel_watch(accel_channel *channel, enum accel_shm_side side,
                                        int64_t timeout_ns, struct ring_place *place)
{
    place->slot = waiter_spin(&channel->waiter, timeout_ns,
                              ring_slot(&channel->ring, place->cursor), place->slot);
    return ring_is_ready(side, *place);
}

/* Waits until this side has a place in the ring. */
accel_status channel_await_place(accel_channel *channel, enum accel_shm_side side,
                                 struct wait *wait, struct ring_place *place);

static inline bool channel_has_waiters(const accel_channel *channel, enum accel_shm_side side)
{
    return unlikely(bell_has_waiters(&channel->endpoint.name->bell[side]));
}

void channel_wake(accel_channel *channel, enum accel_shm_side side);

/* The hooks' number for the message at that cursor. */
uint64_t channel_message_at(const accel_channel *channel, uint64_t cursor);

#endif
