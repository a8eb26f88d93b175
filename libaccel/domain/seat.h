/* Seats: how threads change references without a lock, and can still be stopped for a fork.
 *
 * A thread changes cells only between entering a seat and leaving it, and never waits in between.
 * Each has a seat of its own, with an intent stack and a stock of free holds. A thread that has
 * none, or finds the context diverted, takes the lock and uses the shared seat instead.
 *
 * Entering stores `busy` and then loads `diverted`; seats_pause() stores `diverted` and then loads
 * `busy`. Each store is fenced from its load, so at least one side sees the other. */
#ifndef ACCEL_DOMAIN_SEAT_H
#define ACCEL_DOMAIN_SEAT_H

#include "domain/context.h"

/* The order for a store that must come before a seq_cst load, when a seq_cst store or CAS stands
 * between the two. On x86 that is a full fence already, and another would cost as much again. */
#if defined(__x86_64__)
#define ORDER_BEFORE_FENCE memory_order_release
#else
#define ORDER_BEFORE_FENCE memory_order_seq_cst
#endif

enum {
    SEAT_STOCK = 64,     /* how many holds move between a seat and the shared one at a time */
    SEAT_PREFETCHES = 3, /* see seat_expect_send() */
};

/* For this thread's own seat, if that has gained no free hold. */
static inline void seat_leave_own(struct seat *seat)
{
    atomic_store_explicit(&seat->busy, false, memory_order_release); /* pairs with seats_pause() */
}

/* This thread's own seat, or NULL, as it is in any context that fails context_check(). */
static inline struct seat *seat_own(const accel_context *context)
{
    return context->seats[thread_number];
}

static inline struct seat *seat_enter_own(accel_context *context)
{
    struct seat *seat = seat_own(context);
    if (unlikely(!seat))
        return NULL;
    atomic_store(&seat->busy, true);
    if (likely(!atomic_load(&context->diverted)))
        return seat;
    seat_leave_own(seat);
    return NULL;
}

/* Entering in two steps, to share the fence of the seq_cst store or CAS that the caller makes in
 * between. Until it is let in, the caller touches no hold, nor any hold's cell. */
static inline void seat_knock(struct seat *seat)
{
    atomic_store_explicit(&seat->busy, true, ORDER_BEFORE_FENCE);
}

static inline bool seat_lets_in(const accel_context *context)
{
    return likely(!atomic_load(&context->diverted));
}

/* Retracts the intent at level 0, and leaves as seat_leave_own() does. */
static inline void seat_withdraw(struct seat *seat)
{
    intent_retract(&seat->actor, 0);
    seat_leave_own(seat);
}

/* Enters this thread's own seat with a record announced at level 0, or does neither. */
static ALWAYS_INLINE bool seat_enter_announcing(accel_context *context, struct seat *seat,
                                                uint32_t index)
{
    seat_knock(seat);
    intent_announce(&seat->actor, 0, index);
    if (seat_lets_in(context))
        return true;
    seat_withdraw(seat);
    return false;
}

/* Each of these enters the shared seat, and on the way tries to set this thread up with its own. */
COLD struct seat *seat_enter_shared(accel_context *context, bool may_call_daemon);
COLD struct seat *seat_enter_shared_with_hold(accel_context *context);
COLD void seat_leave_shared(accel_context *context);
COLD void seat_return_stock(accel_context *context, struct seat *seat);

static inline struct seat *seat_enter(accel_context *context)
{
    struct seat *seat = seat_enter_own(context);
    return likely(seat) ? seat : seat_enter_shared(context, true);
}

/* For releasing, which must not depend on the daemon. */
static inline struct seat *seat_enter_now(accel_context *context)
{
    struct seat *seat = seat_enter_own(context);
    return likely(seat) ? seat : seat_enter_shared(context, false);
}

/* For this thread's own seat, which may have gained free holds. */
static inline void seat_leave_own_trimmed(accel_context *context, struct seat *seat)
{
    if (unlikely(seat->free_count > 4 * (int64_t)SEAT_STOCK))
        seat_return_stock(context, seat);
    else
        seat_leave_own(seat);
}

/* Leaving after the last use of a closed context destroys it. */
static inline void seat_leave(accel_context *context, struct seat *seat)
{
    if (unlikely(seat == &context->shared_seat))
        seat_leave_shared(context);
    else
        seat_leave_own_trimmed(context, seat);
}

/* Enters a seat that has a free hold. NULL, with the error set, if none can be had. */
static inline struct seat *seat_enter_with_hold(accel_context *context)
{
    struct seat *seat = seat_enter_own(context);
    if (likely(seat && seat->free_holds))
        return seat;
    if (seat)
        seat_leave_own(seat);
    return seat_enter_shared_with_hold(context);
}

/* The empty cell of the hold that seat_take_hold() takes next. */
static inline accel_shm_cell *seat_free_cell(const struct seat *seat)
{
    return seat->free_holds->cell;
}

/* Once that cell names `record`: takes the hold, for one handle. */
static inline struct hold *seat_take_hold(struct seat *seat, uint32_t record)
{
    struct hold *hold = seat->free_holds;
    seat->free_holds = hold->next_free;
    seat->free_count--;
    hold->record = record;
    atomic_store_explicit(&hold->handles, 1, memory_order_relaxed);
    atomic_store_explicit(&hold->writers, 0, memory_order_relaxed);
    return hold;
}

/* Takes a free hold for a reference that is counted and announced at level 0, and withdraws. */
static ALWAYS_INLINE struct hold *seat_withdraw_with_hold(struct seat *seat, uint32_t record)
{
    struct hold *hold = seat_take_hold(seat, record);
    cell_store(hold->cell, record);
    seat_withdraw(seat);
    return hold;
}

/* Takes back a hold whose cell is empty. */
static inline void seat_put_hold(struct seat *seat, struct hold *hold)
{
    hold->next_free = seat->free_holds;
    seat->free_holds = hold;
    seat->free_count++;
}

/* A thread that has sent usually receives, releases or allocates a tensor, and then sends on that
 * channel again. The slot for that is in the receiver's cache, so its next few such calls start
 * fetching it. By then the address may be of anything, which does a prefetch no harm. */
static inline void seat_expect_send(struct seat *seat, const void *slot)
{
    seat->next_slot = slot;
    seat->prefetches_left = SEAT_PREFETCHES;
}

static inline bool seat_has_sent_lately(const struct seat *seat)
{
    return seat->prefetches_left > 0;
}

static inline void seat_prefetch_slot(struct seat *seat)
{
    if (seat_has_sent_lately(seat)) {
        seat->prefetches_left--;
        prefetch_for_write(seat->next_slot);
    }
}

/* Whether it has done no more than allocate since it last sent. */
static inline bool seat_is_streaming(const struct seat *seat)
{
    return seat->prefetches_left >= SEAT_PREFETCHES - 1;
}

/* Takes the lock, and waits until no thread is in a seat. */
void seats_pause(accel_context *context);
void seats_resume(accel_context *context);

/* While paused: moves every seat's charge and free holds to the shared one. */
void seats_merge(accel_context *context);

/* While this is the context's only thread: discards the threads' seats, and starts over with a new
 * page of intents. */
void seats_reset(accel_context *context, union accel_shm_page *intents);

void seats_free(accel_context *context);

#endif
