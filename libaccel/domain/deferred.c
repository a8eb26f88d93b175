#include "domain/deferred.h"

#include <errno.h>
#include <stdlib.h>

#include "domain/hold.h"
#include "domain/point.h"
#include "domain/streams.h"

#define BUSY_TICK MILLISECOND
#define WATCH_TICK (10 * MILLISECOND)
#define IDLE_TICK (100 * MILLISECOND)

void deferred_init(struct deferred *deferred)
{
    *deferred = (struct deferred){.end = &deferred->first};
    pthread_mutex_init(&deferred->lock, NULL);
    pthread_cond_init(&deferred->wake, NULL);
}

static bool is_due(const accel_context *context, uint64_t point)
{
    return point_state(&context->region, point) != POINT_PENDING;
}

static void account(accel_context *context, const struct hold *hold, int64_t sign)
{
    uint64_t bytes = slab_field(record_slab(&context->region, hold->record), block_bytes);
    atomic_fetch_add_explicit(&context->deferred.count, (uint64_t)sign, memory_order_relaxed);
    atomic_fetch_add_explicit(&context->deferred.bytes, (uint64_t)sign * bytes,
                              memory_order_relaxed);
}

/* Gives up a due deferral's count. False if that was the last, and it must now wait for a read. */
static bool carry_out(accel_context *context, struct deferral *deferral)
{
    struct hold *hold = deferral->hold;
    account(context, hold, -1);
    if (!hold_drop_handle(hold))
        return true;
    if (hold_shed_read(context, hold)) {
        hold_release_shared(context, hold);
        return true;
    }
    atomic_store(&hold->handles, 1);
    account(context, hold, 1);
    deferral->until = atomic_load(&hold->last_read);
    return false;
}

static bool collect_locked(accel_context *context)
{
    struct deferred *deferred = &context->deferred;
    struct deferral **place = &deferred->first;
    bool any = false;
    while (*place) {
        struct deferral *deferral = *place;
        if (is_due(context, deferral->until) && (!deferral->hold || carry_out(context, deferral))) {
            any |= deferral->hold != NULL;
            *place = deferral->next;
            free(deferral);
        } else {
            place = &deferral->next;
        }
    }
    deferred->end = place;
    return any;
}

static bool has_holds(const accel_context *context)
{
    return atomic_load_explicit(&context->deferred.count, memory_order_relaxed) > 0;
}

/* It takes the lock even if the list looks empty, since the thread may be half-way through one. */
bool deferred_collect(accel_context *context)
{
    if (!streams_exist(context))
        return false;
    pthread_mutex_lock(&context->deferred.lock);
    bool any = collect_locked(context);
    pthread_mutex_unlock(&context->deferred.lock);
    return any;
}

static bool try_append(accel_context *context, struct deferral *deferral)
{
    struct deferred *deferred = &context->deferred;
    pthread_mutex_lock(&deferred->lock);
    bool is_welcome = !deferral->hold || !deferred->is_closed;
    if (is_welcome) {
        deferral->next = NULL;
        *deferred->end = deferral;
        deferred->end = &deferral->next;
        if (deferral->hold)
            account(context, deferral->hold, 1);
        if (deferred->is_dozing)
            pthread_cond_signal(&deferred->wake);
        deferred->is_dozing = false;
    }
    pthread_mutex_unlock(&deferred->lock);
    return is_welcome;
}

void deferred_release_read(accel_context *context, struct hold *hold)
{
    if (!hold_shed_read(context, hold)) {
        uint64_t until = atomic_load(&hold->last_read);
        struct deferral *deferral = malloc(sizeof *deferral);
        if (deferral) {
            *deferral = (struct deferral){.until = until, .hold = hold};
            atomic_store(&hold->handles, 1);
            if (try_append(context, deferral))
                return;
        }
        free(deferral);
        hold_await_read(context, hold);
    }
    hold_release_cell(context, hold);
}

void deferred_add(accel_context *context, struct deferral *list)
{
    while (list) {
        struct deferral *deferral = list;
        list = deferral->next;
        if ((!deferral->hold || !is_due(context, deferral->until)) && try_append(context, deferral))
            continue;
        point_await(context, deferral->until, NEVER);
        hold_release(context, deferral->hold);
        free(deferral);
    }
}

void deferred_finish(accel_context *context)
{
    if (has_holds(context))
        streams_await(context);
    deferred_collect(context);
}

/* The point of the oldest deferral of that hold, or of any for NULL, and how many there are. */
static uint64_t find_oldest(accel_context *context, const struct hold *hold, uint32_t *count)
{
    uint64_t oldest = 0;
    *count = 0;
    pthread_mutex_lock(&context->deferred.lock);
    collect_locked(context);
    for (const struct deferral *each = context->deferred.first; each; each = each->next)
        if (each->hold && (!hold || each->hold == hold) && (*count)++ == 0)
            oldest = each->until;
    pthread_mutex_unlock(&context->deferred.lock);
    return oldest;
}

