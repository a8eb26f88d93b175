/* Receiving. */
#include "channel/transfer.h"
#include "tensor/pack.h"

/* How many places ahead a receiver with a backlog starts to fetch messages. */
enum { LOOK_AHEAD = 2 };

/* The slot, the record and the data are each in the sender's cache. This fetches them side by side,
 * ready for writing, since a receiver that is the only holder frees the block and then reuses it.
 * What it returns holds if the pop succeeds, as the record has then been in the ring all along. */
static ALWAYS_INLINE struct held fetch_message(const accel_channel *channel,
                                               struct ring_place place)
{
    struct held held = held_prefetch(&channel->endpoint.context->region, slot_record(place.slot));
    prefetch_for_write(ring_slot(&channel->ring, place.cursor));
    return held;
}

static ALWAYS_INLINE void fetch_ahead(const accel_channel *channel, struct ring_place place)
{
    uint32_t ahead = slot_record(place.cursor) + LOOK_AHEAD;
    if (ahead >= channel->ring.capacity)
        return;
    /* Pairs with the sender's CAS, since the record may be newer than what is mapped here. */
    uint32_t index =
        slot_record(atomic_load_explicit(&channel->ring.slots[ahead], memory_order_acquire));
    if (index && likely(region_is_synced(&channel->endpoint.context->region)))
        held_prefetch(&channel->endpoint.context->region, index);
}

/* A hold on the record at that place, or NULL if another receiver was first. */
static ALWAYS_INLINE struct hold *pop(accel_channel *channel, struct seat *seat,
                                      struct ring_place place)
{
    if (unlikely(!ring_pop(&seat->actor, &channel->ring, place, seat_free_cell(seat))))
        return NULL;
    return seat_take_hold(seat, slot_record(place.slot));
}

/* NULL on failure. */
static NOINLINE struct hold *pop_when_sent(accel_channel *channel, int64_t timeout_ns)
{
    accel_context *context = channel->endpoint.context;
    struct wait wait = channel_begin_wait(channel, ACCEL_SHM_RECEIVERS, timeout_ns);
    struct hold *hold = NULL;
    while (!hold) {
        struct ring_place place;
        if (channel_await_place(channel, ACCEL_SHM_RECEIVERS, &wait, &place) != ACCEL_OK ||
            region_sync(&context->region) != ACCEL_OK)
            return NULL;
        fetch_message(channel, place);
        struct seat *seat = seat_enter_with_hold(context);
        if (!seat)
            return NULL;
        seat_prefetch_slot_for_reply(seat);
        hold = pop(channel, seat, place);
        seat_leave(context, seat);
        if (hold && hooks_are_set())
            hooks_tell_message(ACCEL_EVENT_RECEIVED, channel_message_at(channel, place.cursor));
    }
    return hold;
}

static accel_tensor *unpack_popped(accel_channel *channel, struct hold *hold)
{
    if (unlikely(!hold))
        return NULL;
    channel_wake(channel, ACCEL_SHM_SENDERS);
    return tensor_unpack_quietly(channel->endpoint.context, hold);
}

static COLD accel_tensor *receive_in_span(accel_channel *channel, int64_t timeout_ns)
{
    struct span span;
    span_begin(&span, "recv", channel->endpoint.name->text);
    accel_tensor *tensor = unpack_popped(channel, pop_when_sent(channel, timeout_ns));
    return span_end_with(&span, tensor_announce(tensor, "recv"));
}

static ALWAYS_INLINE accel_tensor *receive(accel_channel *channel, int64_t timeout_ns)
{
    accel_status status = channel_broadcasts(channel, ACCEL_SHM_RECEIVERS)
                              ? broadcast_check(channel, ACCEL_SHM_RECEIVERS)
                              : channel_check(channel, ACCEL_SHM_RECEIVERS);
    if (unlikely(status != ACCEL_OK || wait_check_timeout(timeout_ns) != ACCEL_OK ||
                 handle_reserve() != ACCEL_OK))
        return NULL;
    if (hooks_are_set())
        return receive_in_span(channel, timeout_ns);
    return unpack_popped(channel, pop_when_sent(channel, timeout_ns));
}

/* The whole of a receive, whatever is unusual about it. */
static NOINLINE accel_tensor *receive_otherwise(accel_channel *channel, int64_t timeout_ns)
{
    static const char function[] = "accel_channel_recv";
    /* Before the message is taken, since it would be lost if the scope could not adopt it. */
    if (scope_current && scope_reserve(scope_current) != ACCEL_OK)
        return report_pointer(function, NULL);
    return tensor_return(function, receive(channel, timeout_ns));
}

/* A hold on the record at that place. If anything is in the way, NULL with nothing done. */
static ALWAYS_INLINE struct hold *pop_quickly(accel_channel *channel, struct seat *seat,
                                              struct ring_place place)
{
    uint32_t index = slot_record(place.slot);
    if (!seat_enter_announcing(channel->endpoint.context, seat, index))
        return NULL;
    if (likely(seat->free_holds) && likely(ring_consume(&channel->ring, place)))
        return seat_withdraw_with_hold(seat, index);
    seat_withdraw(seat);
    return NULL;
}

accel_tensor *accel_channel_recv(accel_channel *channel, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(channel))
        return NULL;
    accel_context *context = channel->endpoint.context;
    const struct region *region = &context->region;
    struct seat *seat = seat_own(context);
    if (unlikely(!seat) || unlikely(!(channel->roles & ACCEL_RECV)) ||
        unlikely(timeout_ns < ACCEL_FOREVER) || !tensor_returns_plainly() ||
        unlikely(!handle_cache.first))
        return receive_otherwise(channel, timeout_ns);
    struct ring_place place;
    bool has_backlog = ring_find(&channel->ring, ACCEL_SHM_RECEIVERS, &place);
    if ((!has_backlog &&
         unlikely(!channel_watch(channel, ACCEL_SHM_RECEIVERS, timeout_ns, &place))) ||
        unlikely(!region_is_synced(region)))
        return receive_otherwise(channel, timeout_ns);
    struct held held = fetch_message(channel, place);
    const accel_device *device = device_of_record(context, slot_record(place.slot));
    if (has_backlog)
        fetch_ahead(channel, place);
    else
        seat_prefetch_slot_for_reply(seat);
    held.hold = pop_quickly(channel, seat, place);
    if (unlikely(!held.hold))
        return receive_otherwise(channel, timeout_ns);
    if (channel_has_waiters(channel, ACCEL_SHM_SENDERS))
        return unpack_popped(channel, held.hold);
    return tensor_unpack_held(context, held, device);
}
