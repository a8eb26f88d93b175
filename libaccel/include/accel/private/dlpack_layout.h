/* The layouts and numbers that DLPack 1.1 fixes, so that accel builds without DLPack's header. It
 * is not installed. */
#ifndef ACCEL_PRIVATE_DLPACK_LAYOUT_H
#define ACCEL_PRIVATE_DLPACK_LAYOUT_H

#include <accel/dlpack.h>

ACCEL_BEGIN_DECLS

enum { ACCEL_DL_MAJOR = 1, ACCEL_DL_MINOR = 1 };
enum { ACCEL_DL_CPU = 1, ACCEL_DL_CUDA = 2, ACCEL_DL_CUDA_HOST = 3, ACCEL_DL_ROCM_HOST = 11 };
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
