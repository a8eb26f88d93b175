/* Ordering work after points of other streams. */
#ifndef ACCEL_GPU_ORDER_H
#define ACCEL_GPU_ORDER_H

#include "gpu/work.h"

/* Where that stream's GPU finds the completed value of the point's timeline. */
static inline CUdeviceptr order_address(const accel_stream *stream, uint64_t point)
{
    return stream->timelines + point_timeline(point) * sizeof(struct accel_shm_timeline) +
           offsetof(struct accel_shm_timeline, completed);
}

/* Makes the work start after the point: by an event if that is of this context and GPU, and
 * otherwise by waiting on the host or, if the work and the caller allow it, in the stream.
 * DATA_LOSS if it is lost. */
accel_status order_after(struct gpu_work *work, uint64_t point, bool may_wait_in_stream);

/* For a point that the work follows already: sees to it that the results are lost if that is. */
accel_status order_depend_on(struct gpu_work *work, uint64_t point);

#endif
