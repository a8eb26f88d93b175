/* DLPack: lending tensors to other libraries without a copy, and copying theirs in.
 *
 * The functions take the structs of DLPack's own <dlpack.h>, which may be included before or after
 * this header. */
#ifndef ACCEL_DLPACK_H
#define ACCEL_DLPACK_H

#include <accel/stream.h>

ACCEL_BEGIN_DECLS

struct DLManagedTensorVersioned;
struct DLManagedTensor;

/* What the borrower may do with the elements. */
typedef enum accel_dlpack_access {
    /* Never copies. On the host a write through it faults; on a GPU nothing stops one. */
    ACCEL_DLPACK_READ = 1,
    /* If anyone else holds the storage, elements overlap or a stride is negative, the handle first
     * moves to a row-major copy. That mutates it, though a tape still knows it. */
    ACCEL_DLPACK_WRITE = 2,
    /* WRITE where that needs no copy, and otherwise READ. */
    ACCEL_DLPACK_BEST = 3,
    /* A writable, row-major copy that only the borrower has. */
    ACCEL_DLPACK_COPY = 4
} accel_dlpack_access;

/* A view of the elements, labelled as plain CPU memory or as CUDA's. It keeps them alive, whatever
 * is released or closed, until its deleter is called, once, from any thread.
 *
 * While a writable view lives, the handle sees its writes, and so do the handle's later views. All
 * else that would share the storage gets a copy: sharing copies, views made by ops, variants,
 * channels, variables and tapes. After a fork, the two processes' writable views, and the handles
 * that they came from, are on the same memory.
 *
 * On a GPU the call waits until the elements are ready. The borrower may then use any stream, so
 * the deleter waits for all of this process's work on that GPU. While a writable view lives, so
 * does each use of the handle.
 *
 * Errors: INVALID_ARGUMENT for a variant or an unknown access. */
struct DLManagedTensorVersioned *accel_dlpack_export(accel_tensor *tensor,
                                                     accel_dlpack_access access);

/* The same in the form before DLPack 1.0, which cannot say that it is read-only. So where
 * ACCEL_DLPACK_BEST would mean READ, it fails with FAILED_PRECONDITION. */
struct DLManagedTensor *accel_dlpack_export_legacy(accel_tensor *tensor,
                                                   accel_dlpack_access access);

/* DLPack's numbers for streams that have no handle. Cast them to `void *`. */
enum {
    ACCEL_DLPACK_UNORDERED = -1,
    ACCEL_DLPACK_LEGACY_STREAM = 1,
    ACCEL_DLPACK_PER_THREAD_STREAM = 2
};

/* For a borrower that uses a GPU tensor on one stream only: a CUstream, which must last until the
 * deleter has run, or ACCEL_DLPACK_LEGACY_STREAM or ACCEL_DLPACK_PER_THREAD_STREAM. Neither the
 * call nor the deleter then waits for this process's work. With ACCEL_DLPACK_UNORDERED the elements
 * are ready on the thread's current stream, and the deleter waits. NULL, or a host tensor, is as
 * above. */
struct DLManagedTensorVersioned *accel_dlpack_export_on(accel_tensor *tensor,
                                                        accel_dlpack_access access, void *stream);

/* A row-major copy of a tensor in host memory or on a CUDA device. On success it calls the deleter;
 * on failure the caller still owns `managed`. A GPU's elements are read on CUDA's default stream,
 * and the call waits for that.
 *
 * Errors: INVALID_ARGUMENT for another major version, device or dtype; as accel_tensor_new(). */
accel_tensor *accel_dlpack_import(const accel_device *device,
                                  struct DLManagedTensorVersioned *managed);
accel_tensor *accel_dlpack_import_legacy(const accel_device *device,
                                         struct DLManagedTensor *managed);

/* For a GPU's elements that are ready on `stream`, and whose memory is reused only in that stream's
 * order, as PyTorch's is. The copy is queued there, and the call does not wait for it. */
accel_tensor *accel_dlpack_import_on(const accel_device *device,
                                     struct DLManagedTensorVersioned *managed, void *stream);

ACCEL_END_DECLS

#endif
