#include "tensor/copy.h"

#include <string.h>

#include "domain/gpu_memory.h"
#include "domain/streams.h"
#include "tensor/gpu.h"
#include "tensor/placed.h"

/* Large enough for the bus's full speed, and small enough that the host fills the next piece while
 * this one is copied. */
#define PIECE_BYTES (4 * MIB)

static accel_tensor *new_like(const accel_device *device, const accel_tensor *tensor)
{
    accel_tensor *stage =
        device ? tensor_new(device, tensor->dtype, tensor->ndim, tensor->shape) : NULL;
    hook_note_copy(stage, "staging");
    return stage;
}

static void gather_on_host(void *to, const accel_tensor *from)
{
    shape_gather(to, from->data, dtype_size(from->dtype), from->ndim, from->shape, from->strides);
}

static accel_status copy_within_gpu(const accel_tensor *to, const accel_tensor *from)
{
    struct gpu_work work;
    if (gpu_begin(&work, to->device) != ACCEL_OK)
        return error_status();
    CUdeviceptr source = gpu_read(&work, from);
    CUdeviceptr target = source ? gpu_write(&work, to) : 0;
    if (!target)
        return gpu_end(&work, error_status());
    if (from->contiguous && to->contiguous)
        return gpu_end(&work, CU(MemcpyDtoDAsync, target, source, tensor_bytes(to), work.stream));
    return gpu_end(&work,
                   gpu_gather(&work, target, to->contiguous ? NULL : to->strides, source,
                              dtype_size(from->dtype), from->ndim, from->shape, from->strides));
}

/* From a contiguous host tensor of the same context, to `offset` bytes into `to`. If the block is
 * not registered, the driver stages it, and the call may block. */
static accel_status upload_block(const accel_tensor *to, size_t offset, const accel_tensor *from)
{
    struct gpu_work work;
    gpu_register_host(to->device, from->data);
    if (gpu_begin(&work, to->device) != ACCEL_OK)
        return error_status();
    CUdeviceptr target = gpu_write(&work, to);
    if (!target || gpu_read_host_block(&work, tensor_operand(from)) != ACCEL_OK)
        return gpu_end(&work, error_status());
    return gpu_end(
        &work, CU(MemcpyHtoDAsync, target + offset, from->data, tensor_bytes(from), work.stream));
}

static accel_status upload_piece(const accel_tensor *to, size_t offset, accel_tensor *piece)
{
    accel_status status = upload_block(to, offset, piece);
    accel_tensor_release(piece);
    return status;
}

/* Through host blocks, so that the caller's memory is free again on return. */
static accel_status upload_staged(const accel_tensor *to, const char *data)
{
    const accel_device *host = device_nearest(to->device);
    size_t bytes = tensor_bytes(to);
    accel_status status = ACCEL_OK;
    for (size_t offset = 0; offset < bytes && status == ACCEL_OK; offset += PIECE_BYTES) {
        int64_t length = (int64_t)min_u64(bytes - offset, PIECE_BYTES);
        accel_tensor *piece = host ? tensor_new(host, ACCEL_UINT8, 1, &length) : NULL;
        if (!piece)
            return error_status();
        hook_note_copy(piece, "staging");
        memcpy(piece->data, data + offset, (size_t)length);
        status = upload_piece(to, offset, piece);
    }
    return status;
}

static accel_status upload_strided(const accel_tensor *to, const void *data, int ndim,
                                   const int64_t *shape, const int64_t *strides)
{
    if (shape_is_contiguous(ndim, shape, strides))
        return upload_staged(to, data);
    accel_tensor *dense = new_like(device_nearest(to->device), to);
    if (!dense)
        return error_status();
    shape_gather(dense->data, data, dtype_size(to->dtype), ndim, shape, strides);
    return upload_piece(to, 0, dense);
}

static accel_status upload(const accel_tensor *to, const accel_tensor *from)
{
    if (!from->contiguous || tensor_context(from) != tensor_context(to))
        return upload_strided(to, from->data, from->ndim, from->shape, from->strides);
    return upload_block(to, 0, from);
}

