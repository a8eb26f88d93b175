/* The one way to queue work on a GPU:
 *
 *     struct gpu_work work;
 *     if (gpu_begin(&work, device) != ACCEL_OK)
 *         return error_status();
 *     CUdeviceptr from = gpu_read(&work, x), to = gpu_write(&work, out);   (tensor/gpu.h)
 *     return gpu_end(&work, from && to ? launch(work.stream, to, from) : error_status());
 *
 * In between, the GPU's context is current and the thread has the stream to itself. It may allocate
 * tensors, but not begin other work, and it releases the handles that it used only afterwards. */
#ifndef ACCEL_GPU_WORK_H
#define ACCEL_GPU_WORK_H

#include "domain/streams.h"

struct gpu_work {
    CUstream stream;
    const struct gpu *gpu;
    const accel_device *device;
    accel_stream *owner;
    /* These three may be changed before the first tensor is declared. */
    bool waits_in_stream; /* for other members; the stream's setting */
    bool must_finish;     /* gpu_end() waits until the work is done */
    bool is_borrowers;    /* it stands for the work of a DLPack view's borrower */

    bool has_written;
    uint64_t point;        /* which the stream passes when this work is done */
    uint64_t source;       /* another member's unfinished point that the results depend on, or 0 */
    struct deferral *kept; /* holds to keep until `point` */
};

/* On the thread's current stream for that GPU, or on a given one. */
accel_status gpu_begin(struct gpu_work *work, const accel_device *device);
accel_status gpu_begin_on(struct gpu_work *work, accel_stream *stream);

/* FAILED_PRECONDITION if this thread has begun work, which a wait might then be for. */
accel_status gpu_check_not_working(void);

/* A block that work uses, which is on the work's GPU, though perhaps in another context. */
struct gpu_operand {
    const accel_device *device;
    struct hold *hold;
    const void *data; /* any address in it */
};

/* Each orders the work after the block's earlier uses, keeps the block until the work is done, and
 * returns the device pointer for `data`, or 0 with the error set. Only a sole holder may write.
 * Declare reads first, since one that comes after a write may have to wait on the host. */
CUdeviceptr gpu_read_block(struct gpu_work *work, struct gpu_operand operand);
CUdeviceptr gpu_write_block(struct gpu_work *work, struct gpu_operand operand);

/* The same for a copy's source on another GPU of the work's context, waited for on the host. */
CUdeviceptr gpu_read_peer_block(struct gpu_work *work, struct gpu_operand operand);

/* The same for a host block that a copy reads, in the work's context, or fills. Reading counts as
 * one more handle until the work is done, and filling makes gpu_end() wait. */
accel_status gpu_read_host_block(struct gpu_work *work, struct gpu_operand operand);
void gpu_write_host_block(struct gpu_work *work, struct gpu_operand operand);

/* Ends the work, even if `status` is a failure, which it then returns with the error intact. */
accel_status gpu_end(struct gpu_work *work, accel_status status);

/* Queues a copy of strided elements of `size` bytes, of which there are some, to `to` at its own
 * strides, or for NULL in row-major order. Strides count elements, and may be zero or negative. */
accel_status gpu_gather(struct gpu_work *work, CUdeviceptr to, const int64_t *to_strides,
                        CUdeviceptr from, size_t size, int ndim, const int64_t *shape,
                        const int64_t *strides);

/* The stream's attachment, for use until gpu_end(). */
struct stream_attachment *gpu_attachment(const struct gpu_work *work);

#endif
