/* A context's streams, each with a timeline. One that is closed is kept for reuse, and all are
 * freed with the context, so the list only grows and is read without a lock. */
#ifndef ACCEL_DOMAIN_STREAMS_H
#define ACCEL_DOMAIN_STREAMS_H

#include <accel/stream.h>

#include "domain/gpu_device.h"
#include "domain/padded_device.h"
#include "shm/timeline.h"

/* A later layer's state for one stream, such as a cuBLAS handle. `destroy`, if set, runs when the
 * context ends, with the GPU's context current and all work done. A closed stream is reused, with
 * its state, under another CUstream. */
struct stream_attachment {
    void *state;
    void (*destroy)(void *state);
};

struct accel_stream {
    accel_stream *next;
    const accel_device *device;
    const struct gpu *gpu;
    uint32_t timeline;
    CUdeviceptr
        timelines; /* the table, as the GPU sees it; 0 if it cannot, and work is waited for */
    atomic_bool waits_in_stream; /* a setting, so relaxed */
    uint64_t probed;             /* what had been completed at the last streams_probe() */

    pthread_mutex_t lock; /* held from the start of some work until its value is queued */
    uint64_t
        ordered_after; /* the last point of another stream that this one was made to wait for */
    struct stream_attachment attachment;

    /* Guarded by the lock for making streams, which is also needed to change `handle`. */
    unsigned openings;
    CUstream last_handle;

    pthread_mutex_t handle_lock; /* guards the rest; no other lock is taken under it */
    CUstream handle;             /* NULL once closed, and then the event stands for its end */
    bool owns_handle;
    CUevent event;
};

extern THREAD_LOCAL accel_stream *stream_selected;

/* Whether the context has ever had a stream, or inherited one. */
static inline bool streams_exist(const accel_context *context)
{
    return atomic_load_explicit(&context->streams, memory_order_acquire) != NULL;
}

/* The calling thread's current stream for a GPU, or NULL if the default one is yet to be made. */
static inline accel_stream *stream_find_current(const accel_device *device)
{
    device = device_base(device);
    if (stream_selected && stream_selected->device == device)
        return stream_selected;
    return atomic_load_explicit(&device->default_stream, memory_order_acquire);
}

/* These two return NULL on failure. A NULL handle makes a new one. */
accel_stream *stream_current(const accel_device *device);
accel_stream *stream_open(const accel_device *device, CUstream handle);
void stream_close(accel_stream *stream);

/* A stream that the context's threads share for short reads of finished tensors. NULL on failure.
 */
accel_stream *stream_on_the_side(const accel_device *device);

/* The context's stream that has that timeline, or NULL. */
accel_stream *streams_find(const accel_context *context, uint32_t timeline);

/* With the GPU's context current: makes `waiter` wait for all that is queued on `stream`. */
accel_status stream_order_before(accel_stream *stream, CUstream waiter);

/* Waits for all that the context's streams have queued. The second returns a point that has not
 * passed, or 0. */
void streams_await(accel_context *context);
uint64_t streams_await_until(accel_context *context, int64_t deadline);

/* The first of those, for every context. */
void streams_await_everywhere(void);

/* Fails the timelines that have stopped because of a fault. */
void streams_probe(accel_context *context);

/* Once the streams are done, and the thread that probes them has ended. */
void streams_destroy(accel_context *context);

#endif
