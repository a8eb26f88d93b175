/* Sending and receiving: the data path. */
#include "channel/broadcast.h"
#include "tensor/pack.h"
#include "tensor/weak.h"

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

static inline struct wait begin_wait(accel_channel *channel, enum accel_shm_side side,
                                     int64_t timeout_ns)
{
    return wait_begin(&channel->endpoint.name->bell[side], &channel->waiter, timeout_ns);
}

/* Finds this side's place in the ring, watching its slot for a moment if need be. */
static ALWAYS_INLINE bool find_soon(accel_channel *channel, enum accel_shm_side side,
                                    int64_t timeout_ns, struct ring_place *place)
{
    if (ring_find(&channel->ring, side, place))
        return true;
    place->slot = waiter_spin(&channel->waiter, timeout_ns,
                              ring_slot(&channel->ring, place->cursor), place->slot);
    return ring_is_ready(side, *place);
}

/* Waits until this side has a place in the ring. */
static ALWAYS_INLINE accel_status await_place(accel_channel *channel, enum accel_shm_side side,
                                              struct wait *wait, struct ring_place *place)
{
    for (;;) {
        /* Read first, since what a peer did before it left is then in the ring. */
        accel_status status = channel_ending(channel, side);
        if (find_soon(channel, side, status == ACCEL_OK ? wait->timeout_ns : 0, place))
            return ACCEL_OK;
        if (status == ACCEL_OK)
            status = wait_pause(wait, side == ACCEL_SHM_SENDERS ? can_send : can_receive, channel);
        if (status != ACCEL_OK)
            return channel_explain(channel, side, status, wait->timeout_ns);
    }
}

static inline void wake(accel_channel *channel, enum accel_shm_side side)
{
    struct accel_shm_bell *bell = &channel->endpoint.name->bell[side];
    bell_ring(bell);
    if (unlikely(bell_has_pollers(bell)))
        channel_ring_pollers(channel, side);
}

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

static ALWAYS_INLINE bool try_push(accel_channel *channel, struct parcel parcel)
{
    accel_context *context = channel->endpoint.context;
    const struct ring *ring = &channel->ring;
    struct seat *seat = seat_enter(context);
    if (parcel.storage)
        cell_release(&seat->actor, 0, parcel.storage->cell, parcel.storage->record);
    bool pushed = ring_push_noting(&seat->actor, ring, parcel.hold->record,
                                   parcel.moves ? parcel.hold->cell : NULL, parcel.cursor);
    seat_expect_send(seat, ring_slot(ring, ring_cursor(ring, ACCEL_SHM_SENDERS)));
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
    struct wait wait = begin_wait(channel, ACCEL_SHM_SENDERS, timeout_ns);
    struct ring_place place;
    accel_status status;
    do
        status = channel->drops_oldest ? drop_oldest(channel)
                                       : await_place(channel, ACCEL_SHM_SENDERS, &wait, &place);
    while (status == ACCEL_OK && !try_push(channel, parcel));
    return status;
}

static ALWAYS_INLINE accel_status push(accel_channel *channel, struct parcel parcel,
                                       int64_t timeout_ns)
{
    accel_status status =
        likely(try_push(channel, parcel)) ? ACCEL_OK : push_when_room(channel, parcel, timeout_ns);
    if (likely(status == ACCEL_OK))
        wake(channel, ACCEL_SHM_RECEIVERS);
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

static inline accel_status check_call(const accel_channel *channel, enum accel_shm_side side,
                                      int64_t timeout_ns)
{
    accel_status status = channel_check(channel, side);
    return likely(status == ACCEL_OK) ? wait_check_timeout(timeout_ns) : status;
}

static uint64_t message_at(const accel_channel *channel, uint64_t cursor)
{
    const struct endpoint *ring_owner = channel_end(channel, ACCEL_SHM_RECEIVERS);
    return hook_message_id(ring_owner->context, ring_owner->index, cursor);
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
        hook_note_sent(message_at(channel, cursor));
    return span_end(&span, status);
}

static NOINLINE accel_status send_slowly(accel_channel *channel, accel_tensor *tensor,
                                         int64_t timeout_ns, uint64_t *cursor)
{
    return pack_and_push(channel, tensor, NULL, timeout_ns, cursor);
}

static ALWAYS_INLINE accel_status send_shared(accel_channel *channel, accel_tensor *tensor,
                                              int64_t timeout_ns)
{
    return likely(tensor_is_packed(tensor, channel->endpoint.context))
               ? push(channel, (struct parcel){.hold = tensor->hold}, timeout_ns)
               : pack_and_push(channel, tensor, NULL, timeout_ns, NULL);
}

/* For any handle but an ordinary sender's. As a tail call, it costs that one no register. The two
 * callers' tests come to the same, and each is the one that makes its caller shortest. */
static NOINLINE accel_status send_otherwise(accel_channel *channel, accel_tensor *tensor,
                                            int64_t timeout_ns, bool gives, const char *function)
{
    return report(function, channel->broadcast ? broadcast_send(channel, tensor, gives, timeout_ns)
                                               : channel_lacks_role(channel, ACCEL_SHM_SENDERS));
}

accel_status accel_channel_send(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(channel) || REPORT_IF_NULL(tensor))
        return error_status();
    if (unlikely(!(channel->roles & ACCEL_SEND)))
        return send_otherwise(channel, tensor, timeout_ns, false, __func__);
    accel_status status = check_call(channel, ACCEL_SHM_SENDERS, timeout_ns);
    if (unlikely(status != ACCEL_OK))
        return report(__func__, status);
    return report(__func__, hooks_are_set()
                                ? send_in_span("send", send_slowly, channel, tensor, timeout_ns)
                                : send_shared(channel, tensor, timeout_ns));
}

