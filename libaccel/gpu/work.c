#include "gpu/work.h"

#include <stdlib.h>

#include "domain/gpu_memory.h"
#include "domain/hold.h"
#include "domain/point.h"
#include "gpu/order.h"

static THREAD_LOCAL bool is_working;

static accel_context *context_of(const struct gpu_work *work)
{
    return work->device->context;
}

static struct accel_shm_timeline *timeline_of(const accel_stream *stream)
{
    return timeline_at(&stream->device->context->region, stream->timeline);
}

accel_status gpu_check_not_working(void)
{
    if (unlikely(is_working))
        return fail(ACCEL_FAILED_PRECONDITION,
                    "this thread is between accel_stream_begin and accel_stream_end");
    return ACCEL_OK;
}

accel_status gpu_begin_on(struct gpu_work *work, accel_stream *stream)
{
    if (gpu_check_not_working() != ACCEL_OK || gpu_enter(stream->gpu) != ACCEL_OK)
        return error_status();
    deferred_throttle(stream->device->context);
    struct accel_shm_timeline *timeline = timeline_of(stream);
    pthread_mutex_lock(&stream->lock);
    if (unlikely(timeline_has_failed(timeline))) {
        pthread_mutex_unlock(&stream->lock);
        gpu_leave();
        return fail(ACCEL_UNAVAILABLE, "%s has had a fault, and this process can use it no more",
                    device_name(stream->device));
    }
    is_working = true;
    uint64_t value = atomic_load(&timeline->submitted) + 1;
    atomic_store(&timeline->begun, value);
    *work = (struct gpu_work){
        .stream = stream->handle,
        .gpu = stream->gpu,
        .device = stream->device,
        .owner = stream,
        .waits_in_stream = stream->timelines &&
                           atomic_load_explicit(&stream->waits_in_stream, memory_order_relaxed),
        .point = point_at(stream->timeline, value)};
    return ACCEL_OK;
}

accel_status gpu_begin(struct gpu_work *work, const accel_device *device)
{
    accel_stream *stream = stream_current(device);
    return stream ? gpu_begin_on(work, stream) : error_status();
}

static accel_status keep(struct gpu_work *work, struct hold *hold)
{
    struct deferral *deferral = malloc(sizeof *deferral);
    if (!deferral)
        return fail_no_memory();
    hold_retain(hold);
    *deferral = (struct deferral){.next = work->kept, .until = work->point, .hold = hold};
    work->kept = deferral;
    return ACCEL_OK;
}

/* A hold remembers one stream's reads. Those of a second count as a handle, like an upload. */
static accel_status note_read(struct gpu_work *work, struct hold *hold)
{
    uint64_t last = atomic_load(&hold->last_read);
    if ((point_timeline(last) == point_timeline(work->point) ||
         point_state(&context_of(work)->region, last) != POINT_PENDING) &&
        atomic_compare_exchange_strong(&hold->last_read, &last, work->point))
        return ACCEL_OK;
    return keep(work, hold);
}

/* A writable view's borrower may have queued anything on any stream, and will go on doing so. So
 * the block is used between two waits. */
static accel_status await_borrowers(struct gpu_work *work, const struct hold *hold)
{
    if (likely(!hold_has_writers(hold)) || work->is_borrowers)
        return ACCEL_OK;
    work->must_finish = true;
    return cuda_check(cuda.CtxSynchronize(), "cuCtxSynchronize");
}

/* Another context has other timelines and holds, so its block is waited for, and so is the work. */
static CUdeviceptr use_foreign(struct gpu_work *work, struct gpu_operand operand, bool writes)
{
    accel_context *home = operand.device->context;
    const struct gpu *gpu = device_is_gpu(operand.device) ? device_gpu(operand.device) : NULL;
    if (gpu != work->gpu) {
        error_set(ACCEL_INVALID_ARGUMENT, "the tensor is on %s, but the work is on %s",
                  device_name(operand.device), device_name(work->device));
        return 0;
    }
    if (context_check(home) != ACCEL_OK ||
        record_wait(home, operand.hold->record, NEVER) != ACCEL_OK)
        return 0;
    if (writes)
        hold_await_read(home, operand.hold);
    work->must_finish = true;
    return gpu_address(operand.device, operand.data);
}

CUdeviceptr gpu_read_block(struct gpu_work *work, struct gpu_operand operand)
{
    if (await_borrowers(work, operand.hold) != ACCEL_OK)
        return 0;
    if (unlikely(operand.device != work->device))
        return use_foreign(work, operand, false);
    const struct region *region = &context_of(work)->region;
    const struct accel_shm_record *record = record_at(region, operand.hold->record);
    CUdeviceptr address = gpu_address(operand.device, operand.data);
    if (!address || order_after(work, record_ready_point(region, record), true) != ACCEL_OK ||
        order_depend_on(work, atomic_load(&record->source)) != ACCEL_OK ||
        note_read(work, operand.hold) != ACCEL_OK)
        return 0;
    return address;
}

