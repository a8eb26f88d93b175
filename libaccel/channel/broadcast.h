/* What a handle on a broadcast channel has beyond an ordinary one.
 *
 * A subscriber receives as from any channel, but out of its own ring. It sleeps on the channel's
 * bell, so that one system call wakes all subscribers, and polls FIFOs of its own. */
#ifndef ACCEL_CHANNEL_BROADCAST_H
#define ACCEL_CHANNEL_BROADCAST_H

#include "channel/channel.h"
#include "shm/subscription.h"

/* A sender keeps the FIFOs of this many subscriptions open, and opens the others' each time. */
enum { BROADCAST_KEPT_FIFOS = 64 };

struct broadcast {
    unsigned roles;
    accel_overflow overflow;
    /* The membership that `subscription` and the channel's ring belong to, which a fork's child
     * does not have; or 0. Its release store pairs with broadcast_is_subscribed(). */
    _Atomic uint64_t membership;
    struct endpoint subscription;
    _Atomic int fifos[BROADCAST_KEPT_FIFOS][ACCEL_SHM_POLLER_KINDS]; /* as the channel's */
};

/* Makes a handle that is open on the channel itself a broadcast one, and subscribes it if it is to
 * receive. Call broadcast_close() whatever the result. */
accel_status broadcast_open(accel_channel *channel, unsigned roles, accel_overflow overflow);
void broadcast_close(accel_channel *channel);

/* As channel_check(). A fork's child subscribes here. */
accel_status broadcast_check(accel_channel *channel, enum accel_shm_side side);

/* The name that has that side's ring and FIFOs, in any kind of channel. */
static inline const struct endpoint *channel_end(const accel_channel *channel,
                                                 enum accel_shm_side side)
{
    return channel->broadcast && side == ACCEL_SHM_RECEIVERS ? &channel->broadcast->subscription
                                                             : &channel->endpoint;
}

/* The link to the newest subscription, with all of them accessible. */
static inline accel_status broadcast_roster(const accel_channel *channel, uint32_t *first)
{
    *first = atomic_load(&channel->endpoint.name->next); /* pairs with broadcast_add() */
    return region_sync(&channel->endpoint.context->region);
}

/* The whole of a send or a give. */
accel_status broadcast_send(accel_channel *channel, accel_tensor *tensor, bool gives,
                            int64_t timeout_ns);

/* Whether a send would return without waiting. */
bool broadcast_can_send(const accel_channel *channel);

/* Makes the subscriber's descriptors readable, where they are armed. */
COLD void broadcast_ring_pollers(accel_channel *channel, const struct subscription *subscription);

/* For a subscriber whose ring has changed: points the descriptor that the user has at the new FIFO.
 */
accel_status broadcast_renew_polling(accel_channel *channel);

size_t broadcast_length(const accel_channel *channel);
uint64_t broadcast_dropped(const accel_channel *channel);

#endif
