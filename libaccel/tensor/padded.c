#include "tensor/padded.h"

#include "domain/padded_device.h"
#include "tensor/copy.h"
#include "tensor/hook.h"
#include "tensor/storage.h"

static accel_status check_answer(const accel_device *device, accel_dtype dtype, int ndim,
                                 const int64_t *shape, const int64_t *padded)
{
    int64_t elements;
    for (int axis = 0; axis < ndim; axis++)
        if (padded[axis] < shape[axis])
            return fail(ACCEL_INVALID_ARGUMENT,
                        "%s would pad the shape %s to %s, which is shorter along axis %d",
                        device->name, shape_text(ndim, shape).text, shape_text(ndim, padded).text,
                        axis);
    if (shape_check(dtype, ndim, padded, &elements) != ACCEL_OK)
        return fail(ACCEL_INVALID_ARGUMENT, "%s pads the shape %s too far: %s", device->name,
                    shape_text(ndim, shape).text, accel_last_error());
    return ACCEL_OK;
}

static accel_status find_padded_shape(const accel_device *device, accel_dtype dtype, int ndim,
                                      const int64_t *shape, int64_t *padded)
{
    int64_t elements;
    if (shape_check(dtype, ndim, shape, &elements) != ACCEL_OK)
        return error_status();
    for (int axis = 0; axis < ndim; axis++)
        padded[axis] = shape[axis];
    if (!device->is_padded || ndim == 0)
        return ACCEL_OK;
    struct scope_pause paused = scope_pause();
    accel_status status =
        as_padded(device)->function(as_padded(device)->state, dtype, ndim, shape, padded);
    scope_resume(paused);
    if (status != ACCEL_OK)
        return fail((unsigned)status <= ACCEL_INTERNAL ? status : ACCEL_INTERNAL,
                    "the function of %s has refused a %s tensor of shape %s", device->name,
                    accel_dtype_name(dtype), shape_text(ndim, shape).text);
    return check_answer(device, dtype, ndim, shape, padded);
}

accel_status accel_device_padded_shape(const accel_device *device, accel_dtype dtype, int ndim,
                                       const int64_t *shape, int64_t *padded)
{
    if (REPORT_IF_NULL(device) || (ndim > 0 && REPORT_IF_NULL(padded)))
        return error_status();
    int64_t answer[ACCEL_MAX_RANK] = {0};
    accel_status status = find_padded_shape(device, dtype, ndim, shape, answer);
    for (int axis = 0; status == ACCEL_OK && axis < ndim; axis++)
        padded[axis] = answer[axis];
    return report(__func__, status);
}

/* Turns a new dense tensor of the padded shape into its corner, and only then announces it.
 * `padding` is the record that says so, which something keeps alive meanwhile. */
static void narrow(accel_tensor *tensor, const int64_t *shape, uint32_t padding)
{
    hold_fill_cell(tensor_context(tensor), &tensor_record(tensor)->link, padding);
    tensor->elements = 1;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        tensor->shape[axis] = shape[axis];
        tensor->elements *= shape[axis];
    }
    tensor->contiguous = shape_is_contiguous(tensor->ndim, tensor->shape, tensor->strides);
    tensor->whole = false;
    tensor_announce_new(tensor, "new");
}

static struct hold *describe_padding(const accel_device *device, int ndim, const int64_t *shape,
                                     const int64_t *padded)
{
    accel_context *context = device->context;
    struct accel_shm_padding *padding;
    struct hold *hold = hold_allocate(context, ACCEL_SHM_CONTROL_POOL,
                                      sizeof *padding + (size_t)ndim * sizeof *padding->axes);
    if (!hold)
        return NULL;
    hold_describe(context, hold, ACCEL_SHM_PADDING, 0);
    padding = record_block(&context->region, hold->record);
    padding->device = as_padded(device)->key;
    padding->ndim = (uint32_t)ndim;
    for (int axis = 0; axis < ndim; axis++) {
        padding->axes[axis].length = shape[axis];
        padding->axes[axis].padded = padded[axis];
    }
    return hold;
}

