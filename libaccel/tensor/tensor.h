/* Tensor handles, as the later layers see them.
 *
 * The functions here set the last error without reporting it, and no scope adopts their results. A
 * public function passes its result through tensor_return(), which does both. */
#ifndef ACCEL_TENSOR_TENSOR_H
#define ACCEL_TENSOR_TENSOR_H

#include <accel/tensor.h>
#include <stdatomic.h>

#include "base/error.h"
#include "tensor/scope.h"

struct hold;

/* What makes a handle itself to a tape. A later layer attaches one when it first needs it, as the
 * first member of a struct of its own. */
struct tensor_identity {
    /* Called once, when the handle is released, given or mutated. The handle has let go of the
     * identity by then; `weak` is what its identity_is_weak was. */
    void (*detach)(struct tensor_identity *identity, bool weak);
};

enum { TENSOR_INLINE_RANK = 4 };

struct accel_tensor {
    struct hold *hold; /* this process's reference to the storage */
    void *data;        /* the first element, but see tensor/gpu.h; a variant's cells */
    const accel_device *device;
    int64_t *shape;   /* ndim of them */
    int64_t *strides; /* ndim of them, in elements */
    int64_t elements;
    /* NULL at first. Threads may race to attach one: a release CAS pairs with acquire loads. */
    _Atomic(struct tensor_identity *) identity;
    scope_slot *adopted; /* where a scope remembers this handle, or NULL */
    accel_dtype dtype;
    uint8_t ndim;
    bool contiguous;
    bool whole; /* the storage's record describes exactly this layout, so sending needs no view */
    bool identity_is_weak;
    _Atomic uint8_t marks; /* see tensor/handle.h */
    /* NULL unless it has weak references. The CAS that attaches one pairs with the loads there. */
    _Atomic(struct accel_weak_tensor *) weak;
    /* Aligned, since a vector access that straddles two pages costs more than a whole call. */
    _Alignas(16) int64_t inline_dims[2 * TENSOR_INLINE_RANK];
};

/* As the public functions of the same names, but tensor_new(), tensor_zeros() and tensor_copy() are
 * dense on every device; see tensor/padded.h. */
accel_tensor *tensor_new(const accel_device *device, accel_dtype dtype, int ndim,
                         const int64_t *shape);
accel_tensor *tensor_from_strided(const accel_device *device, accel_dtype dtype, int ndim,
                                  const int64_t *shape, const int64_t *strides, const void *data);
accel_tensor *tensor_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                           const int64_t *shape);
accel_tensor *tensor_share(const accel_tensor *tensor);
accel_tensor *tensor_view(const accel_tensor *tensor, int ndim, const int64_t *shape,
                          const int64_t *strides, int64_t offset);
accel_tensor *tensor_copy(const accel_tensor *tensor, const accel_device *device);

/* As tensor_new(), for a caller that tells the hooks itself. */
accel_tensor *tensor_new_quietly(const accel_device *device, accel_dtype dtype, int ndim,
                                 const int64_t *shape);

/* As tensor_share(), but on the same storage even while that is lent for writing. */
accel_tensor *tensor_alias(const accel_tensor *tensor);

/* The same for a handle that keeps nothing alive by itself, of which the hooks are never told. */
accel_tensor *tensor_alias_quietly(const accel_tensor *tensor);

/* Whether a write through this handle is visible to nobody else, its writable loans apart, and
 * touches each element once. If only its weak references stand in the way, they end. */
bool tensor_is_exclusive(const accel_tensor *tensor);

/* Ends the holds that only this process's finished GPU work, or its uploads, have on the storage.
 */
void tensor_await_exclusive(const accel_tensor *tensor);

/* The copy for a tensor that cannot be written in place. */
accel_tensor *tensor_copy_for_writing(const accel_tensor *tensor);

/* Readies a dense tensor for a write in place, as accel_tensor_mutable_data() does. */
accel_status tensor_make_writable(accel_tensor *tensor);

/* Whether the storage is one that all its holders write in place. */
bool tensor_is_aliased(const accel_tensor *tensor);

/* Makes `tensor` the handle that `value` was, with a new identity, and frees `value`. */
void tensor_become(accel_tensor *tensor, accel_tensor *value);

/* A new tensor if it has been finished; otherwise NULL, and the tensor, if any, is released. */
static inline accel_tensor *release_unless(bool is_finished, accel_tensor *tensor)
{
    if (is_finished)
        return tensor;
    accel_tensor_release(tensor);
    return NULL;
}

/* Ends a public function that returns a tensor: reports the last error for NULL, and otherwise lets
 * the open scope adopt the result. */
static inline accel_tensor *tensor_return(const char *function, accel_tensor *result)
{
    if (likely(result) && unlikely(scope_current) &&
        scope_adopt(scope_current, result) != ACCEL_OK) {
        accel_tensor_release(result);
        result = NULL;
    }
    return report_pointer(function, result);
}

#endif
