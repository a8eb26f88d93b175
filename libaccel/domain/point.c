#include "domain/point.h"

#include <fcntl.h>
#include <sched.h>

#define SPIN_TIME (20 * MICROSECOND)
#define YIELD_TIME (400 * MICROSECOND)
#define LONGEST_NAP MILLISECOND
#define WATCH_INTERVAL (5 * MILLISECOND)

/* The daemon's own test. A member's lock does not conflict with itself. */
bool member_is_alive(const accel_context *context, uint32_t member)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = member, .l_len = 1};
    return member == context->link.self.member ||
           fcntl(context->link.self.memory, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void point_watch(accel_context *context, uint64_t point)
{
    struct accel_shm_timeline *timeline = timeline_at(&context->region, point_timeline(point));
    uint64_t owner = atomic_load(&timeline->owner);
    if ((owner & ACCEL_SHM_TIMELINE_FAILED) || !member_is_alive(context, owner_member(owner)))
        timeline_abandon(timeline, owner);
}

/* A GPU can wake no futex. Naps grow with the wait, and so add an eighth to it at most. */
static void pause_after(int64_t waited)
{
    if (waited < SPIN_TIME)
        cpu_relax();
    else if (waited < YIELD_TIME)
        sched_yield();
    else
        clock_sleep(shorter(waited / 8, LONGEST_NAP));
}

enum point_state point_await(accel_context *context, uint64_t point, int64_t deadline)
{
    if (likely(point_state(&context->region, point) == POINT_PASSED))
        return POINT_PASSED;
    int64_t began = clock_now();
    int64_t watch_due = began + WATCH_INTERVAL;
    for (int64_t now = began;; now = clock_now()) {
        if (now >= watch_due || now >= deadline) {
            point_watch(context, point);
            watch_due = now + WATCH_INTERVAL;
        }
        enum point_state state = point_state(&context->region, point);
        if (state != POINT_PENDING || now >= deadline)
            return state;
        pause_after(now - began);
    }
}

accel_status point_wait(accel_context *context, uint64_t point, int64_t deadline)
{
    enum point_state state = point_await(context, point, deadline);
    if (likely(state == POINT_PASSED))
        return ACCEL_OK;
    if (state == POINT_PENDING)
        return fail(ACCEL_TIMED_OUT, "the GPU has not yet finished the work");
    uint64_t owner = atomic_load(&timeline_at(&context->region, point_timeline(point))->owner);
    return fail(ACCEL_DATA_LOSS,
                "GPU work that the elements depend on never finished: the process that queued it "
                "(member %u) died, or its GPU had a fault",
                (unsigned)owner_member(owner));
}

uint64_t record_ready_point(const struct region *region, const struct accel_shm_record *record)
{
    uint64_t ready = atomic_load(&record->ready);
    return unlikely(record->kind == ACCEL_SHM_ALIASED) ? point_as_far_as_queued(region, ready)
                                                       : ready;
}

accel_status record_wait(accel_context *context, uint32_t index, int64_t deadline)
{
    const struct accel_shm_record *record = record_at(&context->region, index);
    accel_status status = region_sync(&context->region);
    if (status == ACCEL_OK)
        status = point_wait(context, record_ready_point(&context->region, record), deadline);
    return status == ACCEL_OK ? point_wait(context, atomic_load(&record->source), deadline)
                              : status;
}

void timelines_await_all(accel_context *context, int64_t deadline)
{
    const struct region *region = &context->region;
    /* The daemon hands them out from the lowest up, and none starts at 0. */
    for (uint32_t i = 1; i < ACCEL_SHM_MAX_TIMELINES && point_value(timeline_end(region, i)); i++)
        point_await(context, timeline_end(region, i), deadline);
}
