#include "shm/timeline.h"

bool timeline_abandon(struct accel_shm_timeline *timeline, uint64_t owner)
{
    uint64_t completed = atomic_load(&timeline->completed);
    uint64_t failed = ACCEL_SHM_TIMELINE_FAILED | point_at(owner_member(owner), completed);
    if (owner != 0 && !(owner & ACCEL_SHM_TIMELINE_FAILED) &&
        completed < atomic_load(&timeline->begun))
        atomic_compare_exchange_strong(&timeline->owner, &owner, failed);
    /* A stream's wait compares by signed difference, so the largest number would release none. */
    const uint64_t end = atomic_load(&timeline->begun);
    if (!timeline_has_failed(timeline))
        return false;
    /* It only rises, in case the timeline has a new owner by now, whose values are higher. */
    while (completed < end && !atomic_compare_exchange_weak(&timeline->completed, &completed, end))
        continue;
    return true;
}
