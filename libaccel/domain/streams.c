#include "domain/streams.h"

#include <stdlib.h>

#include "domain/fork.h"
#include "domain/gpu_memory.h"
#include "domain/point.h"

THREAD_LOCAL accel_stream *stream_selected;

/* Guards the making of streams, in all contexts. A fork's child never takes it. */
static pthread_mutex_t making_lock = PTHREAD_MUTEX_INITIALIZER;

/* The acquire load pairs with the store in add_stream(). */
static accel_stream *first_stream(const accel_context *context)
{
    return atomic_load_explicit(&context->streams, memory_order_acquire);
}

uint64_t streams_await_until(accel_context *context, int64_t deadline)
{
    uint64_t unfinished = 0;
    if (cuda_is_inherited)
        return 0;
    for (accel_stream *stream = first_stream(context); stream; stream = stream->next) {
        uint64_t end = timeline_end(&context->region, stream->timeline);
        if (point_await(context, end, deadline) != POINT_PASSED)
            unfinished = end;
    }
    return unfinished;
}

void streams_await(accel_context *context)
{
    streams_await_until(context, NEVER);
}

void streams_await_everywhere(void)
{
    if (!cuda_is_inherited)
        fork_visit_contexts(streams_await);
}

static accel_status prepare_for_streams(accel_context *context)
{
    static bool has_exit_handler;
    /* Registered after the driver has been loaded, and so run before it shuts down. */
    if (!has_exit_handler && atexit(streams_await_everywhere) != 0)
        return fail_no_memory();
    has_exit_handler = true;
    return deferred_start(context);
}

static accel_status fetch_timeline(accel_stream *stream)
{
    accel_context *context = stream->device->context;
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_TIMELINE);
    if (context_call(context, &call) != ACCEL_OK)
        return error_status();
    stream->timeline = call.reply.index;
    stream->timelines =
        gpu_register_table(stream->device, timeline_at(&context->region, 0), TIMELINE_TABLE_BYTES);
    return ACCEL_OK;
}

/* Adds a closed stream. */
static accel_stream *add_stream(const accel_device *device, const struct gpu *gpu)
{
    accel_context *context = device->context;
    accel_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        (void)fail_no_memory();
        return NULL;
    }
    *stream = (accel_stream){.next = atomic_load(&context->streams), .device = device, .gpu = gpu};
    if (prepare_for_streams(context) != ACCEL_OK || fetch_timeline(stream) != ACCEL_OK ||
        CU(EventCreate, &stream->event, CU_EVENT_DISABLE_TIMING) != ACCEL_OK) {
        free(stream);
        return NULL;
    }
    pthread_mutex_init(&stream->lock, NULL);
    pthread_mutex_init(&stream->handle_lock, NULL);
    atomic_store_explicit(&context->streams, stream, memory_order_release);
    return stream;
}

/* A timeline must never run backwards, so it passes to another CUstream only once the last has
 * finished. The same handle need not wait for that. It is made to follow its own last work, in case
 * it was destroyed meanwhile and now means a new stream. */
static accel_stream *find_spare(const accel_device *device, CUstream handle)
{
    const struct region *region = &device->context->region;
    for (accel_stream *stream = first_stream(device->context); stream; stream = stream->next) {
        if (stream->device != device || stream->handle)
            continue;
        enum point_state state = point_state(region, timeline_end(region, stream->timeline));
        if (state == POINT_PASSED ||
            (handle && handle == stream->last_handle &&
             cuda.StreamWaitEvent(handle, stream->event, 0) == CUDA_SUCCESS))
            return stream;
    }
    return NULL;
}

static accel_stream *find_open(const accel_device *device, CUstream handle)
{
    for (accel_stream *stream = first_stream(device->context); stream; stream = stream->next) {
        if (stream->device == device && stream->handle == handle && !stream->owns_handle)
            return stream;
    }
    return NULL;
}

static accel_stream *open_entered(const accel_device *device, const struct gpu *gpu,
                                  CUstream handle)
{
    bool owns_handle = !handle;
    accel_stream *stream = handle ? find_open(device, handle) : NULL;
    if (stream) {
        stream->openings++;
        return stream;
    }
    stream = find_spare(device, handle);
    if (!stream)
        stream = add_stream(device, gpu);
    if (!stream || (owns_handle && CU(StreamCreate, &handle, CU_STREAM_NON_BLOCKING) != ACCEL_OK))
        return NULL;
    pthread_mutex_lock(&stream->handle_lock);
    stream->handle = handle;
    stream->owns_handle = owns_handle;
    pthread_mutex_unlock(&stream->handle_lock);
    stream->last_handle = handle;
    stream->openings = 1;
    stream->ordered_after = 0;
    atomic_store_explicit(&stream->waits_in_stream, false, memory_order_relaxed);
    return stream;
}

/* The default stream comes first in any case, since streams_probe() needs one that is never closed.
 */
