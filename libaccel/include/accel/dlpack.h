/* DLPack: lending tensors to other libraries without a copy, and copying theirs in.
 *
 * The functions take the structs of DLPack's own <dlpack.h>, which may be included before or after
 * this header. A program without it can cast to the accel_dl_* layouts below. */
#ifndef ACCEL_DLPACK_H
#define ACCEL_DLPACK_H

#include <accel/stream.h>

ACCEL_BEGIN_DECLS

struct DLManagedTensorVersioned;
struct DLManagedTensor;

typedef enum accel_access {
    /* Never copies. On the host a write through it faults; on a GPU nothing stops one. */
    ACCEL_ACCESS_READ = 1,
    /* If anyone else holds the storage, elements overlap or a stride is negative, the handle first
     * moves to a row-major copy. That mutates it, though a tape still knows it. */
    ACCEL_ACCESS_WRITE,
    /* WRITE where that needs no copy, and otherwise READ. */
    ACCEL_ACCESS_BEST,
    /* A writable, row-major copy that only the borrower has. */
    ACCEL_ACCESS_COPY
} accel_access;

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
struct DLManagedTensorVersioned *accel_dlpack_export(accel_tensor *tensor, accel_access access);

/* The same in the form before DLPack 1.0, which cannot say that it is read-only. So where
 * ACCEL_ACCESS_BEST would mean READ, it fails with FAILED_PRECONDITION. */
struct DLManagedTensor *accel_dlpack_export_legacy(accel_tensor *tensor, accel_access access);

/* For a borrower that uses a GPU tensor on one stream only: a CUstream, which must last until the
 * deleter has run, or ACCEL_DL_LEGACY_STREAM or ACCEL_DL_PER_THREAD_STREAM. Neither the call nor
 * the deleter then waits for this process's work. With ACCEL_DL_UNORDERED the elements are ready on
 * the thread's current stream, and the deleter waits. NULL, or a host tensor, is as above. */
struct DLManagedTensorVersioned *accel_dlpack_export_on(accel_tensor *tensor, accel_access access,
                                                        void *stream);
struct DLManagedTensor *accel_dlpack_export_legacy_on(accel_tensor *tensor, accel_access access,
                                                      void *stream);

/* Whether the handle has a writable view that makes sharing copy. Never for aliased storage. */
bool accel_dlpack_has_writers(const accel_tensor *tensor);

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

/* The layouts and numbers that DLPack 1.1 fixes. */

enum { ACCEL_DL_MAJOR = 1, ACCEL_DL_MINOR = 1 };
enum { ACCEL_DL_CPU = 1, ACCEL_DL_CUDA = 2, ACCEL_DL_CUDA_HOST = 3, ACCEL_DL_ROCM_HOST = 11 };
enum { ACCEL_DL_UNORDERED = -1, ACCEL_DL_LEGACY_STREAM = 1, ACCEL_DL_PER_THREAD_STREAM = 2 };
enum { ACCEL_DL_READ_ONLY = 1, ACCEL_DL_IS_COPIED = 2 };

typedef struct accel_dl_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t ndim;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL means row-major */
    uint64_t byte_offset;
} accel_dl_tensor;

typedef struct accel_dl_versioned {
    uint32_t major;
    uint32_t minor;
    void *manager;
    void (*deleter)(struct DLManagedTensorVersioned *self); /* may be NULL in an import */
    uint64_t flags;
    accel_dl_tensor tensor;
} accel_dl_versioned;

typedef struct accel_dl_legacy {
    accel_dl_tensor tensor;
    void *manager;
    void (*deleter)(struct DLManagedTensor *self); /* likewise */
} accel_dl_legacy;

ACCEL_END_DECLS

#endif
