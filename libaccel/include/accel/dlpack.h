/* DLPack: lending tensors to other libraries without a copy, and copying theirs in.
 *
 * The functions take the structs of DLPack's own <dlpack.h>, which may be included before or after
 * this header. A program without it can cast to the accel_dl_* layouts below. */
#ifndef ACCEL_DLPACK_H
#define ACCEL_DLPACK_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

struct DLManagedTensorVersioned;
struct DLManagedTensor;

typedef enum accel_access {
    /* Never copies. It points into a read-only mapping, so a write through it faults. */
    ACCEL_ACCESS_READ = 1,
    /* If anyone else holds the storage, elements overlap or a stride is negative, the handle first
     * moves to a row-major copy. That mutates it, though a tape still knows it. */
    ACCEL_ACCESS_WRITE,
    /* WRITE where that needs no copy, and otherwise READ. */
    ACCEL_ACCESS_BEST,
    /* A writable, row-major copy that only the borrower has. */
    ACCEL_ACCESS_COPY
} accel_access;

/* A view of the elements, labelled as plain CPU memory. It keeps them alive, whatever is released
 * or closed, until its deleter is called, once, from any thread.
 *
 * While a writable view lives, the handle sees its writes, and so do the handle's later views. All
 * else that would share the storage gets a copy: sharing copies, views made by ops, variants,
 * channels, variables and tapes. After a fork, the two processes' writable views, and the handles
 * that they came from, are on the same memory.
 *
 * Errors: INVALID_ARGUMENT for a variant or an unknown access. */
struct DLManagedTensorVersioned *accel_dlpack_export(accel_tensor *tensor, accel_access access);

/* The same in the form before DLPack 1.0, which cannot say that it is read-only. So where
 * ACCEL_ACCESS_BEST would mean READ, it fails with FAILED_PRECONDITION. */
struct DLManagedTensor *accel_dlpack_export_legacy(accel_tensor *tensor, accel_access access);

/* Whether the handle has a writable view that makes sharing copy. Never for aliased storage. */
bool accel_dlpack_has_writers(const accel_tensor *tensor);

/* A row-major copy of a tensor in host memory, pinned or not. On success it calls the deleter; on
 * failure the caller still owns `managed`.
 *
 * Errors: INVALID_ARGUMENT for another major version, device or dtype; as accel_tensor_new(). */
accel_tensor *accel_dlpack_import(const accel_device *device,
                                  struct DLManagedTensorVersioned *managed);
accel_tensor *accel_dlpack_import_legacy(const accel_device *device,
                                         struct DLManagedTensor *managed);

/* The layouts and numbers that DLPack 1.1 fixes. */

enum { ACCEL_DL_MAJOR = 1, ACCEL_DL_MINOR = 1 };
enum { ACCEL_DL_CPU = 1, ACCEL_DL_CUDA_HOST = 3, ACCEL_DL_ROCM_HOST = 11 };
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
