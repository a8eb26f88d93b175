/* Tensor: a process-local handle on counted, shared storage. Tensors are values: what one handle
 * holds never changes because of what is done with another. */
#ifndef ACCEL_TENSOR_H
#define ACCEL_TENSOR_H

#include <accel/device.h>

ACCEL_BEGIN_DECLS

typedef struct accel_tensor accel_tensor;

enum { ACCEL_MAX_RANK = 16 }; /* the largest ndim */

/* The type of the elements. A bool is one byte. A complex number is its real and then its imaginary
 * part, and its name counts the bits of both. For ACCEL_VARIANT, see <accel/variant.h>. */
typedef enum accel_dtype {
    ACCEL_BOOL = 1,
    ACCEL_INT8 = 2,
    ACCEL_INT16 = 3,
    ACCEL_INT32 = 4,
    ACCEL_INT64 = 5,
    ACCEL_UINT8 = 6,
    ACCEL_UINT16 = 7,
    ACCEL_UINT32 = 8,
    ACCEL_UINT64 = 9,
    ACCEL_FLOAT8_E4M3FN = 10,
    ACCEL_FLOAT8_E5M2 = 11,
    ACCEL_FLOAT16 = 12,
    ACCEL_BFLOAT16 = 13,
    ACCEL_FLOAT32 = 14,
    ACCEL_FLOAT64 = 15,
    ACCEL_COMPLEX64 = 16,
    ACCEL_COMPLEX128 = 17,
    ACCEL_VARIANT = 18
} accel_dtype;

/* Bytes per element, or 0 for ACCEL_VARIANT and for what is no dtype. */
size_t accel_dtype_size(accel_dtype dtype);

/* "float32" and so on, or "unknown". The text is static. */
const char *accel_dtype_name(accel_dtype dtype);

/* A row-major tensor with unspecified contents, aligned to 64 bytes. A scalar has ndim 0, and then
 * shape may be NULL; a dimension may be 0.
 *
 * Errors: INVALID_ARGUMENT for a bad dtype, rank or shape; RESOURCE_EXHAUSTED if there is no room,
 * or required pinning is past the limit; PERMISSION_DENIED if strict placement is refused. */
accel_tensor *accel_tensor_new(const accel_device *device, accel_dtype dtype, int ndim,
                               const int64_t *shape);

/* As accel_tensor_new(), with every byte zero. */
accel_tensor *accel_tensor_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                                 const int64_t *shape);

/* As accel_tensor_new(), holding a copy of the row-major elements at `data`. */
accel_tensor *accel_tensor_from_data(const accel_device *device, accel_dtype dtype, int ndim,
                                     const int64_t *shape, const void *data);

/* The same for elements at any strides, which count elements and may be zero or negative. `data` is
 * the first, and need not be aligned. */
accel_tensor *accel_tensor_from_strided(const accel_device *device, accel_dtype dtype, int ndim,
                                        const int64_t *shape, const int64_t *strides,
                                        const void *data);

/* As accel_tensor_new(), but not a value: every holder, in any process, writes the one storage in
 * place, and orders its accesses by its own means. */
accel_tensor *accel_tensor_new_aliased(const accel_device *device, accel_dtype dtype, int ndim,
                                       const int64_t *shape);

/* A new handle, with its own identity, on the same storage. */
accel_tensor *accel_tensor_share(accel_tensor *tensor);

/* A sharing copy with another layout. Its first element lies `offset` elements from the tensor's
 * first. Strides count elements and may be zero or negative; NULL means row-major. No tape records
 * it. INVALID_ARGUMENT if any element would lie outside the span of the tensor's own. */
accel_tensor *accel_tensor_view(accel_tensor *tensor, int ndim, const int64_t *shape,
                                const int64_t *strides, int64_t offset);

/* The same values, row-major, in new storage on `device`, which may be of another context; NULL
 * means the tensor's own. No tape records it. A copy to a GPU is only queued, and one to the host
 * has finished on return. INVALID_ARGUMENT for a variant. */
accel_tensor *accel_tensor_copy(accel_tensor *tensor, const accel_device *device);

/* Copies the elements, from any device, to `bytes` of plain host memory in row-major order.
 * INVALID_ARGUMENT for a variant, or if `bytes` is not their size. */
accel_status accel_tensor_to_data(const accel_tensor *tensor, void *data, size_t bytes);

/* Frees the handle, and the storage if nobody else holds it. */
void accel_tensor_release(accel_tensor *tensor);

/* Properties. For a NULL tensor they set the last error, and give -1 where the result is signed and
 * otherwise zero. Pointers are borrowed until the handle is released or mutated. */
accel_dtype accel_tensor_dtype(const accel_tensor *tensor);
int accel_tensor_ndim(const accel_tensor *tensor);
const int64_t *accel_tensor_shape(const accel_tensor *tensor);
const int64_t *accel_tensor_strides(const accel_tensor *tensor); /* in elements */
int64_t accel_tensor_elements(const accel_tensor *tensor);
bool accel_tensor_is_contiguous(const accel_tensor *tensor); /* row-major, without gaps */
const accel_device *accel_tensor_device(const accel_tensor *tensor);

/* Flags from accel_tensor_storage_flags(). */
enum {
    ACCEL_STORAGE_BOUND = 1,       /* its pages were found on the device's NUMA node */
    ACCEL_STORAGE_LOCKED = 2,      /* they cannot be swapped out */
    ACCEL_STORAGE_HUGE_PAGES = 4,  /* all of them are huge */
    ACCEL_STORAGE_ALIASED = 8,     /* it came from accel_tensor_new_aliased() */
    ACCEL_STORAGE_PINNED = 16,     /* they are locked, and the kernel cannot move them either */
    ACCEL_STORAGE_INTERLEAVED = 32 /* they were found on several nodes, each 2 MiB in its turn */
};

/* What the system really granted for the tensor's storage, as ACCEL_STORAGE_* bits; 0 on failure.
 */
unsigned accel_tensor_storage_flags(const accel_tensor *tensor);

/* The first element, for reading, borrowed until the handle is released or mutated. Not NULL for an
 * empty tensor. INVALID_ARGUMENT for a variant.
 *
 * On a GPU it is a device pointer, and the call waits until the elements are ready. The caller's
 * own work on it must finish before the handle goes; accel_stream_begin() needs neither wait. */
const void *accel_tensor_data(const accel_tensor *tensor);

/* The first element, for writing. Gives the handle a new identity. If anyone else holds the
 * storage, or elements overlap, it first moves the handle to a row-major copy, so read the strides
 * afterwards. Write only until the tensor is next shared, or the process forks. Errors: as
 * accel_tensor_copy().
 *
 * On a GPU it is a device pointer, and the call waits for all earlier work on the storage. The
 * caller's own writes must finish before accel next gets the tensor. */
void *accel_tensor_mutable_data(accel_tensor *tensor);

/* Maps the tensor's pages into this process now, so that the first access takes no page fault. For
 * a variant it does so for every item. */
accel_status accel_tensor_prefault(const accel_tensor *tensor);

ACCEL_END_DECLS

#endif
