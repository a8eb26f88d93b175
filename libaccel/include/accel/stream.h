/* Stream: a queue of work on a GPU.
 *
 * Calls that compute or copy on a GPU only queue their work, on the calling thread's current
 * stream. A tensor carries the point at which it is ready, so it can be sent, assigned or released
 * at once, and whoever uses it next is ordered after that point, on any stream of any process.
 *
 * Whatever uses a GPU tensor's elements can fail with ACCEL_DATA_LOSS, if the work that was to
 * produce them never finished, and with ACCEL_UNAVAILABLE, if this process cannot use that GPU. */
#ifndef ACCEL_STREAM_H
#define ACCEL_STREAM_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_stream accel_stream;

/* A stream on a GPU, for the caller to close. `handle` is a CUstream or cudaStream_t of the GPU's
 * primary context, which must last until then, or NULL for a new non-blocking one. CUDA's default
 * stream is CU_STREAM_LEGACY here, which also stands in for CU_STREAM_PER_THREAD. Opening a handle
 * that is open already gives the same stream, which is then closed once for each.
 *
 * Errors: INVALID_ARGUMENT if the device is no GPU. */
accel_stream *accel_stream_open(const accel_device *device, void *handle);

/* Frees the stream, and does not wait: what is queued still runs. No other thread may have
 * it selected. Does nothing for a device's default stream. */
void accel_stream_close(accel_stream *stream);

/* Makes the stream the calling thread's current one for its device, and returns the one that was
 * selected before, or NULL. A thread has one selection. For other devices, and with NULL, it uses
 * the device's default stream, which is non-blocking and shared by the context's threads. */
accel_stream *accel_stream_select(accel_stream *stream);

/* The calling thread's current stream for a GPU, borrowed. Errors: as accel_stream_open(). */
accel_stream *accel_stream_current(const accel_device *device);

/* Its CUstream and its device, both borrowed. */
void *accel_stream_handle(const accel_stream *stream);
const accel_device *accel_stream_device(const accel_stream *stream);

/* How work waits for a tensor that another member's stream has not finished. */
typedef enum accel_waiting {
    ACCEL_WAIT_ON_HOST = 0,  /* the call that first uses the tensor blocks until it is ready */
    ACCEL_WAIT_IN_STREAM = 1 /* the call returns, and the stream waits; a loss passes to results */
} accel_waiting;

/* Chooses that for the stream's later work. INVALID_ARGUMENT for an unknown way. */
accel_status accel_stream_set_waiting(accel_stream *stream, accel_waiting waiting);

/* Waits for all that accel has queued, or been told of, on the stream. Errors: TIMED_OUT;
 * DATA_LOSS after a fault. */
accel_status accel_stream_synchronize(accel_stream *stream, int64_t timeout_ns);

/* The same for all the context's streams. accel_context_close() does it itself. */
accel_status accel_context_synchronize(accel_context *context, int64_t timeout_ns);

/* Waits for the streams of every context, open or closed. exit() does it itself, but a process that
 * ends by _exit() or exec must call it, or its unfinished tensors are lost. */
void accel_gpu_finish(void);

/* Flags of accel_stream_use. */
enum {
    /* The work writes the tensor. As accel_tensor_mutable_data() does, that mutates the handle, so
     * read its strides afterwards. */
    ACCEL_STREAM_USE_WRITE = 1
};

/* One tensor that the caller's own kernels or copies use. */
typedef struct accel_stream_use {
    accel_tensor *tensor; /* on the stream's device */
    uint64_t flags;       /* ACCEL_STREAM_USE_*; 0 to read it */
    void *data;           /* set to the device pointer of its first element */
} accel_stream_use;

/* Between these two, the calling thread queues its own work on the stream's handle. That work is
 * ordered like an op's, with no synchronisation. Meanwhile the thread has the stream to itself and
 * the GPU's primary context current, must keep the handles, and can start no other GPU work through
 * accel (FAILED_PRECONDITION). Call accel_stream_end() only if accel_stream_begin() succeeded.
 *
 * Errors: INVALID_ARGUMENT for a variant, or a tensor that is not on the stream's GPU; as
 * accel_tensor_mutable_data(). Ending fails with FAILED_PRECONDITION unless this thread has begun
 * on that stream. */
accel_status accel_stream_begin(accel_stream *stream, size_t count, accel_stream_use *uses);
accel_status accel_stream_end(accel_stream *stream);

/* Waits until the tensor's elements are ready; for a variant, those of every item. It needs no GPU
 * in this process, and a host tensor is always ready. Errors: TIMED_OUT, DATA_LOSS. */
accel_status accel_tensor_wait(const accel_tensor *tensor, int64_t timeout_ns);

ACCEL_END_DECLS

#endif