CUdeviceptr gpu_read_peer_block(struct gpu_work *work, struct gpu_operand operand)
{
    CUdeviceptr address = gpu_address(operand.device, operand.data);
    if (!address || record_wait(context_of(work), operand.hold->record, NEVER) != ACCEL_OK ||
        note_read(work, operand.hold) != ACCEL_OK)
        return 0;
    return address;
}

/* The record is stamped before any work is queued, so that a death in between leaves its block
 * quarantined. Nobody else holds it yet, so that publishes nothing. */
static void stamp(struct gpu_work *work, struct accel_shm_record *record)
{
    work->has_written = true;
    atomic_store_explicit(&record->source, work->source, memory_order_release);
    atomic_store_explicit(&record->ready, work->point, memory_order_release);
}

CUdeviceptr gpu_write_block(struct gpu_work *work, struct gpu_operand operand)
{
    if (await_borrowers(work, operand.hold) != ACCEL_OK)
        return 0;
    if (unlikely(operand.device != work->device))
        return use_foreign(work, operand, true);
    const struct region *region = &context_of(work)->region;
    struct accel_shm_record *record = record_at(region, operand.hold->record);
    CUdeviceptr address = gpu_address(operand.device, operand.data);
    /* Only aliased storage can have a read that another thread is still queueing. */
    uint64_t last_read = point_as_far_as_queued(region, atomic_load(&operand.hold->last_read));
    /* Another member's write is waited for on the host. If that member died, its point would be
     * needed still, to keep the block from reuse. */
    if (!address || order_after(work, record_ready_point(region, record), false) != ACCEL_OK ||
        order_depend_on(work, atomic_load(&record->source)) != ACCEL_OK ||
        order_after(work, last_read, false) != ACCEL_OK)
        return 0;
    if (record->kind != ACCEL_SHM_ALIASED)
        atomic_store_explicit(&operand.hold->last_read, 0, memory_order_relaxed);
    else if (note_read(work, operand.hold) != ACCEL_OK) /* others may overwrite the stamp */
        return 0;
    stamp(work, record);
    return address;
}

accel_status gpu_read_host_block(struct gpu_work *work, struct gpu_operand operand)
{
    const struct accel_shm_record *record =
        record_at(&context_of(work)->region, operand.hold->record);
    /* Counting protects a block only from writers who look at the count. */
    if (hold_was_lent(operand.hold) || record->kind == ACCEL_SHM_ALIASED)
        work->must_finish = true;
    return work->must_finish ? ACCEL_OK : keep(work, operand.hold);
}

void gpu_write_host_block(struct gpu_work *work, struct gpu_operand operand)
{
    work->must_finish = true;
    if (operand.device->context == context_of(work))
        stamp(work, record_at(&context_of(work)->region, operand.hold->record));
}

/* Has the stream write the work's value. Where it cannot, the host does so once the work is done.
 */
static CUresult advance_timeline(const struct gpu_work *work)
{
    struct accel_shm_timeline *timeline = timeline_of(work->owner);
    uint64_t value = point_value(work->point);
    CUresult result = CUDA_SUCCESS;
    if (unlikely(!work->owner->timelines ||
                 cuda.StreamWriteValue64(work->stream, order_address(work->owner, work->point),
                                         value, 0) != CUDA_SUCCESS)) {
        result = cuda.StreamSynchronize(work->stream);
        if (result == CUDA_SUCCESS)
            atomic_store(&timeline->completed, value);
        else
            timeline_abandon(timeline, atomic_load(&timeline->owner));
    }
    atomic_store(&timeline->submitted, value);
    return result;
}

accel_status gpu_end(struct gpu_work *work, accel_status status)
{
    accel_context *context = context_of(work);
    CUresult result = advance_timeline(work);
    is_working = false;
    pthread_mutex_unlock(&work->owner->lock);
    gpu_leave();
    if (work->must_finish)
        point_await(context, work->point, NEVER);
    deferred_add(context, work->kept);
    if (status == ACCEL_OK)
        status = cuda_check(result, "cuStreamSynchronize");
    if (status == ACCEL_OK && work->must_finish)
        status = point_wait(context, work->point, NEVER);
    return status == ACCEL_OK && work->must_finish ? point_wait(context, work->source, NEVER)
                                                   : status;
}

struct stream_attachment *gpu_attachment(const struct gpu_work *work)
{
    return &work->owner->attachment;
}
