/* Sharing, copying, writing and releasing tensors. */
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "tensor/copy.h"
#include "tensor/gpu.h"
#include "tensor/loan.h"
#include "tensor/padded.h"
#include "tensor/placed.h"
#include "tensor/weak.h"

/* Gives `to`, which has room for the rank, the storage and layout of `from`, without counting. */
static void assign_layout(accel_tensor *to, const accel_tensor *from)
{
    to->hold = from->hold;
    to->data = from->data;
    to->device = from->device;
    to->elements = from->elements;
    to->dtype = from->dtype;
    to->contiguous = from->contiguous;
    to->whole = from->whole;
    memcpy(to->inline_dims, from->inline_dims, sizeof to->inline_dims);
}

static ALWAYS_INLINE accel_tensor *alias_quietly(const accel_tensor *tensor)
{
    if (unlikely(context_check(tensor_context(tensor)) != ACCEL_OK || handle_reserve() != ACCEL_OK))
        return NULL;
    accel_tensor *copy = handle_take(tensor->ndim);
    assign_layout(copy, tensor);
    if (unlikely(tensor->ndim > TENSOR_INLINE_RANK))
        memcpy(copy->shape, tensor->shape, sizeof(int64_t[2][ACCEL_MAX_RANK]));
    hold_retain(copy->hold);
    return copy;
}

static ALWAYS_INLINE accel_tensor *alias(const accel_tensor *tensor)
{
    return tensor_announce(alias_quietly(tensor), "share");
}

accel_tensor *tensor_alias_quietly(const accel_tensor *tensor)
{
    return alias_quietly(tensor);
}

accel_tensor *tensor_alias(const accel_tensor *tensor)
{
    return alias(tensor);
}

accel_tensor *tensor_share(const accel_tensor *tensor)
{
    accel_tensor *copy = alias(tensor);
    return likely(!copy || !hold_was_lent(copy->hold)) ? copy : loan_snapshot(copy);
}

accel_tensor *accel_tensor_share(accel_tensor *tensor)
{
    return REPORT_IF_NULL(tensor) ? NULL : tensor_return(__func__, tensor_share(tensor));
}

static ALWAYS_INLINE void release(accel_tensor *tensor, void free_handle(accel_tensor *tensor))
{
    accel_context *context = tensor_context(tensor);
    struct hold *hold = tensor->hold;
    free_handle(tensor);
    hold_release(context, hold);
}

static NOINLINE void release_tied(accel_tensor *tensor)
{
    release(tensor, handle_free_slowly);
}

void accel_tensor_release(accel_tensor *tensor)
{
    if (unlikely(!tensor))
        return;
    if (handle_can_recycle(tensor))
        release(tensor, handle_recycle);
    else
        release_tied(tensor);
}

void tensor_become(accel_tensor *tensor, accel_tensor *value)
{
    accel_context *old_context = tensor_context(tensor);
    struct hold *old_hold = tensor->hold;
    handle_announce_end(tensor);
    if (unlikely(weak_exists(tensor)))
        weak_end(tensor);
    handle_detach_identity(tensor);
    if (tensor->ndim > TENSOR_INLINE_RANK)
        free(tensor->shape);
    assign_layout(tensor, value);
    tensor->ndim = value->ndim;
    handle_use_inline_dims(tensor);
    if (value->ndim > TENSOR_INLINE_RANK) {
        tensor->shape = value->shape;
        tensor->strides = value->strides;
        handle_mark(tensor, HANDLE_WIDE);
        value->ndim = 0;
        handle_use_inline_dims(value);
    }
    tensor_announce(tensor, "share");
    handle_free(value);
    hold_release(old_context, old_hold);
}

accel_tensor *tensor_copy(const accel_tensor *tensor, const accel_device *device)
{
    if (tensor_check_dense(tensor) != ACCEL_OK)
        return NULL;
    accel_tensor *copy =
        tensor_new(device ? device : tensor->device, tensor->dtype, tensor->ndim, tensor->shape);
    return release_unless(copy && tensor_copy_into(copy, tensor) == ACCEL_OK, copy);
}

accel_tensor *accel_tensor_copy(accel_tensor *tensor, const accel_device *device)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    struct span span;
    span_begin(&span, __func__, NULL);
    return tensor_return(__func__, span_end_with(&span, placed_copy(tensor, device)));
}

