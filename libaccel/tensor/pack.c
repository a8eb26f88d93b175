#include "tensor/pack.h"

#include <string.h>

#include "domain/padded_device.h"
#include "tensor/dtype.h"

accel_status tensor_check_reachable(const accel_tensor *tensor, accel_context *context)
{
    const accel_context *home = tensor_context(tensor);
    if (context_check(home) != ACCEL_OK || context_check(context) != ACCEL_OK)
        return error_status();
    if (home->region.header->id != context->region.header->id)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the tensor is in another domain (\"%s\", not \"%s\"); move it over with "
                    "accel_tensor_copy",
                    home->link.domain, context->link.domain);
    return region_sync(&context->region);
}

static struct hold *pack_view(const accel_tensor *tensor, accel_context *context)
{
    size_t shape_bytes = sizeof(int64_t) * tensor->ndim;
    struct hold *hold = hold_allocate(context, ACCEL_SHM_CONTROL_POOL,
                                      sizeof(struct accel_shm_view) + 2 * shape_bytes);
    if (!hold)
        return NULL;
    const char *base = record_block(&tensor_context(tensor)->region, tensor->hold->record);
    struct accel_shm_view *view = record_block(&context->region, hold->record);
    view->offset = ((const char *)tensor->data - base) / (int64_t)dtype_size(tensor->dtype);
    memcpy(view->geometry, tensor->shape, shape_bytes);
    memcpy(view->geometry + tensor->ndim, tensor->strides, shape_bytes);
    struct accel_shm_record *record = hold_describe(context, hold, ACCEL_SHM_VIEW, tensor->dtype);
    record->ndim = tensor->ndim;
    hold_fill_cell(context, &record->link, tensor->hold->record);
    return hold;
}

static struct hold *pack_storage(const accel_tensor *tensor, accel_context *context)
{
    if (tensor_is_packed(tensor, context)) {
        hold_retain(tensor->hold);
        return tensor->hold;
    }
    return tensor->whole ? hold_record(context, tensor->hold->record) : pack_view(tensor, context);
}

static NOINLINE struct hold *pack_slowly(const accel_tensor *tensor, accel_context *context)
{
    if (tensor_check_reachable(tensor, context) != ACCEL_OK)
        return NULL;
    if (likely(!hold_was_lent(tensor->hold)))
        return pack_storage(tensor, context);
    accel_tensor *snapshot = tensor_share(tensor);
    struct hold *hold = snapshot && region_sync(&context->region) == ACCEL_OK
                            ? pack_storage(snapshot, context)
                            : NULL;
    accel_tensor_release(snapshot);
    return hold;
}

struct hold *tensor_pack(const accel_tensor *tensor, accel_context *context)
{
    if (unlikely(!tensor_is_packed(tensor, context) || context->orphaned_because ||
                 !region_is_synced(&context->region)))
        return pack_slowly(tensor, context);
    hold_retain(tensor->hold);
    return tensor->hold;
}

/* The device that padded a record's elements, if this context has it. */
static COLD const accel_device *padded_home(const accel_device *base, uint32_t index)
{
    const struct region *region = &base->context->region;
    const struct accel_shm_padding *padding =
        record_block(region, cell_load(&record_at(region, index)->link));
    return padded_device_by_key(base, padding->device);
}

static accel_tensor *unpack_view(accel_context *context, struct hold *hold)
{
    const struct region *region = &context->region;
    const struct accel_shm_record *record = record_at(region, hold->record);
    const struct accel_shm_view *view = record_block(region, hold->record);
    uint32_t base = cell_load(&record->link);

    accel_tensor *tensor = handle_take(record->ndim);
    int64_t elements = 1;
    for (size_t axis = 0, ndim = tensor->ndim; axis < ndim; axis++) {
        tensor->shape[axis] = view->geometry[axis];
        tensor->strides[axis] = view->geometry[ndim + axis];
        elements *= view->geometry[axis];
    }
    tensor->elements = elements;
    tensor->hold = hold;
    tensor->dtype = record->dtype;
    tensor->data =
        (char *)record_block(region, base) + view->offset * (int64_t)dtype_size(tensor->dtype);
    tensor->device = device_of_record(context, base);
    tensor->contiguous = shape_is_contiguous(tensor->ndim, tensor->shape, tensor->strides);
    tensor->whole = false;
    if (unlikely(cell_load(&record_at(region, base)->link)))
        tensor->device = padded_home(tensor->device, base);
    hold_repoint(context, hold, base);
    return tensor;
}

accel_tensor *tensor_unpack_unusual(accel_context *context, struct hold *hold)
{
    struct held held = hold_look_up(context, hold);
    if (held.record->kind == ACCEL_SHM_VIEW)
        return unpack_view(context, hold);
    accel_tensor *tensor = handle_take(held.record->ndim);
    return tensor_unpack_into(tensor, tensor->shape, tensor->strides, held,
                              device_of_record(context, hold->record));
}
