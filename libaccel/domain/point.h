/* Waiting on the host for a point of any member's timeline. It needs neither CUDA nor a daemon. */
#ifndef ACCEL_DOMAIN_POINT_H
#define ACCEL_DOMAIN_POINT_H

#include "base/clock.h"
#include "domain/context.h"
#include "shm/timeline.h"

/* Whether the member's process exists, which holds even without a daemon. Makes a system call. */
bool member_is_alive(const accel_context *context, uint32_t member);

/* Abandons the point's timeline if its owner has died. Makes a system call. */
void point_watch(accel_context *context, uint64_t point);

/* Returns PENDING only at the deadline. Sets no error. */
enum point_state point_await(accel_context *context, uint64_t point, int64_t deadline);

/* The same as a status: TIMED_OUT or DATA_LOSS. */
accel_status point_wait(accel_context *context, uint64_t point, int64_t deadline);

/* Waits until a held record's contents are ready, and known to be computed from nothing lost. */
accel_status record_wait(accel_context *context, uint32_t index, int64_t deadline);

/* The point after which a record's contents are ready. The holders of aliased storage may be
 * queueing a write just now, which is then not waited for, or two could wait for each other. */
uint64_t record_ready_point(const struct region *region, const struct accel_shm_record *record);

/* Whether any member has had a stream, as far as this one has synced its region. */
static inline bool timelines_exist(const accel_context *context)
{
    return atomic_load(&context->region.accessible[ACCEL_SHM_TIMELINES]) > 0;
}

/* Gives all members' streams until the deadline to finish what they have queued so far. */
void timelines_await_all(accel_context *context, int64_t deadline);

#endif
