/* Sending on a broadcast channel.
 *
 * A send first waits until every subscriber that blocks has room, and only then delivers, so one
 * that fails has reached nobody. Another sender may take that room in between, which is what each
 * ring's spare slots are for. */
#include "channel/broadcast.h"
#include "tensor/pack.h"

static enum accel_shm_subscriber policy_of(const accel_channel *channel,
                                           const struct subscription *subscription)
{
    enum accel_shm_subscriber state = subscription_state(subscription);
    if (state != ACCEL_SHM_FOLLOWS_SENDER)
        return state;
    return channel->broadcast->overflow == ACCEL_OVERFLOW_DROP_OLDEST ? ACCEL_SHM_DROPS_OLDEST
                                                                      : ACCEL_SHM_BLOCKS;
}

/* One subscriber, as a wait's condition sees it. */
struct addressee {
    const accel_channel *channel;
    const struct subscription *subscription;
    struct ring_place oldest;
};

static inline bool holds_back(struct addressee *addressee)
{
    return policy_of(addressee->channel, addressee->subscription) == ACCEL_SHM_BLOCKS &&
           !subscription_has_room(addressee->subscription, &addressee->oldest) &&
           !link_is_stopped(&addressee->channel->endpoint.context->link);
}

static bool lets_pass(void *addressee)
{
    return !holds_back(addressee);
}

bool broadcast_can_send(const accel_channel *channel)
{
    uint32_t first;
    if (broadcast_roster(channel, &first) == ACCEL_OK)
        FOR_EACH_SUBSCRIPTION (each, &channel->endpoint.context->region, first)
            if (holds_back(&(struct addressee){.channel = channel, .subscription = &each}))
                return false;
    return true;
}

static NOINLINE accel_status await_room(accel_channel *channel, struct addressee *addressee,
                                        struct wait *wait)
{
    accel_status status = ACCEL_OK;
    while (status == ACCEL_OK && holds_back(addressee)) {
        struct ring_place oldest = addressee->oldest;
        const accel_shm_slot *slot = ring_slot(&addressee->subscription->ring, oldest.cursor);
        if (waiter_spin(&channel->waiter, wait->timeout_ns, slot, oldest.slot) == oldest.slot)
            status = wait_pause(wait, lets_pass, addressee);
    }
    return status == ACCEL_OK
               ? ACCEL_OK
               : channel_explain(channel, ACCEL_SHM_SENDERS, status, wait->timeout_ns);
}

/* Ends with one pass in which nobody was full, over the subscriptions from *first on. */
static accel_status await_all(accel_channel *channel, int64_t timeout_ns, uint32_t *first)
{
    accel_context *context = channel->endpoint.context;
    struct wait wait =
        wait_begin(&channel->endpoint.name->bell[ACCEL_SHM_SENDERS], &channel->waiter, timeout_ns);
    for (bool has_waited = true; has_waited;) {
        has_waited = false;
        if (broadcast_roster(channel, first) != ACCEL_OK)
            return error_status();
        FOR_EACH_SUBSCRIPTION (each, &context->region, *first) {
            struct addressee addressee = {.channel = channel, .subscription = &each};
            if (likely(!holds_back(&addressee)))
                continue;
            if (await_room(channel, &addressee, &wait) != ACCEL_OK)
                return error_status();
            has_waited = true;
        }
    }
    return link_check_running(&context->link);
}

/* Says whether it is worth looking again. The oldest is found first, so that it cannot be of a
 * later subscriber than the one whose policy and length were seen. */
static NOINLINE bool drop_oldest(accel_channel *channel, const struct subscription *subscription)
{
    accel_context *context = channel->endpoint.context;
    struct ring_place oldest;
    if (!ring_find(&subscription->ring, ACCEL_SHM_RECEIVERS, &oldest) ||
        policy_of(channel, subscription) != ACCEL_SHM_DROPS_OLDEST ||
        subscription_has_room(subscription, &(struct ring_place){0}) ||
        region_sync(&context->region) != ACCEL_OK)
        return false;
    struct seat *seat = seat_enter(context);
    if (ring_discard(&seat->actor, &subscription->ring, oldest)) { /* statistics, so relaxed */
        atomic_fetch_add_explicit(&subscription->name->dropped, 1, memory_order_relaxed);
        atomic_fetch_add_explicit(&channel->endpoint.name->dropped, 1, memory_order_relaxed);
    }
    seat_leave(context, seat);
    return true;
}

