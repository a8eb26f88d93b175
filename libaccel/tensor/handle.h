/* The memory of tensor handles, which each thread recycles for itself. */
#ifndef ACCEL_TENSOR_HANDLE_H
#define ACCEL_TENSOR_HANDLE_H

#include "tensor/hook.h"

/* Whether a public function can return a new handle as it is: no hook wants to hear of it, and no
 * scope to adopt it. */
static inline bool tensor_returns_plainly(void)
{
    return !hooks_are_set() && likely(!scope_current);
}

/* A recycled handle would hide a use after release from AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__)
#define HANDLES_RECYCLE false
#elif defined(__has_feature)
#define HANDLES_RECYCLE !__has_feature(address_sanitizer)
#else
#define HANDLES_RECYCLE true
#endif

/* Reasons why a handle cannot simply be recycled. With any, it ends in handle_free_slowly(). */
enum { HANDLE_WIDE = 1, HANDLE_WEAKLY_HELD = 2, HANDLE_ANNOUNCED = 4 };

/* Relaxed, since whoever ends a handle is already ordered after its other users. */
static inline void handle_mark(accel_tensor *tensor, uint8_t mark)
{
    atomic_fetch_or_explicit(&tensor->marks, mark, memory_order_relaxed);
}

static inline void handle_unmark(accel_tensor *tensor, uint8_t mark)
{
    atomic_fetch_and_explicit(&tensor->marks, (uint8_t)~mark, memory_order_relaxed);
}

static inline uint8_t handle_marks(const accel_tensor *tensor)
{
    return atomic_load_explicit(&tensor->marks, memory_order_relaxed);
}

/* Its handles have no identity, scope or mark, and point at their inline dims. It has none unless
 * it has spare dims too. */
struct handle_cache {
    accel_tensor *first; /* linked through their data fields */
    int64_t *spare_dims; /* room for a shape and strides of the highest rank */
    unsigned room;       /* how many more it may keep; 0 while it has no spare dims */
};

extern THREAD_LOCAL struct handle_cache handle_cache;

COLD accel_status handle_refill(void);
COLD void handle_widen(accel_tensor *tensor);
void handle_free_slowly(accel_tensor *tensor);

/* Makes sure that this thread's next handle_take() can succeed. Done before a step that cannot be
 * undone, such as taking a message. */
static inline accel_status handle_reserve(void)
{
    return likely(handle_cache.first) ? ACCEL_OK : handle_refill();
}

/* A handle with room for that rank, no identity and no scope. The caller sets the other fields,
 * and then announces it to the hooks. */
static inline accel_tensor *handle_take(int ndim)
{
    accel_tensor *tensor = handle_cache.first;
    handle_cache.first = tensor->data;
    handle_cache.room++;
    tensor->ndim = (uint8_t)ndim;
    if (unlikely(ndim > TENSOR_INLINE_RANK))
        handle_widen(tensor);
    return tensor;
}

static inline void handle_use_inline_dims(accel_tensor *tensor)
{
    tensor->shape = tensor->inline_dims;
    tensor->strides = tensor->inline_dims + TENSOR_INLINE_RANK;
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

static inline void handle_announce_end(accel_tensor *tensor)
{
    if (unlikely(handle_marks(tensor) & HANDLE_ANNOUNCED))
        hooks_tell_ended(tensor);
}

static inline void handle_recycle(accel_tensor *tensor)
{
    tensor->data = handle_cache.first;
    handle_cache.first = tensor;
    handle_cache.room--;
}

static inline bool handle_can_recycle(const accel_tensor *tensor)
{
    uintptr_t ties = (uintptr_t)atomic_load_explicit(&tensor->identity, memory_order_relaxed) |
                     (uintptr_t)tensor->adopted | handle_marks(tensor);
    return HANDLES_RECYCLE && likely(!ties) && likely(handle_cache.room > 0);
}

/* Frees a handle whose hold the caller has dealt with. */
static inline void handle_free(accel_tensor *tensor)
{
    if (handle_can_recycle(tensor))
        handle_recycle(tensor);
    else
        handle_free_slowly(tensor);
}

#endif