/* An unfinished write does not matter, since the record tells of it. A read needs the cell. */
static ALWAYS_INLINE bool can_move(const accel_tensor *tensor)
{
    struct hold *hold = tensor->hold;
    return hold_has_one_handle(hold) && !hold_was_lent(hold) &&
           (likely(!hold_was_read(hold)) || hold_forget_read(tensor_context(tensor), hold));
}

static NOINLINE sending_fn give_slowly;

/* For a handle whose weak references are suspended, so that the receiver can be the only holder. */
/* NOLINTNEXTLINE(misc-no-recursion): they cannot be suspended twice */
static COLD accel_status give_or_resume(accel_channel *channel, accel_tensor *tensor,
                                        int64_t timeout_ns, uint64_t *cursor)
{
    accel_status status = give_slowly(channel, tensor, timeout_ns, cursor);
    if (status != ACCEL_OK)
        weak_resume(tensor);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): as give_or_resume() */
static ALWAYS_INLINE accel_status give(accel_channel *channel, accel_tensor *tensor,
                                       int64_t timeout_ns, uint64_t *cursor)
{
    accel_status status;
    if (likely(tensor_context(tensor) == channel->endpoint.context && can_move(tensor))) {
        status = likely(tensor->whole)
                     ? push(channel, (struct parcel){tensor->hold, true, NULL, cursor}, timeout_ns)
                     : pack_and_push(channel, tensor, tensor->hold, timeout_ns, cursor);
        if (likely(status == ACCEL_OK))
            handle_free(tensor);
    } else if (unlikely(weak_exists(tensor)) && weak_suspend(tensor)) {
        status = give_or_resume(channel, tensor, timeout_ns, cursor);
    } else {
        status = pack_and_push(channel, tensor, NULL, timeout_ns, cursor);
        if (status == ACCEL_OK)
            accel_tensor_release(tensor);
    }
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): as give_or_resume() */
static accel_status give_slowly(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns,
                                uint64_t *cursor)
{
    return give(channel, tensor, timeout_ns, cursor);
}

accel_status accel_channel_give(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(channel) || REPORT_IF_NULL(tensor))
        return error_status();
    if (channel_broadcasts(channel, ACCEL_SHM_SENDERS))
        return send_otherwise(channel, tensor, timeout_ns, true, __func__);
    accel_status status = check_call(channel, ACCEL_SHM_SENDERS, timeout_ns);
    if (unlikely(status != ACCEL_OK))
        return report(__func__, status);
    return report(__func__, hooks_are_set()
                                ? send_in_span("give", give_slowly, channel, tensor, timeout_ns)
                                : give(channel, tensor, timeout_ns, NULL));
}

/* The slot, the record and the data are each in the sender's cache. This fetches them side by side,
 * ready for writing, since a receiver that is the only holder frees the block and then reuses it.
 */
static ALWAYS_INLINE void prefetch_message(const accel_channel *channel, struct ring_place place)
{
    const struct region *region = &channel->endpoint.context->region;
    prefetch_for_write(record_at(region, slot_record(place.slot)));
    prefetch_for_write(record_block(region, slot_record(place.slot)));
    prefetch_for_write(ring_slot(&channel->ring, place.cursor));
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
    struct wait wait = begin_wait(channel, ACCEL_SHM_RECEIVERS, timeout_ns);
    struct hold *hold = NULL;
    while (!hold) {
        struct ring_place place;
        if (await_place(channel, ACCEL_SHM_RECEIVERS, &wait, &place) != ACCEL_OK ||
            region_sync(&context->region) != ACCEL_OK)
            return NULL;
        prefetch_message(channel, place);
        struct seat *seat = seat_enter_with_hold(context);
        if (!seat)
            return NULL;
        hold = pop(channel, seat, place);
        seat_leave(context, seat);
        if (hold && hooks_are_set())
            hooks_tell_message(ACCEL_EVENT_RECEIVED, message_at(channel, place.cursor));
    }
    return hold;
}

/* As above when nothing is in the way, and otherwise NULL with nothing done. */
static ALWAYS_INLINE struct hold *pop_soon(accel_channel *channel, int64_t timeout_ns)
{
    accel_context *context = channel->endpoint.context;
    struct ring_place place;
    if (unlikely(!find_soon(channel, ACCEL_SHM_RECEIVERS, timeout_ns, &place) ||
                 !region_is_synced(&context->region)))
        return NULL;
    prefetch_message(channel, place);
    struct seat *seat = seat_enter_own_with_hold(context);
    if (unlikely(!seat))
        return NULL;
    struct hold *hold = pop(channel, seat, place);
    seat_leave_own(seat);
    return hold;
}

static ALWAYS_INLINE accel_tensor *unpack_popped(accel_channel *channel, struct hold *hold)
{
    if (unlikely(!hold))
        return NULL;
    wake(channel, ACCEL_SHM_SENDERS);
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
    struct hold *hold = pop_soon(channel, timeout_ns);
    if (unlikely(!hold))
        hold = pop_when_sent(channel, timeout_ns);
    return unpack_popped(channel, hold);
}

accel_tensor *accel_channel_recv(accel_channel *channel, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(channel))
        return NULL;
    /* Before the message is taken, since it would be lost if the scope could not adopt it. */
    if (unlikely(scope_current) && scope_reserve(scope_current) != ACCEL_OK)
        return report_pointer(__func__, NULL);
    return tensor_return(__func__, receive(channel, timeout_ns));
}
