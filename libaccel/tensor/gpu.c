/* Handing a GPU tensor's elements to the caller: once they are ready, or in a stream's order. */
#include "tensor/gpu.h"

#include <stdlib.h>

#include "domain/gpu_memory.h"
#include "domain/point.h"

/* What accel_stream_begin() has opened. */
static THREAD_LOCAL struct gpu_work *callers_work;

static void *as_pointer(CUdeviceptr address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA's runtime, and DLPack, use pointers */
    return (void *)(uintptr_t)address;
}

void *tensor_gpu_address(const accel_tensor *tensor)
{
    return as_pointer(gpu_address(tensor->device, tensor->data));
}

/* The daemon looks for such blocks among those of a dead member that had a stream. */
void *tensor_gpu_expose(const accel_tensor *tensor)
{
    void *address = stream_current(tensor->device) ? tensor_gpu_address(tensor) : NULL;
    struct accel_shm_record *record = tensor_record(tensor);
    if (address && record->kind == ACCEL_SHM_DENSE)
        record->kind = ACCEL_SHM_EXPOSED;
    return address;
}

accel_status tensor_gpu_wait(const accel_tensor *tensor, int64_t deadline)
{
    if (gpu_check_not_working() != ACCEL_OK)
        return error_status();
    return record_wait(tensor_context(tensor), tensor->hold->record, deadline);
}

void *tensor_gpu_data(const accel_tensor *tensor, bool for_writing)
{
    void *address = for_writing ? tensor_gpu_expose(tensor) : tensor_gpu_address(tensor);
    if (!address || tensor_gpu_wait(tensor, NEVER) != ACCEL_OK)
        return NULL;
    if (for_writing)
        hold_await_read(tensor_context(tensor), tensor->hold);
    return address;
}

static bool is_written(const accel_stream_use *use)
{
    return use->flags & ACCEL_STREAM_USE_WRITE;
}

static accel_status check_use(const accel_stream *stream, const accel_stream_use *use)
{
    if (!use->tensor)
        return fail(ACCEL_INVALID_ARGUMENT, "a use's tensor is NULL");
    if (use->flags & ~(uint64_t)ACCEL_STREAM_USE_WRITE)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown flags in %#llx",
                    (unsigned long long)use->flags);
    if (tensor_check_dense(use->tensor) != ACCEL_OK)
        return error_status();
    const accel_device *device = use->tensor->device;
    if (!device_is_gpu(device) || device_gpu(device) != stream->gpu)
        return fail(ACCEL_INVALID_ARGUMENT, "the tensor is on %s, but the stream is on %s",
                    device_name(device), device_name(stream->device));
    return ACCEL_OK;
}

/* Any copies are queued on the same stream. */
static accel_status make_writable(accel_stream *stream, size_t count, accel_stream_use *uses)
{
    accel_status status = ACCEL_OK;
    accel_stream *before = accel_stream_select(stream);
    for (size_t i = 0; i < count && status == ACCEL_OK; i++)
        if (is_written(&uses[i]))
            status = tensor_make_writable(uses[i].tensor);
    accel_stream_select(before);
    return status;
}

static accel_status declare(struct gpu_work *work, size_t count, accel_stream_use *uses,
                            bool writes)
{
    for (accel_stream_use *use = uses; use < uses + count; use++) {
        if (is_written(use) != writes)
            continue;
        use->data = as_pointer(writes ? gpu_write(work, use->tensor) : gpu_read(work, use->tensor));
        if (!use->data)
            return error_status();
    }
    return ACCEL_OK;
}

static accel_status begin(struct gpu_work *work, accel_stream *stream, size_t count,
                          accel_stream_use *uses)
{
    for (size_t i = 0; i < count; i++)
        if (check_use(stream, &uses[i]) != ACCEL_OK)
            return error_status();
    if (make_writable(stream, count, uses) != ACCEL_OK || gpu_begin_on(work, stream) != ACCEL_OK)
        return error_status();
    if (count > 0 && (declare(work, count, uses, false) != ACCEL_OK ||
                      declare(work, count, uses, true) != ACCEL_OK))
        return gpu_end(work, error_status());
    return ACCEL_OK;
}

accel_status accel_stream_begin(accel_stream *stream, size_t count, accel_stream_use *uses)
{
    if (REPORT_IF_NULL(stream) || (count > 0 && REPORT_IF_NULL(uses)))
        return error_status();
    if (report(__func__, gpu_check_not_working()) != ACCEL_OK)
        return error_status();
    struct gpu_work *work = malloc(sizeof *work);
    accel_status status = work ? begin(work, stream, count, uses) : fail_no_memory();
    if (status == ACCEL_OK)
        callers_work = work;
    else
        free(work);
    return report(__func__, status);
}

accel_status accel_stream_end(accel_stream *stream)
{
    if (REPORT_IF_NULL(stream))
        return error_status();
    struct gpu_work *work = callers_work;
    if (!work || work->owner != stream)
        return report(__func__,
                      fail(ACCEL_FAILED_PRECONDITION,
                           "this thread has not called accel_stream_begin on the stream"));
    callers_work = NULL;
    accel_status status = cuda_is_inherited ? cuda_fail_inherited() : gpu_end(work, ACCEL_OK);
    free(work);
    return report(__func__, status);
}
