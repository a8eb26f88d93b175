#include "tensor/handle.h"

#include <stdlib.h>

#include "base/thread.h"
#include "tensor/weak.h"

enum { MOST_CACHED = 256 };

THREAD_LOCAL struct handle_cache handle_cache;

static void empty_cache(void *unused)
{
    (void)unused;
    while (handle_cache.first) {
        accel_tensor *tensor = handle_cache.first;
        handle_cache.first = tensor->data;
        free(tensor);
    }
    free(handle_cache.spare_dims);
    handle_cache = (struct handle_cache){0};
}

static bool add_spare_dims(void)
{
    static struct exit_hook hook = {.run = empty_cache};
    thread_at_exit(&hook, &handle_cache);
    handle_cache.spare_dims = malloc(sizeof(int64_t[2][ACCEL_MAX_RANK]));
    return handle_cache.spare_dims != NULL;
}

accel_status handle_refill(void)
{
    accel_tensor *tensor =
        handle_cache.spare_dims || add_spare_dims() ? malloc(sizeof *tensor) : NULL;
    if (!tensor)
        return fail_no_memory();
    *tensor = (accel_tensor){0};
    handle_use_inline_dims(tensor);
    handle_cache.room = MOST_CACHED;
    handle_recycle(tensor);
    return ACCEL_OK;
}

void handle_widen(accel_tensor *tensor)
{
    tensor->shape = handle_cache.spare_dims;
    tensor->strides = tensor->shape + ACCEL_MAX_RANK;
    handle_mark(tensor, HANDLE_WIDE);
    handle_cache.spare_dims = NULL;
    if (!add_spare_dims())
        empty_cache(NULL);
}

void handle_free_slowly(accel_tensor *tensor)
{
    handle_announce_end(tensor);
    if (unlikely(weak_exists(tensor)))
        weak_end(tensor);
    handle_detach_identity(tensor);
    accel_scope_keep(tensor);
    if (tensor->ndim > TENSOR_INLINE_RANK) {
        free(tensor->shape);
        handle_use_inline_dims(tensor);
    }
    atomic_store_explicit(&tensor->marks, 0, memory_order_relaxed);
    if (HANDLES_RECYCLE && handle_cache.room > 0)
        handle_recycle(tensor);
    else
        free(tensor);
    /* The quick paths need a free handle, so AddressSanitizer would hardly ever see them. */
    if (!HANDLES_RECYCLE && handle_cache.room > 0)
        (void)handle_reserve();
}