void deferred_finish_hold(accel_context *context, const struct hold *hold)
{
    while (streams_exist(context) && !hold_has_one_handle(hold)) {
        uint32_t count;
        uint64_t oldest = find_oldest(context, hold, &count);
        if (count == 0 || count + 1 < atomic_load(&hold->handles))
            return;
        point_await(context, oldest, NEVER);
    }
}

/* Two blocks of any size are allowed, so that one can be filled while the other is copied. */
static bool is_too_far_ahead(const struct deferred *deferred)
{
    uint64_t count = atomic_load_explicit(&deferred->count, memory_order_relaxed);
    return count > RUN_AHEAD_BLOCKS ||
           (count > 2 &&
            atomic_load_explicit(&deferred->bytes, memory_order_relaxed) > RUN_AHEAD_BYTES);
}

void deferred_throttle(accel_context *context)
{
    while (unlikely(is_too_far_ahead(&context->deferred))) {
        uint32_t count;
        uint64_t oldest = find_oldest(context, NULL, &count);
        if (is_too_far_ahead(&context->deferred))
            point_await(context, oldest, NEVER);
    }
}

/* Says whether any stream waits for another member. */
static bool watch_awaited(accel_context *context)
{
    uint64_t watched = 0;
    bool any = false;
    for (const struct deferral *each = context->deferred.first; each; each = each->next) {
        if (each->hold || point_timeline(each->awaited) == point_timeline(watched) ||
            point_state(&context->region, each->awaited) == POINT_PASSED)
            continue;
        watched = each->awaited;
        point_watch(context, watched);
        any |= !is_due(context, watched);
    }
    return any;
}

static void *run_thread(void *argument)
{
    accel_context *context = argument;
    struct deferred *deferred = &context->deferred;
    int64_t last_busy = 0, watch_due = 0, probe_due = 0;
    bool is_awaiting = false;
    pthread_mutex_lock(&deferred->lock);
    while (!deferred->is_over) {
        int64_t now = clock_now();
        if (deferred->first)
            last_busy = now;
        collect_locked(context);
        if (now >= watch_due || now >= probe_due) {
            is_awaiting = watch_awaited(context);
            watch_due = now + WATCH_TICK;
        }
        /* A call to the driver could block behind a wait that only this thread can end. */
        if (now >= probe_due && !is_awaiting) {
            pthread_mutex_unlock(&deferred->lock);
            streams_probe(context);
            pthread_mutex_lock(&deferred->lock);
        }
        if (now >= probe_due)
            probe_due = now + IDLE_TICK;
        /* It stays up for a while, so that a steady stream of deferrals needs no waking. */
        deferred->is_dozing = !deferred->first && now - last_busy > IDLE_TICK;
        struct timespec due = clock_timespec(now + (deferred->is_dozing ? IDLE_TICK : BUSY_TICK));
        if (!deferred->is_over)
            pthread_cond_clockwait(&deferred->wake, &deferred->lock, CLOCK_MONOTONIC, &due);
    }
    pthread_mutex_unlock(&deferred->lock);
    return NULL;
}

accel_status deferred_start(accel_context *context)
{
    struct deferred *deferred = &context->deferred;
    pthread_mutex_lock(&deferred->lock);
    int error =
        deferred->has_thread ? 0 : thread_start_unsignalled(&deferred->thread, run_thread, context);
    deferred->has_thread = error == 0;
    pthread_mutex_unlock(&deferred->lock);
    errno = error;
    return error == 0 ? ACCEL_OK : fail_errno("cannot start the thread that watches the GPU");
}

void deferred_close(accel_context *context)
{
    pthread_mutex_lock(&context->deferred.lock);
    context->deferred.is_closed = true;
    pthread_mutex_unlock(&context->deferred.lock);
    do {
        streams_await(context);
        deferred_collect(context);
    } while (has_holds(context));
}

void deferred_destroy(accel_context *context)
{
    struct deferred *deferred = &context->deferred;
    pthread_mutex_lock(&deferred->lock);
    deferred->is_over = true;
    pthread_cond_signal(&deferred->wake);
    pthread_mutex_unlock(&deferred->lock);
    if (deferred->has_thread)
        pthread_join(deferred->thread, NULL);
    collect_locked(context);
    pthread_cond_destroy(&deferred->wake);
    pthread_mutex_destroy(&deferred->lock);
}

/* The parent keeps its own cells for as long as its streams need them. */
void deferred_after_fork(accel_context *context)
{
    struct deferred *deferred = &context->deferred;
    deferred->has_thread = false;
    pthread_cond_init(&deferred->wake, NULL);
    if (streams_exist(context))
        for (struct hold_page *page = context->hold_pages; page; page = page->next)
            for (size_t i = 0; i < ACCEL_SHM_PAGE_CELLS; i++)
                atomic_store_explicit(&page->holds[i].last_read, 0, memory_order_relaxed);
    while (deferred->first) {
        struct deferral *deferral = deferred->first;
        deferred->first = deferral->next;
        if (deferral->hold && hold_drop_handle(deferral->hold))
            hold_release_locked(context, deferral->hold);
        free(deferral);
    }
    deferred->end = &deferred->first;
    atomic_store(&deferred->count, 0);
    atomic_store(&deferred->bytes, 0);
}
