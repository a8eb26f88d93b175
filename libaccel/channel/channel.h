/* A channel handle, shared by the files of this layer. */
#ifndef ACCEL_CHANNEL_CHANNEL_H
#define ACCEL_CHANNEL_CHANNEL_H

#include <accel/channel.h>

#include "domain/endpoint.h"
#include "shm/bell.h"
#include "shm/ring.h"

static_assert(ACCEL_SEND == 1 << ACCEL_SHM_SENDERS && ACCEL_RECV == 1 << ACCEL_SHM_RECEIVERS,
              "a role is its side's bit");

struct accel_channel {
    struct endpoint endpoint;
    struct ring ring;
    unsigned roles; /* 0 on a broadcast channel, so that ordinary ones pay for no other test */
    bool keeps_open;
    bool drops_oldest;
    atomic_bool is_sender_far; /* a hint, so relaxed; see channel/receive.c */
    struct waiter waiter;
    /* Each FIFO, or -1 until it is needed, and the roles for which the user has one. The
     * seq_cst writes that set them pair with other threads' loads. */
    _Atomic int fifo[ACCEL_SHM_FIFOS];
    _Atomic unsigned polled_roles;
    uint32_t capacity;           /* without a subscriber's spare slots */
    struct broadcast *broadcast; /* or NULL */
};

static inline enum accel_shm_side other_side(enum accel_shm_side side)
{
    return side == ACCEL_SHM_SENDERS ? ACCEL_SHM_RECEIVERS : ACCEL_SHM_SENDERS;
}

COLD accel_status channel_lacks_role(const accel_channel *channel, enum accel_shm_side side);

/* Sets the error for a wait of that side's which has ended so. */
COLD accel_status channel_explain(accel_channel *channel, enum accel_shm_side side,
                                  accel_status status, int64_t timeout_ns);

/* For a call in that role, which then goes on to channel_check() and so tests the roles once. */
static inline bool channel_broadcasts(const accel_channel *channel, enum accel_shm_side side)
{
    return unlikely(!(channel->roles & 1U << side)) && channel->broadcast;
}

/* Whether an ordinary channel's handle may act for that side. */
static inline accel_status channel_check(const accel_channel *channel, enum accel_shm_side side)
{
    if (unlikely(!(channel->roles & 1U << side)))
        return channel_lacks_role(channel, side);
    return context_check(channel->endpoint.context);
}

/* The status that ends this side's waits, or ACCEL_OK. The loads pair with the daemon's stores,
 * which follow all that the departed side did, and come before it rings. */
static inline accel_status channel_ending(const accel_channel *channel, enum accel_shm_side side)
{
    if (link_is_stopped(&channel->endpoint.context->link))
        return ACCEL_UNAVAILABLE;
    return channel->keeps_open ? ACCEL_OK
                               : atomic_load(&channel->endpoint.name->gone[other_side(side)]);
}

/* Whether a call for this side would return without waiting. Not for a broadcast's sender. */
static inline bool channel_is_ready(const accel_channel *channel, enum accel_shm_side side)
{
    struct ring_place place;
    return ring_find(&channel->ring, side, &place) || channel_ending(channel, side) != ACCEL_OK ||
           (side == ACCEL_SHM_SENDERS && channel->drops_oldest);
}

/* Makes that side's descriptors readable, where they are armed. */
COLD void channel_ring_pollers(accel_channel *channel, enum accel_shm_side side);

/* After a wait has timed out: if the user has that side's descriptor, it becomes readable again
 * only when there is something to do. */
void channel_rearm_pollers(accel_channel *channel, enum accel_shm_side side);

#endif
