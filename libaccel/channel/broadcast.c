/* Subscribing to a broadcast channel, and counting its subscribers. */
#include "channel/broadcast.h"

#include <stdlib.h>
#include <unistd.h>

#include "domain/fork.h"

/* No two members of a domain ever have the same. */
static uint64_t membership_of(const accel_context *context)
{
    uint32_t member = context->link.self.member;
    const struct accel_shm_member *entry = region_member(&context->region, member);
    return atomic_load_explicit(&entry->generation, memory_order_relaxed) * ACCEL_SHM_MAX_MEMBERS +
           member;
}

static bool broadcast_is_subscribed(const accel_channel *channel)
{
    return atomic_load_explicit(&channel->broadcast->membership, memory_order_acquire) ==
           membership_of(channel->endpoint.context);
}

static accel_status subscribe(accel_channel *channel)
{
    struct broadcast *broadcast = channel->broadcast;
    accel_context *context = channel->endpoint.context;
    struct accel_msg_open request = {
        .kind = ACCEL_SHM_SUBSCRIPTION, .roles = ACCEL_RECV, .overflow = broadcast->overflow};
    struct endpoint inherited = broadcast->subscription;
    if (endpoint_open(&broadcast->subscription, context, channel->endpoint.name->text, &request) !=
        ACCEL_OK)
        return error_status();
    channel->ring = subscription_at(&context->region, broadcast->subscription.index + 1).ring;
    if (broadcast_renew_polling(channel) != ACCEL_OK) {
        endpoint_close(&broadcast->subscription);
        broadcast->subscription = inherited;
        return error_status();
    }
    if (inherited.context)
        context_drop(context);
    atomic_store_explicit(&broadcast->membership, membership_of(context), memory_order_release);
    return ACCEL_OK;
}

accel_status broadcast_open(accel_channel *channel, unsigned roles, accel_overflow overflow)
{
    struct broadcast *broadcast = malloc(sizeof *broadcast);
    if (!broadcast)
        return fail_no_memory();
    *broadcast = (struct broadcast){.roles = roles, .overflow = overflow};
    for (size_t position = 0; position < BROADCAST_KEPT_FIFOS; position++)
        for (size_t kind = 0; kind < ACCEL_SHM_POLLER_KINDS; kind++)
            atomic_init(&broadcast->fifos[position][kind], -1);
    channel->broadcast = broadcast;
    channel->roles = 0;
    return roles & ACCEL_RECV ? subscribe(channel) : ACCEL_OK;
}

void broadcast_close(accel_channel *channel)
{
    struct broadcast *broadcast = channel->broadcast;
    if (!broadcast)
        return;
    for (size_t position = 0; position < BROADCAST_KEPT_FIFOS; position++)
        for (size_t kind = 0; kind < ACCEL_SHM_POLLER_KINDS; kind++)
            if (broadcast->fifos[position][kind] >= 0)
                close(broadcast->fifos[position][kind]);
    if (broadcast->subscription.context) /* a parent's is not the child's to end, and stays */
        endpoint_close(&broadcast->subscription);
    free(broadcast);
}

/* Not at the fork, since a child that never receives would then hold the senders back. */
static COLD accel_status subscribe_after_fork(accel_channel *channel)
{
    fork_forbid(); /* as a lock that no fork can have left held */
    accel_status status = broadcast_is_subscribed(channel) ? ACCEL_OK : subscribe(channel);
    fork_allow();
    return status;
}

accel_status broadcast_check(accel_channel *channel, enum accel_shm_side side)
{
    if (unlikely(!(channel->broadcast->roles & 1U << side)))
        return channel_lacks_role(channel, side);
    accel_status status = context_check(channel->endpoint.context);
    if (status != ACCEL_OK || side == ACCEL_SHM_SENDERS || broadcast_is_subscribed(channel))
        return status;
    return subscribe_after_fork(channel);
}

size_t broadcast_length(const accel_channel *channel)
{
    if (channel->broadcast->roles & ACCEL_RECV)
        return broadcast_is_subscribed(channel) ? ring_length(&channel->ring) : 0;
    uint32_t first;
    size_t longest = 0;
    if (broadcast_roster(channel, &first) == ACCEL_OK)
        FOR_EACH_SUBSCRIPTION (each, &channel->endpoint.context->region, first)
            longest = max_u64(longest, ring_length(&each.ring));
    return longest;
}

uint64_t broadcast_dropped(const accel_channel *channel)
{
    bool receives = channel->broadcast->roles & ACCEL_RECV;
    if (receives && !broadcast_is_subscribed(channel))
        return 0;
    const struct endpoint *end = receives ? &channel->broadcast->subscription : &channel->endpoint;
    return atomic_load_explicit(&end->name->dropped, memory_order_relaxed);
}

static accel_status count_subscribers(const accel_channel *channel, size_t *count)
{
    uint32_t first;
    *count = 0;
    if (context_check(channel->endpoint.context) != ACCEL_OK)
        return error_status();
    if (!channel->broadcast)
        return fail(ACCEL_FAILED_PRECONDITION,
                    "the channel %s has no subscribers, since it is no broadcast channel",
                    quoted(channel->endpoint.name->text).text);
    if (broadcast_roster(channel, &first) != ACCEL_OK)
        return error_status();
    FOR_EACH_SUBSCRIPTION (each, &channel->endpoint.context->region, first)
        *count += subscription_state(&each) != ACCEL_SHM_VACANT;
    return ACCEL_OK;
}

size_t accel_channel_subscribers(const accel_channel *channel)
{
    size_t count = 0;
    if (!REPORT_IF_NULL(channel))
        (void)report(__func__, count_subscribers(channel, &count));
    return count;
}

struct audience {
    const accel_channel *channel;
    size_t wanted;
    size_t count;
    accel_status status;
};

/* Whether the wait is over, for better or worse. */
static bool is_settled(void *argument)
{
    struct audience *audience = argument;
    audience->status = count_subscribers(audience->channel, &audience->count);
    if (audience->status != ACCEL_OK || audience->count >= audience->wanted)
        return true;
    audience->status = link_check_running(&audience->channel->endpoint.context->link);
    return audience->status != ACCEL_OK;
}

static accel_status await_subscribers(accel_channel *channel, size_t count, int64_t timeout_ns)
{
    if (count > ACCEL_CHANNEL_MAX_SUBSCRIBERS)
        return fail(ACCEL_INVALID_ARGUMENT, "the count is %zu, and the limit is %d subscribers",
                    count, ACCEL_CHANNEL_MAX_SUBSCRIBERS);
    struct accel_shm_name *name = channel->endpoint.name;
    struct audience audience = {.channel = channel, .wanted = count};
    struct wait wait = wait_begin(&name->bell[ACCEL_SHM_SENDERS], &channel->waiter, timeout_ns);
    while (!is_settled(&audience)) {
        accel_status status = wait_pause(&wait, is_settled, &audience);
        if (status == ACCEL_TIMED_OUT)
            return fail(status, "the channel %s has %zu of %zu subscribers after %lld ns",
                        quoted(name->text).text, audience.count, count, (long long)timeout_ns);
        if (status != ACCEL_OK)
            return channel_explain(channel, ACCEL_SHM_SENDERS, status, timeout_ns);
    }
    return audience.status;
}

accel_status accel_channel_wait_subscribers(accel_channel *channel, size_t count,
                                            int64_t timeout_ns)
{
    if (REPORT_IF_NULL(channel) || report(__func__, wait_check_timeout(timeout_ns)) != ACCEL_OK)
        return error_status();
    return report(__func__, await_subscribers(channel, count, timeout_ns));
}