static accel_tensor *make(const accel_device *device, accel_dtype dtype, int ndim,
                          const int64_t *shape, bool is_zeroed)
{
    int64_t padded[ACCEL_MAX_RANK] = {0};
    if (find_padded_shape(device, dtype, ndim, shape, padded) != ACCEL_OK)
        return NULL;
    struct hold *padding = describe_padding(device, ndim, shape, padded);
    if (!padding)
        return NULL;
    accel_tensor *tensor = tensor_new_quietly(device, dtype, ndim, padded);
    tensor = release_unless(tensor && (!is_zeroed || tensor_clear(tensor) == ACCEL_OK), tensor);
    if (tensor)
        narrow(tensor, shape, padding->record);
    hold_release(device->context, padding);
    return tensor;
}

accel_tensor *padded_allocate(const accel_device *device, accel_dtype dtype, int ndim,
                              const int64_t *shape)
{
    return ndim == 0 ? tensor_new(device, dtype, 0, NULL) : make(device, dtype, ndim, shape, false);
}

accel_tensor *padded_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                           const int64_t *shape)
{
    return device->is_padded && ndim != 0 ? make(device, dtype, ndim, shape, true)
                                          : tensor_zeros(device, dtype, ndim, shape);
}

static accel_tensor *filled(accel_tensor *fresh, const accel_tensor *values)
{
    return release_unless(fresh && tensor_copy_into(fresh, values) == ACCEL_OK, fresh);
}

accel_tensor *padded_copy(const accel_tensor *tensor, const accel_device *device)
{
    if (tensor_check_dense(tensor) != ACCEL_OK)
        return NULL;
    return filled(
        padded_new(device ? device : tensor->device, tensor->dtype, tensor->ndim, tensor->shape),
        tensor);
}

accel_tensor *padded_copy_unasked(const accel_tensor *tensor, const char *reason)
{
    struct span span;
    span_begin(&span, "copy", reason);
    accel_tensor *copy = span_end_with(&span, padded_copy(tensor, NULL));
    hook_note_copy(copy, reason);
    return copy;
}

accel_tensor *padded_from(accel_tensor *dense)
{
    if (!dense || !dense->device->is_padded || dense->ndim == 0)
        return dense;
    accel_tensor *copy = padded_copy(dense, NULL);
    hook_note_copy(copy, "padding");
    accel_tensor_release(dense);
    return copy;
}

bool padded_is_corner(const accel_tensor *tensor)
{
    return tensor->ndim == 0 || (!tensor_context(tensor)->orphaned_because &&
                                 storage_is_corner(tensor, storage_padding(tensor)));
}

static NOINLINE accel_tensor *new_like_padded(const accel_tensor *model)
{
    const accel_device *device = model->device;
    const struct accel_shm_padding *padding = storage_padding(model);
    if (!storage_is_corner(model, padding))
        return (as_padded(device)->pitch ? padded_new : tensor_new)(device, model->dtype,
                                                                    model->ndim, model->shape);
    int64_t padded[ACCEL_MAX_RANK] = {0};
    for (int axis = 0; axis < model->ndim; axis++)
        padded[axis] = padding->axes[axis].padded;
    accel_tensor *tensor = tensor_new_quietly(device, model->dtype, model->ndim, padded);
    if (tensor)
        narrow(tensor, model->shape, cell_load(&tensor_record(model)->link));
    return tensor;
}

accel_tensor *padded_new_like(const accel_tensor *model)
{
    if (unlikely(model->device->is_padded))
        return new_like_padded(model);
    return tensor_new(model->device, model->dtype, model->ndim, model->shape);
}

accel_tensor *padded_duplicate(const accel_tensor *model, const char *reason)
{
    if (tensor_check_dense(model) != ACCEL_OK)
        return NULL;
    if (!reason)
        return filled(padded_new_like(model), model);
    struct span span;
    span_begin(&span, "copy", reason);
    accel_tensor *copy = span_end_with(&span, filled(padded_new_like(model), model));
    hook_note_copy(copy, reason);
    return copy;
}
