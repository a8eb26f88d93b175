/* The public face of streams. */
#include "domain/point.h"
#include "domain/streams.h"
#include "gpu/launch.h"
#include "shm/bell.h"

static accel_status check_gpu(const accel_device *device)
{
    if (!device_is_gpu(device))
        return fail(ACCEL_INVALID_ARGUMENT, "%s is not a GPU, and has no streams",
                    device_name(device));
    return ACCEL_OK;
}

static bool is_default(const accel_stream *stream)
{
    return stream == atomic_load(&stream->device->default_stream);
}

accel_stream *accel_stream_open(const accel_device *device, void *handle)
{
    if (REPORT_IF_NULL(device) || report(__func__, check_gpu(device)) != ACCEL_OK)
        return NULL;
    accel_stream *stream = stream_open(device, handle);
    if (stream)
        context_retain(device->context);
    return report_pointer(__func__, stream);
}

void accel_stream_close(accel_stream *stream)
{
    if (!stream || is_default(stream))
        return;
    accel_context *context = stream->device->context;
    stream_close(stream);
    context_drop(context);
}

accel_stream *accel_stream_select(accel_stream *stream)
{
    accel_stream *before = stream_selected;
    stream_selected = stream && !is_default(stream) ? stream : NULL;
    return before;
}

accel_stream *accel_stream_current(const accel_device *device)
{
    if (REPORT_IF_NULL(device) || report(__func__, check_gpu(device)) != ACCEL_OK)
        return NULL;
    return report_pointer(__func__, stream_current(device));
}

void *accel_stream_handle(const accel_stream *stream)
{
    return REPORT_IF_NULL(stream) ? NULL : stream->handle;
}

const accel_device *accel_stream_device(const accel_stream *stream)
{
    return REPORT_IF_NULL(stream) ? NULL : stream->device;
}

accel_status accel_stream_set_waiting(accel_stream *stream, accel_waiting waiting)
{
    if (REPORT_IF_NULL(stream))
        return error_status();
    if ((unsigned)waiting > ACCEL_WAIT_IN_STREAM)
        return report(__func__, fail(ACCEL_INVALID_ARGUMENT, "unknown waiting %d", (int)waiting));
    if (waiting == ACCEL_WAIT_IN_STREAM)
        gpu_preload_kernels(stream->gpu);
    atomic_store_explicit(&stream->waits_in_stream, waiting == ACCEL_WAIT_IN_STREAM,
                          memory_order_relaxed);
    return ACCEL_OK;
}

accel_status accel_stream_synchronize(accel_stream *stream, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(stream) || report(__func__, wait_check_timeout(timeout_ns)) != ACCEL_OK)
        return error_status();
    if (cuda_is_inherited)
        return report(__func__, cuda_fail_inherited());
    accel_context *context = stream->device->context;
    accel_status status = point_wait(context, timeline_end(&context->region, stream->timeline),
                                     clock_after(clock_now(), timeout_ns));
    deferred_collect(context);
    return report(__func__, status);
}

accel_status accel_context_synchronize(accel_context *context, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(context) || report(__func__, wait_check_timeout(timeout_ns)) != ACCEL_OK)
        return error_status();
    int64_t deadline = clock_after(clock_now(), timeout_ns);
    accel_status status = point_wait(context, streams_await_until(context, deadline), deadline);
    deferred_collect(context);
    return report(__func__, status);
}

void accel_gpu_finish(void)
{
    streams_await_everywhere();
}
