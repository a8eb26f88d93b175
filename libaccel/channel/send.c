/* Sending and giving. */
#include "channel/transfer.h"
#include "tensor/pack.h"
#include "tensor/weak.h"

static accel_status drop_oldest(accel_channel *channel)
{
    accel_context *context = channel->endpoint.context;
    struct ring_place oldest;
    struct ring_place room;
    /* In this order, so that the record found is the oldest of a ring that was full afterwards. */
    if (!ring_find(&channel->ring, ACCEL_SHM_RECEIVERS, &oldest) ||
        ring_find(&channel->ring, ACCEL_SHM_SENDERS, &room))
        return ACCEL_OK;
    accel_status status = region_sync(&context->region);
    if (status != ACCEL_OK)
        return status;
    struct seat *seat = seat_enter(context);
    if (ring_discard(&seat->actor, &channel->ring, oldest)) /* only a statistic, so relaxed */
        atomic_fetch_add_explicit(&channel->endpoint.name->dropped, 1, memory_order_relaxed);
    seat_leave(context, seat);
    return ACCEL_OK;
}

/* What goes into the ring. */
struct parcel {
    struct hold *hold;
    bool moves; /* the hold has one handle, and is freed; else the ring gets a new reference */
    /* For a view: a hold with one handle, on its storage, that is to be gone before the receiver
     * can look. The view's record keeps the storage alive meanwhile. */
    struct hold *storage;
    uint64_t *cursor; /* NULL, or to be told where it went */
};

static inline void expect_next_send(struct seat *seat, const struct ring *ring)
{
    seat_expect_send(seat, ring_slot(ring, ring_cursor(ring, ACCEL_SHM_SENDERS)));
}

static bool try_push(accel_channel *channel, struct parcel parcel)
{
    accel_context *context = channel->endpoint.context;
    const struct ring *ring = &channel->ring;
    struct seat *seat = seat_enter(context);
    if (parcel.storage)
        cell_release(&seat->actor, 0, parcel.storage->cell, parcel.storage->record);
    bool pushed = ring_push(&seat->actor, ring, parcel.hold->record,
                            parcel.moves ? parcel.hold->cell : NULL, parcel.cursor);
    expect_next_send(seat, ring);
    if (likely(pushed) && parcel.moves)
        seat_put_hold(seat, parcel.hold);
    if (parcel.storage && pushed)
        seat_put_hold(seat, parcel.storage);
    else if (parcel.storage)
        cell_fill(&seat->actor, parcel.storage->cell, parcel.storage->record);
    seat_leave(context, seat);
    return pushed;
}

static NOINLINE accel_status push_when_room(accel_channel *channel, struct parcel parcel,
                                            int64_t timeout_ns)
{
    struct wait wait = channel_begin_wait(channel, ACCEL_SHM_SENDERS, timeout_ns);
    struct ring_place place;
    accel_status status;
    do
        status = channel->drops_oldest
                     ? drop_oldest(channel)
                     : channel_await_place(channel, ACCEL_SHM_SENDERS, &wait, &place);
    while (status == ACCEL_OK && !try_push(channel, parcel));
    return status;
}

static accel_status push(accel_channel *channel, struct parcel parcel, int64_t timeout_ns)
{
    accel_status status =
        likely(try_push(channel, parcel)) ? ACCEL_OK : push_when_room(channel, parcel, timeout_ns);
    if (likely(status == ACCEL_OK))
        channel_wake(channel, ACCEL_SHM_RECEIVERS);
    return status;
}

/* Queues any tensor. `storage` and `cursor` are as in a parcel. */
static NOINLINE accel_status pack_and_push(accel_channel *channel, const accel_tensor *tensor,
                                           struct hold *storage, int64_t timeout_ns,
                                           uint64_t *cursor)
{
    accel_context *context = channel->endpoint.context;
    bool is_temporary = !tensor_is_packed(tensor, context);
    struct hold *hold = is_temporary ? tensor_pack(tensor, context) : tensor->hold;
    if (!hold)
        return error_status();
    accel_status status =
        push(channel, (struct parcel){hold, is_temporary, storage, cursor}, timeout_ns);
    if (status != ACCEL_OK && is_temporary)
        hold_release(context, hold);
    return status;
}

static accel_status check_call(const accel_channel *channel, int64_t timeout_ns)
{
    accel_status status = channel_check(channel, ACCEL_SHM_SENDERS);
    return likely(status == ACCEL_OK) ? wait_check_timeout(timeout_ns) : status;
}

typedef accel_status sending_fn(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns,
                                uint64_t *cursor);

static COLD accel_status send_in_span(const char *op, sending_fn *send, accel_channel *channel,
                                      accel_tensor *tensor, int64_t timeout_ns)
{
    struct span span;
    uint64_t cursor = 0;
    span_begin(&span, op, channel->endpoint.name->text);
    accel_status status = send(channel, tensor, timeout_ns, &cursor);
    if (status == ACCEL_OK)
        hook_note_sent(channel_message_at(channel, cursor));
    return span_end(&span, status);
}

static NOINLINE accel_status send_slowly(accel_channel *channel, accel_tensor *tensor,
                                         int64_t timeout_ns, uint64_t *cursor)
{
    return pack_and_push(channel, tensor, NULL, timeout_ns, cursor);
}