static accel_stream *open_stream(const accel_device *device, bool is_default, CUstream handle)
{
    device = device_base(device);
    const struct gpu *gpu = context_check(device->context) == ACCEL_OK ? device_gpu(device) : NULL;
    if (!gpu || gpu_enter(gpu) != ACCEL_OK)
        return NULL;
    accel_device *own = &device->context->devices[device - device->context->devices];
    pthread_mutex_lock(&making_lock);
    accel_stream *stream = atomic_load(&own->default_stream);
    if (!stream) {
        stream = open_entered(device, gpu, NULL);
        atomic_store_explicit(&own->default_stream, stream, memory_order_release);
    }
    if (stream && !is_default)
        stream = open_entered(device, gpu, handle);
    pthread_mutex_unlock(&making_lock);
    gpu_leave();
    return stream;
}

accel_stream *stream_current(const accel_device *device)
{
    accel_stream *stream = stream_find_current(device);
    return likely(stream && !cuda_is_inherited) ? stream : open_stream(device, true, NULL);
}

accel_stream *stream_open(const accel_device *device, CUstream handle)
{
    /* The per-thread handle would mean another stream in each thread that uses this one. The legacy
     * stream is ordered with all of those. */
    return open_stream(device, false, handle == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : handle);
}

accel_stream *stream_on_the_side(const accel_device *device)
{
    _Atomic(accel_stream *) *place = &((accel_device *)device_base(device))->side_stream;
    accel_stream *side = atomic_load(place);
    accel_stream *fresh = side ? NULL : stream_open(device, NULL);
    if (fresh && atomic_compare_exchange_strong(place, &side, fresh))
        return fresh;
    if (fresh)
        stream_close(fresh);
    return side;
}

static void close_last(accel_stream *stream)
{
    accel_context *context = stream->device->context;
    bool has_entered = cuda.CtxPushCurrent(stream->gpu->context) == CUDA_SUCCESS;
    if (!has_entered || cuda.EventRecord(stream->event, stream->handle) != CUDA_SUCCESS)
        point_await(context, timeline_end(&context->region, stream->timeline), NEVER);
    pthread_mutex_lock(&stream->handle_lock);
    if (stream->owns_handle)
        cuda.StreamDestroy(stream->handle);
    stream->handle = NULL;
    pthread_mutex_unlock(&stream->handle_lock);
    if (has_entered)
        gpu_leave();
}

void stream_close(accel_stream *stream)
{
    bool is_last = cuda_is_inherited;
    if (!cuda_is_inherited) {
        pthread_mutex_lock(&making_lock);
        is_last = --stream->openings == 0;
        if (is_last)
            close_last(stream);
        pthread_mutex_unlock(&making_lock);
    }
    if (is_last && stream_selected == stream)
        stream_selected = NULL;
}

accel_stream *streams_find(const accel_context *context, uint32_t timeline)
{
    for (accel_stream *stream = first_stream(context); stream; stream = stream->next)
        if (stream->timeline == timeline)
            return stream;
    return NULL;
}

/* The event is recorded only now, so that work which no other stream needs does not pay for one. */
accel_status stream_order_before(accel_stream *stream, CUstream waiter)
{
    pthread_mutex_lock(&stream->handle_lock);
    accel_status status =
        stream->handle ? CU(EventRecord, stream->event, stream->handle) : ACCEL_OK;
    pthread_mutex_unlock(&stream->handle_lock);
    return status == ACCEL_OK ? CU(StreamWaitEvent, waiter, stream->event, 0) : status;
}

/* A fault ends the whole CUDA context, so any of its streams tells of it. Each driver has more
 * codes for that, and a missed one would hang every waiter, so this knows the harmless answers
 * instead. */
static bool has_faulted(const accel_stream *stream)
{
    const accel_stream *witness = atomic_load(&stream->device->default_stream);
    CUresult result = cuda.CtxPushCurrent(stream->gpu->context);
    if (result == CUDA_SUCCESS) {
        result = cuda.StreamQuery(witness->handle);
        gpu_leave();
    }
    bool is_capturing = result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
                        result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    return result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY && !is_capturing;
}

void streams_probe(accel_context *context)
{
    for (accel_stream *stream = first_stream(context); stream; stream = stream->next) {
        struct accel_shm_timeline *timeline = timeline_at(&context->region, stream->timeline);
        uint64_t completed = atomic_load(&timeline->completed);
        bool has_stalled =
            completed == stream->probed && completed < atomic_load(&timeline->submitted);
        stream->probed = completed;
        if (has_stalled)
            cuda_spare_captures();
        if (has_stalled && has_faulted(stream))
            timeline_abandon(timeline, atomic_load(&timeline->owner));
    }
}

static void destroy_entered(accel_stream *stream)
{
    if (stream->attachment.destroy)
        stream->attachment.destroy(stream->attachment.state);
    if (stream->handle && stream->owns_handle) {
        /* The timeline's last value is visible a moment before the stream counts as idle. */
        cuda.StreamSynchronize(stream->handle);
        cuda.StreamDestroy(stream->handle);
    }
    cuda.EventDestroy(stream->event);
}

void streams_destroy(accel_context *context)
{
    for (accel_stream *stream = atomic_exchange(&context->streams, NULL), *next; stream;
         stream = next) {
        next = stream->next;
        if (!cuda_is_inherited && gpu_enter(stream->gpu) == ACCEL_OK) {
            destroy_entered(stream);
            gpu_leave();
        }
        free(stream);
    }
}