/* For a context that has passed context_check(). */
static inline bool has_one_holder(const accel_tensor *tensor)
{
    return hold_has_one_handle(tensor->hold) &&
           record_has_one_holder(&tensor_context(tensor)->region, tensor->hold->record);
}

/* Whether that is so but for writable loans, or the twin of weak references, which then end. A lock
 * that came first has left a handle, so the count is read again. */
static NOINLINE bool has_no_other_reader(const accel_tensor *tensor)
{
    bool is_lent = hold_has_writers(tensor->hold);
    if (likely(!weak_exists(tensor)))
        return is_lent;
    if (is_lent || (atomic_load(&tensor->hold->handles) <= 2 &&
                    record_has_one_holder(&tensor_context(tensor)->region, tensor->hold->record)))
        weak_end((accel_tensor *)tensor);
    return is_lent || has_one_holder(tensor);
}

bool tensor_is_exclusive(const accel_tensor *tensor)
{
    return !tensor_context(tensor)->orphaned_because &&
           (has_one_holder(tensor) || has_no_other_reader(tensor)) &&
           (tensor->contiguous || !shape_may_overlap(tensor->ndim, tensor->shape, tensor->strides));
}

bool tensor_is_aliased(const accel_tensor *tensor)
{
    return !tensor_context(tensor)->orphaned_because &&
           tensor_record(tensor)->kind == ACCEL_SHM_ALIASED;
}

/* Whether its data field points at elements that this process can use. */
static inline bool has_elements_on_host(const accel_tensor *tensor)
{
    return likely(tensor->dtype != ACCEL_VARIANT) && likely(!tensor_is_on_gpu(tensor)) &&
           likely(!tensor_context(tensor)->orphaned_because);
}

static NOINLINE const void *data_otherwise(const accel_tensor *tensor)
{
    void *data = tensor_check_dense(tensor) == ACCEL_OK ? tensor_gpu_data(tensor, false) : NULL;
    return report_pointer("accel_tensor_data", data);
}

const void *accel_tensor_data(const accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    return has_elements_on_host(tensor) ? tensor->data : data_otherwise(tensor);
}

void tensor_await_exclusive(const accel_tensor *tensor)
{
    accel_context *context = tensor_context(tensor);
    if (likely(!streams_exist(context)) || context->orphaned_because || has_one_holder(tensor))
        return;
    /* Waiting for an upload is cheaper than a copy, and keeps a refilled buffer in its place. */
    if (!tensor_is_on_gpu(tensor) && record_has_one_holder(&context->region, tensor->hold->record))
        deferred_finish_hold(context, tensor->hold);
    else
        deferred_collect(context);
}

accel_tensor *tensor_copy_for_writing(const accel_tensor *tensor)
{
    bool is_shared = tensor_context(tensor)->orphaned_because || !has_one_holder(tensor);
    return padded_duplicate(tensor, is_shared ? "copy-on-write" : "strides");
}

accel_status tensor_make_writable(accel_tensor *tensor)
{
    if (unlikely(weak_exists(tensor)))
        weak_end(tensor);
    tensor_await_exclusive(tensor);
    if (tensor_is_exclusive(tensor) || tensor_is_aliased(tensor)) {
        handle_detach_identity(tensor);
        return ACCEL_OK;
    }
    accel_tensor *copy = tensor_copy_for_writing(tensor);
    if (!copy)
        return error_status();
    tensor_become(tensor, copy);
    return ACCEL_OK;
}

static NOINLINE void *mutable_data_otherwise(accel_tensor *tensor)
{
    void *data = NULL;
    if (tensor_check_dense(tensor) == ACCEL_OK && tensor_make_writable(tensor) == ACCEL_OK)
        data = tensor_is_on_gpu(tensor) ? tensor_gpu_data(tensor, true) : tensor->data;
    return report_pointer("accel_tensor_mutable_data", data);
}

void *accel_tensor_mutable_data(accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tensor))
        return NULL;
    bool is_fresh = has_elements_on_host(tensor) && likely(tensor->contiguous) &&
                    has_one_holder(tensor) &&
                    !atomic_load_explicit(&tensor->identity, memory_order_relaxed);
    return likely(is_fresh) ? tensor->data : mutable_data_otherwise(tensor);
}
