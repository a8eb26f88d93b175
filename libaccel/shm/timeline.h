/* Timelines: how far each stream has got, where any process can see it without CUDA.
 *
 * A point is one value of one timeline. The loads here are seq_cst. Those of `completed` pair with
 * the GPU's write, which follows a system-wide fence, and with timeline_abandon(), which stores
 * there only after it has marked the failure. */
#ifndef ACCEL_SHM_TIMELINE_H
#define ACCEL_SHM_TIMELINE_H

#include "shm/region.h"

#define TIMELINE_TABLE_BYTES (ACCEL_SHM_MAX_TIMELINES * sizeof(struct accel_shm_timeline))

static inline uint64_t point_at(uint32_t timeline, uint64_t value)
{
    return value * ACCEL_SHM_MAX_TIMELINES + timeline;
}

static inline uint32_t point_timeline(uint64_t point)
{
    return (uint32_t)(point % ACCEL_SHM_MAX_TIMELINES);
}

static inline uint64_t point_value(uint64_t point)
{
    return point / ACCEL_SHM_MAX_TIMELINES;
}

/* Whether a stream that has passed `later` has passed `point` too. */
static inline bool point_is_covered(uint64_t point, uint64_t later)
{
    return point_timeline(point) == point_timeline(later) && point <= later;
}

static inline struct accel_shm_timeline *timeline_at(const struct region *region, uint32_t index)
{
    return (struct accel_shm_timeline *)region_table(region, ACCEL_SHM_TIMELINES) + index;
}

/* A timeline's `owner` has the form of a point. */
static inline uint32_t owner_member(uint64_t owner)
{
    return point_timeline(owner);
}

static inline bool timeline_has_failed(const struct accel_shm_timeline *timeline)
{
    return atomic_load(&timeline->owner) & ACCEL_SHM_TIMELINE_FAILED;
}

enum point_state { POINT_PASSED, POINT_PENDING, POINT_LOST };

/* Point 0 has always passed. */
static inline enum point_state point_state(const struct region *region, uint64_t point)
{
    if (point == 0)
        return POINT_PASSED;
    const struct accel_shm_timeline *timeline = timeline_at(region, point_timeline(point));
    uint64_t completed = atomic_load(&timeline->completed);
    uint64_t owner = atomic_load(&timeline->owner);
    if (likely(!(owner & ACCEL_SHM_TIMELINE_FAILED)))
        return point_value(point) <= completed ? POINT_PASSED : POINT_PENDING;
    uint64_t last_good = point_value(owner & ~ACCEL_SHM_TIMELINE_FAILED);
    return point_value(point) <= last_good ? POINT_PASSED : POINT_LOST;
}

/* The latest point that can be waited for. */
static inline uint64_t timeline_end(const struct region *region, uint32_t index)
{
    return point_at(index, atomic_load(&timeline_at(region, index)->submitted));
}

/* The point or, if its work is still being queued, the last one before that. */
static inline uint64_t point_as_far_as_queued(const struct region *region, uint64_t point)
{
    return point == 0 ? 0 : min_u64(point, timeline_end(region, point_timeline(point)));
}

/* For a timeline whose `owner`, as loaded before, can finish nothing more. If it has unfinished
 * work, makes those points lost for good, and releases the streams that wait for them. Anyone may
 * do it, and repeating it undoes a late write by the GPU. Says whether the timeline has failed. */
bool timeline_abandon(struct accel_shm_timeline *timeline, uint64_t owner);

#endif