/* An unfinished write does not matter, since the record tells of it. A read needs the cell. */
static bool can_move(const accel_tensor *tensor)
{
    struct hold *hold = tensor->hold;
    return hold_has_one_handle(hold) && !hold_was_lent(hold) &&
           (!hold_was_read(hold) || hold_forget_read(tensor_context(tensor), hold));
}

/* NOLINTNEXTLINE(misc-no-recursion): weak references cannot be suspended twice */
static accel_status give_slowly(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns,
                                uint64_t *cursor)
{
    accel_status status;
    if (tensor_context(tensor) == channel->endpoint.context && can_move(tensor)) {
        status = tensor->whole
                     ? push(channel, (struct parcel){tensor->hold, true, NULL, cursor}, timeout_ns)
                     : pack_and_push(channel, tensor, tensor->hold, timeout_ns, cursor);
        if (status == ACCEL_OK)
            handle_free(tensor);
    } else if (weak_exists(tensor) && weak_suspend(tensor)) {
        /* Now the receiver can be the only holder. */
        status = give_slowly(channel, tensor, timeout_ns, cursor);
        if (status != ACCEL_OK)
            weak_resume(tensor);
    } else {
        status = pack_and_push(channel, tensor, NULL, timeout_ns, cursor);
        if (status == ACCEL_OK)
            accel_tensor_release(tensor);
    }
    return status;
}

/* The whole of a send or a give, whatever is unusual about it. */
static NOINLINE accel_status send_otherwise(accel_channel *channel, accel_tensor *tensor,
                                            int64_t timeout_ns, bool gives)
{
    const char *function = gives ? "accel_channel_give" : "accel_channel_send";
    if (channel_broadcasts(channel, ACCEL_SHM_SENDERS))
        return report(function, broadcast_send(channel, tensor, gives, timeout_ns));
    accel_status status = check_call(channel, timeout_ns);
    sending_fn *send = gives ? give_slowly : send_slowly;
    if (status == ACCEL_OK)
        status = hooks_are_set()
                     ? send_in_span(gives ? "give" : "send", send, channel, tensor, timeout_ns)
                     : send(channel, tensor, timeout_ns, NULL);
    return report(function, status);
}

/* The thread's own seat, entered with the tensor's record announced, if the call is an ordinary one
 * and that record describes the tensor; otherwise NULL. */
static ALWAYS_INLINE struct seat *enter_to_send(accel_channel *channel, const accel_tensor *tensor,
                                                int64_t timeout_ns)
{
    accel_context *context = channel->endpoint.context;
    struct seat *seat = seat_own(context);
    bool is_usual = likely(seat) && likely(channel->roles & ACCEL_SEND) &&
                    likely(timeout_ns >= ACCEL_FOREVER) && !hooks_are_set() &&
                    tensor_is_packed(tensor, context);
    return is_usual && seat_enter_announcing(context, seat, tensor->hold->record) ? seat : NULL;
}

/* A thread that gives its blocks away allocates the ones after them, which a receiver freed, and
 * has in its cache. */
static ALWAYS_INLINE void fetch_next_block(const struct seat *seat, uint32_t given)
{
    uint32_t index = block_after(block_after(given));
    if (record_exists(seat->actor.region, index))
        held_prefetch(seat->actor.region, index);
}

static NOINLINE accel_status wake_receivers(accel_channel *channel)
{
    channel_wake(channel, ACCEL_SHM_RECEIVERS);
    return ACCEL_OK;
}

accel_status accel_channel_send(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(channel) || REPORT_IF_NULL(tensor))
        return error_status();
    struct seat *seat = enter_to_send(channel, tensor, timeout_ns);
    if (unlikely(!seat))
        return send_otherwise(channel, tensor, timeout_ns, false);
    uint32_t index = tensor->hold->record;
    record_increment(&seat->actor, index);
    if (unlikely(!ring_offer(&channel->ring, index, NULL))) {
        hold_give_back(seat, index);
        return send_otherwise(channel, tensor, timeout_ns, false);
    }
    expect_next_send(seat, &channel->ring);
    seat_withdraw(seat);
    return channel_has_waiters(channel, ACCEL_SHM_RECEIVERS) ? wake_receivers(channel) : ACCEL_OK;
}

accel_status accel_channel_give(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(channel) || REPORT_IF_NULL(tensor))
        return error_status();
    struct hold *hold = tensor->hold;
    bool moves = likely(hold_has_one_handle(hold)) && likely(!hold_was_read(hold));
    struct seat *seat = moves ? enter_to_send(channel, tensor, timeout_ns) : NULL;
    if (unlikely(!seat))
        return send_otherwise(channel, tensor, timeout_ns, true);
    uint32_t index = hold->record;
    cell_store(hold->cell, 0);
    if (unlikely(!ring_offer(&channel->ring, index, NULL))) {
        cell_store(hold->cell, index);
        seat_withdraw(seat);
        return send_otherwise(channel, tensor, timeout_ns, true);
    }
    if (seat_is_streaming(seat))
        fetch_next_block(seat, index);
    expect_next_send(seat, &channel->ring);
    intent_retract(&seat->actor, 0);
    seat_put_hold(seat, hold);
    seat_leave_own_trimmed(channel->endpoint.context, seat);
    if (channel_has_waiters(channel, ACCEL_SHM_RECEIVERS))
        channel_wake(channel, ACCEL_SHM_RECEIVERS);
    handle_free(tensor);
    return ACCEL_OK;
}