/* To `data`, which is that of `block` unless that is NULL. The driver stages plain memory. */
static accel_status download_contiguous(void *data, const accel_tensor *block,
                                        const accel_tensor *from)
{
    struct gpu_work work;
    if (block && tensor_context(block) == tensor_context(from))
        gpu_register_host(from->device, block->data);
    if (gpu_begin(&work, from->device) != ACCEL_OK)
        return error_status();
    work.waits_in_stream = false; /* so that a loss leaves the memory as it was */
    work.must_finish = true;
    CUdeviceptr source = gpu_read(&work, from);
    if (!source)
        return gpu_end(&work, error_status());
    if (block)
        gpu_write_host_block(&work, tensor_operand(block));
    return gpu_end(&work, CU(MemcpyDtoHAsync, data, source, tensor_bytes(from), work.stream));
}

static accel_status download(void *data, const accel_tensor *block, const accel_tensor *from)
{
    if (from->contiguous)
        return download_contiguous(data, block, from);
    accel_tensor *dense = new_like(from->device, from);
    accel_status status = dense ? copy_within_gpu(dense, from) : error_status();
    if (status == ACCEL_OK)
        status = download_contiguous(data, block, dense);
    accel_tensor_release(dense);
    return status;
}

/* A segment is mapped for its own GPU alone, so this needs the call that is told of both contexts.
 */
static accel_status copy_from_peer(const accel_tensor *to, const accel_tensor *from,
                                   const struct gpu *peer)
{
    struct gpu_work work;
    if (gpu_begin(&work, to->device) != ACCEL_OK)
        return error_status();
    CUdeviceptr source = gpu_read_peer_block(&work, tensor_operand(from));
    CUdeviceptr target = source ? gpu_write(&work, to) : 0;
    if (!target)
        return gpu_end(&work, error_status());
    return gpu_end(&work, CU(MemcpyPeerAsync, target, work.gpu->context, source, peer->context,
                             tensor_bytes(to), work.stream));
}

static accel_status copy_by_way_of_host(const accel_tensor *to, const accel_tensor *from)
{
    accel_tensor *between = new_like(device_nearest(to->device), from);
    accel_status status = between ? download(between->data, between, from) : error_status();
    if (status == ACCEL_OK)
        status = upload(to, between);
    accel_tensor_release(between);
    return status;
}

static accel_status copy_between_gpus(const accel_tensor *to, const accel_tensor *from,
                                      const struct gpu *peer)
{
    if (tensor_context(from) != tensor_context(to))
        return copy_by_way_of_host(to, from);
    if (from->contiguous && !hold_was_lent(from->hold))
        return copy_from_peer(to, from, peer);
    accel_tensor *dense = tensor_copy_unasked(from, NULL, "staging");
    accel_status status = dense ? copy_from_peer(to, dense, peer) : error_status();
    accel_tensor_release(dense);
    return status;
}

static accel_status copy_into_contiguous(const accel_tensor *to, const accel_tensor *from)
{
    if (!tensor_is_on_gpu(to) && tensor_is_on_gpu(from))
        return download(to->data, to, from);
    if (!tensor_is_on_gpu(to))
        return tensor_store(from, to->data);
    if (!tensor_is_on_gpu(from))
        return upload(to, from);
    const struct gpu *gpu = device_gpu(from->device);
    if (!gpu)
        return error_status();
    return gpu == device_gpu(to->device) ? copy_within_gpu(to, from)
                                         : copy_between_gpus(to, from, gpu);
}

/* Both are on the host, or on one GPU. */
static accel_status spread_rows(const accel_tensor *to, const accel_tensor *from)
{
    if (tensor_is_on_gpu(to))
        return copy_within_gpu(to, from);
    shape_gather_rows(to->data, to->strides, from->data, dtype_size(to->dtype), to->ndim, to->shape,
                      from->strides);
    return ACCEL_OK;
}

