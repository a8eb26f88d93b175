#include "domain/reuse.h"

#include "domain/gpu_memory.h"
#include "domain/growth.h"
#include "domain/hold.h"
#include "domain/point.h"
#include "domain/streams.h"

/* How long an allocation that finds no room waits for other members' streams. */
#define PATIENCE_WITH_OTHERS SECOND

struct search {
    accel_context *context;
    uint32_t pool;
    uint64_t bytes;
    struct hold *busy; /* blocks that are held meanwhile, so that they are not found again */
    uint64_t pending;  /* how many of those are to become free */
    uint64_t soonest;  /* the lowest point among those */
    bool has_drained;
};

static struct hold *take_free(const struct search *search, accel_status *status)
{
    struct seat *seat = seat_enter_with_hold(search->context);
    if (!seat) {
        *status = error_status();
        return NULL;
    }
    uint32_t index = block_search(&seat->actor, block_class_of(search->pool, search->bytes),
                                  seat_free_cell(seat));
    struct hold *hold = index ? seat_take_hold(seat, index) : NULL;
    seat_leave(search->context, seat);
    return hold;
}

static void put_back_busy(struct search *search)
{
    while (search->busy) {
        struct hold *hold = search->busy;
        search->busy = hold->next_free;
        hold_release(search->context, hold);
    }
    search->pending = 0;
}

static bool is_of_current_stream(const struct search *search, uint64_t point)
{
    if (!(search->pool & ACCEL_SHM_POOL_GPU) || cuda_is_inherited)
        return false;
    const accel_stream *stream =
        stream_find_current(device_of_bucket(search->context, search->pool));
    return stream && stream->timeline == point_timeline(point);
}

/* Says whether the block can be used, and otherwise sets it aside. */
static bool accept(struct search *search, struct hold *hold)
{
    const struct region *region = &search->context->region;
    struct accel_shm_record *record = record_at(region, hold->record);
    uint64_t point = atomic_load(&record->ready);
    enum point_state state = point_state(region, point);
    if (state == POINT_PASSED || (state == POINT_PENDING && is_of_current_stream(search, point))) {
        /* Relaxed, like the record's plain fields. */
        atomic_store_explicit(&record->source, 0, memory_order_relaxed);
        if (state == POINT_PASSED)
            atomic_store_explicit(&record->ready, 0, memory_order_relaxed);
        return true;
    }
    if (state == POINT_LOST)
        gpu_quarantine(search->context, hold->record); /* if this fails, the point still tells */
    else if (search->pending++ == 0 || point < search->soonest)
        search->soonest = point;
    hold->next_free = search->busy;
    search->busy = hold;
    return false;
}

/* Whether enough is about to become free that waiting is better than taking more memory. */
static bool should_wait(const struct search *search)
{
    return search->pending >= RUN_AHEAD_BLOCKS ||
           (search->pending > 2 && search->bytes > RUN_AHEAD_BYTES / search->pending);
}

/* Does whatever may make another search succeed. */
static accel_status make_room(struct search *search)
{
    accel_context *context = search->context;
    if (deferred_collect(context))
        return ACCEL_OK;
    if (should_wait(search)) {
        put_back_busy(search);
        point_await(context, search->soonest, NEVER);
        return ACCEL_OK;
    }
    accel_status status = context_grow(context, search->pool, search->bytes);
    if (status != ACCEL_RESOURCE_EXHAUSTED || search->has_drained || !timelines_exist(context))
        return status;
    search->has_drained = true;
    put_back_busy(search);
    streams_await(context);
    deferred_collect(context);
    timelines_await_all(context, clock_now() + PATIENCE_WITH_OTHERS);
    return ACCEL_OK;
}

struct hold *reuse_find(accel_context *context, uint32_t pool, uint64_t bytes)
{
    struct hold *found = NULL;
    struct search search = {.context = context, .pool = pool, .bytes = bytes};
    accel_status status = context_check(context);
    while (status == ACCEL_OK) {
        found = take_free(&search, &status);
        if (status == ACCEL_OK)
            status = found ? region_sync(&context->region) : make_room(&search);
        if (found && status != ACCEL_OK)
            hold_release(context, found);
        else if (found && accept(&search, found))
            break;
        found = NULL;
    }
    put_back_busy(&search);
    return found;
}
