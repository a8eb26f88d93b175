#include "io/dlpack_gpu.h"

#include <accel/private/dlpack_layout.h>

#include "domain/gpu_memory.h"
#include "domain/hold.h"
#include "domain/streams.h"
#include "tensor/gpu.h"
#include "tensor/padded.h"

static bool names_a_stream(const void *handle)
{
    return handle && (intptr_t)handle != ACCEL_DLPACK_UNORDERED;
}

/* Queues nothing, but counts as the use that the borrower makes: it comes after the block's earlier
 * uses, and later ones come after all that the stream has had so far. */
static accel_status declare(const struct loan *loan, accel_stream *stream)
{
    struct gpu_work work;
    if (!stream || gpu_begin_on(&work, stream) != ACCEL_OK)
        return error_status();
    work.is_borrowers = true;
    CUdeviceptr data =
        loan->is_writable ? gpu_write(&work, loan->tensor) : gpu_read(&work, loan->tensor);
    return gpu_end(&work, data ? ACCEL_OK : error_status());
}

accel_status dlpack_gpu_begin(const struct loan *loan, void *handle, accel_stream **stream)
{
    const accel_device *device = loan->tensor->device;
    *stream = NULL;
    if (!handle)
        return tensor_gpu_data(loan->tensor, loan->is_writable) ? ACCEL_OK : error_status();
    if (!names_a_stream(handle))
        return declare(loan, stream_current(device));
    *stream = stream_open(device, handle);
    accel_status status = declare(loan, *stream);
    if (status != ACCEL_OK && *stream)
        stream_close(*stream);
    return status;
}

static accel_status await_every_stream(const accel_device *device)
{
    const struct gpu *gpu = device_gpu(device);
    if (!gpu || gpu_enter(gpu) != ACCEL_OK)
        return error_status();
    accel_status status = cuda_check(cuda.CtxSynchronize(), "cuCtxSynchronize");
    gpu_leave();
    return status;
}

void dlpack_gpu_end(const struct loan *loan, accel_stream *stream)
{
    if (cuda_is_inherited) /* the borrower's work is the parent's */
        return;
    const accel_tensor *tensor = loan->tensor;
    struct error_trap last;
    error_save(&last);
    if ((!stream || declare(loan, stream) != ACCEL_OK) &&
        await_every_stream(tensor->device) != ACCEL_OK)
        gpu_quarantine(tensor_context(tensor), tensor->hold->record);
    if (stream)
        stream_close(stream);
    error_restore(&last);
}

static accel_status queue_copy(struct gpu_work *work, const accel_tensor *to,
                               const int64_t *strides, const void *data)
{
    CUdeviceptr target = gpu_write(work, to), source = (uintptr_t)data;
    if (!target)
        return error_status();
    if (!strides || shape_is_contiguous(to->ndim, to->shape, strides))
        return CU(MemcpyDtoDAsync, target, source, tensor_bytes(to), work->stream);
    return gpu_gather(work, target, NULL, source, dtype_size(to->dtype), to->ndim, to->shape,
                      strides);
}

static accel_status copy_in(const accel_tensor *to, const int64_t *strides, const void *data,
                            void *handle)
{
    if (to->elements == 0)
        return ACCEL_OK;
    if (!data)
        return fail(ACCEL_INVALID_ARGUMENT, "the DLPack tensor has elements, but no data");
    accel_stream *stream =
        stream_open(to->device, names_a_stream(handle) ? handle : CU_STREAM_LEGACY);
    if (!stream)
        return error_status();
    struct gpu_work work;
    accel_status status = gpu_begin_on(&work, stream);
    if (status == ACCEL_OK) {
        work.must_finish = !names_a_stream(handle);
        status = gpu_end(&work, queue_copy(&work, to, strides, data));
    }
    stream_close(stream);
    return status;
}

accel_tensor *dlpack_gpu_copy(const accel_device *device, const accel_dl_tensor *foreign,
                              accel_dtype dtype, const void *data, void *handle)
{
    const accel_device *home = device_of_ordinal(device->context, (uint32_t)foreign->device_id);
    accel_tensor *copy = home ? tensor_new(home, dtype, foreign->ndim, foreign->shape) : NULL;
    if (copy && copy_in(copy, foreign->strides, data, handle) != ACCEL_OK) {
        accel_tensor_release(copy);
        return NULL;
    }
    if (!copy || home == device)
        return copy;
    hook_note_copy(copy, "staging");
    accel_tensor *moved = padded_copy(copy, device);
    accel_tensor_release(copy);
    return moved;
}
