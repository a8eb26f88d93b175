#include "channel/transfer.h"

#include "tensor/hook.h"

accel_status channel_explain(accel_channel *channel, enum accel_shm_side side, accel_status status,
                             int64_t timeout_ns)
{
    struct short_text name = quoted(channel->endpoint.name->text);
    const char *state = side == ACCEL_SHM_SENDERS ? "full" : "empty";
    const char *peer = side == ACCEL_SHM_SENDERS ? "receiver" : "sender";
    switch (status) {
    case ACCEL_TIMED_OUT:
        channel_rearm_pollers(channel, side);
        return fail(status, "the channel %s is still %s after %lld ns", name.text, state,
                    (long long)timeout_ns);
    case ACCEL_INTERRUPTED:
        return fail(status, "the wait on the channel %s was interrupted", name.text);
    case ACCEL_UNAVAILABLE:
        return link_check_running(&channel->endpoint.context->link);
    default:
        return fail(status, "the channel %s is %s, and its last %s has %s", name.text, state, peer,
                    status == ACCEL_CLOSED ? "closed it" : "ended without closing it");
    }
}

static bool can_send(void *channel)
{
    return channel_is_ready(channel, ACCEL_SHM_SENDERS);
}

static bool can_receive(void *channel)
{
    return channel_is_ready(channel, ACCEL_SHM_RECEIVERS);
}

accel_status channel_await_place(accel_channel *channel, enum accel_shm_side side,
                                 struct wait *wait, struct ring_place *place)
{
    for (;;) {
        /* Read first, since what a peer did before it left is then in the ring. */
        accel_status status = channel_ending(channel, side);
        if (ring_find(&channel->ring, side, place) ||
            channel_watch(channel, side, status == ACCEL_OK ? wait->timeout_ns : 0, place))
            return ACCEL_OK;
        if (status == ACCEL_OK)
            status = wait_pause(wait, side == ACCEL_SHM_SENDERS ? can_send : can_receive, channel);
        if (status != ACCEL_OK)
            return channel_explain(channel, side, status, wait->timeout_ns);
    }
}

void channel_wake(accel_channel *channel, enum accel_shm_side side)
{
    struct accel_shm_bell *bell = &channel->endpoint.name->bell[side];
    bell_ring(bell);
    if (unlikely(bell_has_pollers(bell)))
        channel_ring_pollers(channel, side);
}

uint64_t channel_message_at(const accel_channel *channel, uint64_t cursor)
{
    const struct endpoint *ring_owner = channel_end(channel, ACCEL_SHM_RECEIVERS);
    return hook_message_id(ring_owner->context, ring_owner->index, cursor);
}