static bool has_slot(void *argument)
{
    const struct addressee *addressee = argument;
    return ring_find(&addressee->subscription->ring, ACCEL_SHM_SENDERS, &(struct ring_place){0}) ||
           policy_of(addressee->channel, addressee->subscription) != ACCEL_SHM_BLOCKS;
}

/* More senders than there are spare slots have taken the same room. Others may have the tensor
 * already, so neither a timeout nor an interrupt can end this send; only the domain's end does. */
static COLD bool pause_for_slot(accel_channel *channel, const struct subscription *subscription)
{
    struct waiter undisturbed;
    waiter_init_fixed(&undisturbed, 0);
    struct wait wait =
        wait_begin(&channel->endpoint.name->bell[ACCEL_SHM_SENDERS], &undisturbed, ACCEL_FOREVER);
    (void)wait_pause(&wait, has_slot,
                     &(struct addressee){.channel = channel, .subscription = subscription});
    return !link_is_stopped(&channel->endpoint.context->link);
}

static void deliver(accel_channel *channel, const struct subscription *subscription,
                    uint32_t record)
{
    accel_context *context = channel->endpoint.context;
    enum delivery delivery;
    uint64_t cursor;
    do {
        while (policy_of(channel, subscription) == ACCEL_SHM_DROPS_OLDEST &&
               !subscription_has_room(subscription, &(struct ring_place){0}) &&
               drop_oldest(channel, subscription))
            continue;
        struct seat *seat = seat_enter(context);
        delivery = subscription_push(&seat->actor, subscription, record, &cursor);
        seat_leave(context, seat);
    } while (unlikely(delivery == DELIVERY_NO_SLOT) && pause_for_slot(channel, subscription));
    if (delivery != DELIVERY_MADE)
        return;
    if (hooks_are_set())
        hook_note_sent(hook_message_id(context, subscription->index, cursor));
    if (unlikely(bell_has_pollers(&subscription->name->bell[ACCEL_SHM_RECEIVERS])))
        broadcast_ring_pollers(channel, subscription);
}

static accel_status fan_out(accel_channel *channel, uint32_t record, int64_t timeout_ns)
{
    uint32_t first;
    if (await_all(channel, timeout_ns, &first) != ACCEL_OK)
        return error_status();
    FOR_EACH_SUBSCRIPTION (each, &channel->endpoint.context->region, first)
        if (subscription_state(&each) != ACCEL_SHM_VACANT)
            deliver(channel, &each, record);
    atomic_fetch_add_explicit(&channel->endpoint.name->total[ACCEL_SHM_SENDERS].word, 1,
                              memory_order_relaxed); /* only a statistic */
    return ACCEL_OK;
}

static accel_status pack_and_fan_out(accel_channel *channel, accel_tensor *tensor, bool gives,
                                     int64_t timeout_ns)
{
    accel_context *context = channel->endpoint.context;
    bool is_temporary = !tensor_is_packed(tensor, context);
    struct hold *hold = is_temporary ? tensor_pack(tensor, context) : tensor->hold;
    if (!hold)
        return error_status();
    accel_status status = fan_out(channel, hold->record, timeout_ns);
    if (is_temporary)
        hold_release(context, hold);
    if (status != ACCEL_OK)
        return status;
    if (gives) /* first, so that a lone subscriber that slept is the only holder */
        accel_tensor_release(tensor);
    bell_ring(&channel->endpoint.name->bell[ACCEL_SHM_RECEIVERS]);
    return ACCEL_OK;
}

accel_status broadcast_send(accel_channel *channel, accel_tensor *tensor, bool gives,
                            int64_t timeout_ns)
{
    if (broadcast_check(channel, ACCEL_SHM_SENDERS) != ACCEL_OK ||
        wait_check_timeout(timeout_ns) != ACCEL_OK)
        return error_status();
    struct span span;
    span_begin(&span, gives ? "give" : "send", channel->endpoint.name->text);
    return span_end(&span, pack_and_fan_out(channel, tensor, gives, timeout_ns));
}
