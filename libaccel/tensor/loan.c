#include "tensor/loan.h"

#include "tensor/gpu.h"
#include "tensor/padded.h"

static bool runs_backwards(const accel_tensor *tensor)
{
    for (int axis = 0; axis < tensor->ndim; axis++)
        if (tensor->strides[axis] < 0)
            return true;
    return false;
}

/* Few libraries take negative strides. */
bool loan_can_write_in_place(const accel_tensor *tensor)
{
    tensor_await_exclusive(tensor);
    return tensor_is_aliased(tensor) || (tensor_is_exclusive(tensor) && !runs_backwards(tensor));
}

/* The link's lock keeps its descriptor as it is, and holds off a fork. */
static accel_status extend_mirror(accel_context *context)
{
    pthread_mutex_lock(&context->link.lock);
    accel_status status = region_extend_mirror(&context->region, context->link.self.memory);
    pthread_mutex_unlock(&context->link.lock);
    return status;
}

/* A GPU's mappings are all writable. */
static void *read_only_address(const accel_tensor *tensor)
{
    if (tensor_is_on_gpu(tensor))
        return tensor_gpu_address(tensor);
    accel_context *context = tensor_context(tensor);
    struct region *region = &context->region;
    if (unlikely(!region_is_mirrored(region)) && extend_mirror(context) != ACCEL_OK)
        return NULL;
    return region->mirror + ((char *)tensor->data - region->heap);
}

accel_status loan_for_reading(struct loan *loan, const accel_tensor *tensor)
{
    void *data = read_only_address(tensor);
    *loan = (struct loan){.tensor = data ? tensor_alias(tensor) : NULL, .data = data};
    return loan->tensor ? ACCEL_OK : error_status();
}

/* The values stay the same, so the handle keeps its identity: looking at a result must not cut it
 * off from its tape. */
static void move_to(accel_tensor *tensor, accel_tensor *copy)
{
    bool is_weak = tensor->identity_is_weak;
    struct tensor_identity *identity = atomic_exchange(&tensor->identity, NULL);
    tensor_become(tensor, copy);
    tensor->identity_is_weak = is_weak;
    atomic_store(&tensor->identity, identity);
}

accel_status loan_for_writing(struct loan *loan, accel_tensor *tensor)
{
    accel_tensor *copy = NULL;
    if (!loan_can_write_in_place(tensor)) {
        copy = tensor_copy_for_writing(tensor);
        if (!copy)
            return error_status();
    }
    return loan_for_writing_to(loan, tensor, copy);
}

accel_status loan_for_writing_to(struct loan *loan, accel_tensor *tensor, accel_tensor *copy)
{
    const accel_tensor *target = copy ? copy : tensor;
    void *data = tensor_is_on_gpu(target) ? tensor_gpu_expose(target) : target->data;
    accel_tensor *lent = data ? tensor_alias(target) : NULL;
    if (!lent) {
        accel_tensor_release(copy);
        return error_status();
    }
    if (copy)
        move_to(tensor, copy);
    *loan = (struct loan){lent, data, true, !tensor_is_aliased(lent)};
    if (loan->is_counted)
        atomic_fetch_add(&lent->hold->writers, 1);
    return ACCEL_OK;
}

static bool is_held_elsewhere(const accel_tensor *tensor)
{
    const accel_context *context = tensor_context(tensor);
    return !context->orphaned_because &&
           !record_has_one_holder(&context->region, tensor->hold->record);
}

void loan_end(struct loan *loan)
{
    struct hold *hold = loan->tensor->hold;
    if (loan->is_counted) {
        /* Only a fork can have given it another holder, and that one has this loan too. */
        if (is_held_elsewhere(loan->tensor))
            atomic_fetch_or(&hold->writers, HOLD_WRITER_ELSEWHERE);
        atomic_fetch_sub(&hold->writers, 1);
    }
    accel_tensor_release(loan->tensor);
}

static const char snapshot_reason[] = "writable view";

/* For a broadcast, whose elements may be far more than the memory that they are in. */
static accel_tensor *copy_span(const accel_tensor *tensor, int64_t low, int64_t count)
{
    int64_t stride = 1;
    const accel_tensor flat = {.hold = tensor->hold,
                               .data =
                                   (char *)tensor->data + low * (int64_t)dtype_size(tensor->dtype),
                               .device = tensor->device,
                               .shape = &count,
                               .strides = &stride,
                               .elements = count,
                               .dtype = tensor->dtype,
                               .ndim = 1,
                               .contiguous = true};
    accel_tensor *span = tensor_copy_unasked(&flat, NULL, snapshot_reason);
    if (!span)
        return NULL;
    accel_tensor *view = tensor_view(span, tensor->ndim, tensor->shape, tensor->strides, -low);
    accel_tensor_release(span);
    return view;
}

accel_tensor *loan_snapshot(accel_tensor *tensor)
{
    if (!hold_has_writers(tensor->hold) && !is_held_elsewhere(tensor)) {
        atomic_fetch_and(&tensor->hold->writers, ~HOLD_WRITER_ELSEWHERE);
        return tensor;
    }
    int64_t low = 0;
    int64_t high = 0;
    if (tensor->elements > 0)
        shape_span(tensor->ndim, tensor->shape, tensor->strides, &low, &high);
    accel_tensor *copy = high - low + 1 < tensor->elements
                             ? copy_span(tensor, low, high - low + 1)
                             : padded_duplicate(tensor, snapshot_reason);
    accel_tensor_release(tensor);
    return copy;
}