/* Only dense elements cross the bus. */
static accel_status copy_into_padded(const accel_tensor *to, const accel_tensor *from)
{
    if (tensor_is_on_gpu(to) ? device_base(to->device) == device_base(from->device)
                             : !tensor_is_on_gpu(from))
        return spread_rows(to, from);
    accel_tensor *near = new_like(to->device, to);
    accel_status status = near ? copy_into_contiguous(near, from) : error_status();
    if (status == ACCEL_OK)
        status = spread_rows(to, near);
    accel_tensor_release(near);
    return status;
}

accel_status tensor_copy_into(const accel_tensor *to, const accel_tensor *from)
{
    if (to->elements == 0)
        return ACCEL_OK;
    return likely(to->contiguous) ? copy_into_contiguous(to, from) : copy_into_padded(to, from);
}

static accel_status upload_data(const accel_tensor *to, const void *data, const int64_t *strides)
{
    return strides ? upload_strided(to, data, to->ndim, to->shape, strides)
                   : upload_staged(to, data);
}

static NOINLINE accel_status load_padded(const accel_tensor *to, const void *data,
                                         const int64_t *strides)
{
    if (!tensor_is_on_gpu(to)) {
        int64_t dense[ACCEL_MAX_RANK];
        shape_dense_strides(to->ndim, to->shape, dense);
        shape_gather_rows(to->data, to->strides, data, dtype_size(to->dtype), to->ndim, to->shape,
                          strides ? strides : dense);
        return ACCEL_OK;
    }
    accel_tensor *near = new_like(to->device, to);
    accel_status status = near ? upload_data(near, data, strides) : error_status();
    if (status == ACCEL_OK)
        status = copy_within_gpu(to, near);
    accel_tensor_release(near);
    return status;
}

accel_status tensor_load(const accel_tensor *to, const void *data, const int64_t *strides)
{
    if (to->elements == 0)
        return ACCEL_OK;
    if (unlikely(!to->contiguous))
        return load_padded(to, data, strides);
    if (tensor_is_on_gpu(to))
        return upload_data(to, data, strides);
    if (strides)
        shape_gather(to->data, data, dtype_size(to->dtype), to->ndim, to->shape, strides);
    else
        memcpy(to->data, data, tensor_bytes(to));
    return ACCEL_OK;
}

accel_status tensor_store(const accel_tensor *from, void *data)
{
    if (tensor_is_on_gpu(from))
        return from->elements > 0 ? download(data, NULL, from) : ACCEL_OK;
    gather_on_host(data, from);
    return ACCEL_OK;
}

accel_status tensor_store_early(const accel_tensor *from, void *data)
{
    accel_stream *side = tensor_gpu_data(from, false) ? stream_on_the_side(from->device) : NULL;
    if (!side)
        return error_status();
    accel_stream *before = accel_stream_select(side);
    accel_status status = tensor_store(from, data);
    accel_stream_select(before);
    return status;
}

accel_status tensor_clear(const accel_tensor *to)
{
    if (!tensor_is_on_gpu(to)) {
        memset(to->data, 0, tensor_bytes(to));
        return ACCEL_OK;
    }
    struct gpu_work work;
    if (to->elements == 0)
        return ACCEL_OK;
    if (gpu_begin(&work, to->device) != ACCEL_OK)
        return error_status();
    CUdeviceptr target = gpu_write(&work, to);
    return gpu_end(&work, target ? CU(MemsetD8Async, target, 0, tensor_bytes(to), work.stream)
                                 : error_status());
}

accel_status accel_tensor_to_data(const accel_tensor *tensor, void *data, size_t bytes)
{
    if (REPORT_IF_NULL(tensor) || (bytes > 0 && REPORT_IF_NULL(data)) ||
        report(__func__, tensor_check_dense(tensor)) != ACCEL_OK)
        return error_status();
    if (bytes != tensor_bytes(tensor))
        return report(__func__,
                      fail(ACCEL_INVALID_ARGUMENT, "the tensor's elements take %zu bytes, not %zu",
                           tensor_bytes(tensor), bytes));
    return report(__func__, placed_store(tensor, data));
}
