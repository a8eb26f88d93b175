/* The memory of tensor handles, which each thread recycles for itself. */
#ifndef ACCEL_TENSOR_HANDLE_H
#define ACCEL_TENSOR_HANDLE_H

#include "tensor/tensor.h"

/* A recycled handle would hide a use after release from AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__)
#define HANDLES_RECYCLE false
#elif defined(__has_feature)
#define HANDLES_RECYCLE !__has_feature(address_sanitizer)
#else
#define HANDLES_RECYCLE true
#endif

struct handle_cache {
    accel_tensor *first; /* linked through their data fields */
    int64_t *spare_dims; /* room for a shape and strides of the highest rank */
    unsigned room;       /* how many more it may keep; 0 until the thread's first reserve */
};

extern THREAD_LOCAL struct handle_cache handle_cache;

COLD accel_status handle_refill(void);
void handle_free_uncached(accel_tensor *tensor);

/* Makes sure that this thread's next handle_take() can succeed. Done before a step that cannot be
 * undone, such as taking a message. */
static inline accel_status handle_reserve(void)
{
    return likely(handle_cache.first && handle_cache.spare_dims) ? ACCEL_OK : handle_refill();
}

/* A handle with room for that rank, no identity and no scope. The caller sets the other fields. */
static inline accel_tensor *handle_take(int ndim)
{
    accel_tensor *tensor = handle_cache.first;
    handle_cache.first = tensor->data;
    handle_cache.room++;
    tensor->shape = tensor->inline_dims;
    if (unlikely(ndim > TENSOR_INLINE_RANK)) {
        tensor->shape = handle_cache.spare_dims;
        handle_cache.spare_dims = NULL;
    }
    tensor->strides = tensor->shape + ndim;
    tensor->ndim = (uint8_t)ndim;
    atomic_init(&tensor->identity, NULL);
    tensor->identity_is_weak = false;
    tensor->adopted = NULL;
    return tensor;
}

static inline void handle_detach_identity(accel_tensor *tensor)
{
    struct tensor_identity *identity =
        atomic_load_explicit(&tensor->identity, memory_order_acquire);
    if (likely(!identity))
        return;
    bool weak = tensor->identity_is_weak;
    atomic_store_explicit(&tensor->identity, NULL, memory_order_relaxed);
    tensor->identity_is_weak = false;
    identity->detach(identity, weak);
}

/* Frees a handle whose hold the caller has dealt with. */
static inline void handle_free(accel_tensor *tensor)
{
    handle_detach_identity(tensor);
    if (tensor->adopted)
        atomic_store_explicit(tensor->adopted, NULL, memory_order_release);
    if (unlikely(!HANDLES_RECYCLE || tensor->ndim > TENSOR_INLINE_RANK || handle_cache.room == 0)) {
        handle_free_uncached(tensor);
        return;
    }
    tensor->data = handle_cache.first;
    handle_cache.first = tensor;
    handle_cache.room--;
}

#endif
