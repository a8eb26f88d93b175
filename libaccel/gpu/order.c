/* A stream that waits for a dead member is released, and computes rubbish. So each result's record
 * names the point that it was computed from, and whoever uses the result checks that too. There is
 * room for one such point, and any other is waited for on the host. */
#include "gpu/order.h"

#include <stdlib.h>

#include "domain/point.h"

/* The context's stream of that point, if it is on the work's GPU, where a fault in it would end the
 * work too. */
static accel_stream *find_sibling(const struct gpu_work *work, uint64_t point)
{
    accel_stream *stream = streams_find(work->device->context, point_timeline(point));
    return stream && stream->gpu == work->gpu ? stream : NULL;
}

static bool try_take_as_source(struct gpu_work *work, uint64_t point)
{
    if (point_is_covered(point, work->source))
        return true;
    if (!work->waits_in_stream || work->has_written ||
        streams_find(work->device->context, point_timeline(point)))
        return false;
    if (!point_is_covered(work->source, point) &&
        point_state(&work->device->context->region, work->source) != POINT_PASSED)
        return false;
    work->source = point;
    return true;
}

/* The watch comes first, since any call after the wait may block until it ends. */
static accel_status wait_in_stream(struct gpu_work *work, uint64_t point)
{
    struct deferral *watch = malloc(sizeof *watch);
    if (!watch)
        return fail_no_memory();
    *watch = (struct deferral){.until = work->point, .awaited = point};
    deferred_add(work->device->context, watch);
    return CU(StreamWaitValue64, work->stream, order_address(work->owner, point),
              point_value(point), CU_STREAM_WAIT_VALUE_GEQ);
}

accel_status order_after(struct gpu_work *work, uint64_t point, bool may_wait_in_stream)
{
    accel_context *context = work->device->context;
    if (point_timeline(point) == point_timeline(work->point))
        return ACCEL_OK;
    enum point_state state = point_state(&context->region, point);
    if (state == POINT_PASSED)
        return ACCEL_OK;
    /* A caller can send a tensor before accel_stream_end(), and no stream may wait for that. */
    bool is_queued =
        state == POINT_PENDING && point_as_far_as_queued(&context->region, point) == point;
    accel_stream *own = find_sibling(work, point);
    if (!is_queued || !(own || (may_wait_in_stream && try_take_as_source(work, point))))
        return point_wait(context, point, NEVER);
    if (point_is_covered(point, work->owner->ordered_after))
        return ACCEL_OK;
    if ((own ? stream_order_before(own, work->stream) : wait_in_stream(work, point)) != ACCEL_OK)
        return point_wait(context, point, NEVER);
    work->owner->ordered_after = point;
    return ACCEL_OK;
}

accel_status order_depend_on(struct gpu_work *work, uint64_t point)
{
    accel_context *context = work->device->context;
    enum point_state state = point_state(&context->region, point);
    if (likely(state == POINT_PASSED))
        return ACCEL_OK;
    /* The work is lost with any earlier point of its own stream, but not with another stream's. */
    if (state == POINT_PENDING &&
        (point_is_covered(point, work->point) || try_take_as_source(work, point)))
        return ACCEL_OK;
    return point_wait(context, point, NEVER);
}
