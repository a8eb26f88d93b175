/* Receiving. */
#include "base/clock.h"
#include "channel/transfer.h"
#include "tensor/pack.h"

enum {
    LOOK_AHEAD = 2,    /* how far ahead a receiver with a backlog starts to fetch messages */
    FAR_FETCH_NS = 80, /* between a fetch from a cache that two cores share, and from another */
    REPLIES_PER_TIMING = 2048, /* since threads move, and so do a virtual machine's cores */
    CYCLES_TO_REPLY = 72,
};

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

/* The same for a message that was already there, and also for a later one. */
static ALWAYS_INLINE struct held fetch_from_backlog(const accel_channel *channel,
                                                    struct ring_place place)
{
    const struct region *region = &channel->endpoint.context->region;
    struct held held = fetch_message(channel, place);
    uint32_t ahead = slot_record(place.cursor) + LOOK_AHEAD;
    if (ahead >= channel->ring.capacity)
        return held;
    /* Pairs with the sender's CAS, since the record may be newer than what is mapped here. */
    uint32_t index =
        slot_record(atomic_load_explicit(&channel->ring.slots[ahead], memory_order_acquire));
    if (index && likely(region_is_synced(region)))
        held_prefetch(region, index);
    return held;
}

static COLD void time_fetch(accel_channel *channel, uint32_t index)
{
    int64_t before = clock_now();
    int64_t start = clock_now();
    (void)atomic_load(&record_at(&channel->endpoint.context->region, index)->state);
    int64_t fetch_ns = clock_now() - start - (start - before);
    atomic_store_explicit(&channel->is_sender_far, fetch_ns > FAR_FETCH_NS, memory_order_relaxed);
}

/* The same for one that was waited for. A thread that has sent lately is likely to reply, and if
 * the sender is far, the slot for that can be on its way meanwhile. It must arrive after the
 * message, by about as long as replying takes, or the peer that watches it takes it back first, as
 * a near one always does. A pause instruction would wait for the message, so an empty loop delays.
 */
static ALWAYS_INLINE struct held fetch_awaited(accel_channel *channel, struct seat *seat,
                                               struct ring_place place)
{
    bool may_reply = seat_has_sent_lately(seat);
    if (may_reply && unlikely(seat->replies_awaited++ % REPLIES_PER_TIMING == 0))
        time_fetch(channel, slot_record(place.slot));
    struct held held = fetch_message(channel, place);
    if (may_reply && atomic_load_explicit(&channel->is_sender_far, memory_order_relaxed)) {
        for (int cycle = 0; cycle < CYCLES_TO_REPLY; cycle++)
            __asm__ volatile("");
        seat_prefetch_slot(seat);
    }
    return held;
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
        struct seat *seat = seat_enter_with_hold(context);
        if (!seat)
            return NULL;
        fetch_awaited(channel, seat, place);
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
    struct held held =
        has_backlog ? fetch_from_backlog(channel, place) : fetch_awaited(channel, seat, place);
    const accel_device *device = device_of_record(context, slot_record(place.slot));
    held.hold = pop_quickly(channel, seat, place);
    if (unlikely(!held.hold))
        return receive_otherwise(channel, timeout_ns);
    if (channel_has_waiters(channel, ACCEL_SHM_SENDERS))
        return unpack_popped(channel, held.hold);
    return tensor_unpack_held(context, held, device);
}
