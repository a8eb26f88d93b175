#include "tensor/storage.h"

#include <accel/debug.h>

#include "tensor/variant.h"

uint64_t storage_logical_bytes(const accel_tensor *tensor)
{
    return tensor->dtype == ACCEL_VARIANT ? variant_count(tensor) * sizeof(accel_shm_cell)
                                          : tensor_bytes(tensor);
}

uint64_t storage_padding_bytes(const accel_tensor *tensor)
{
    const struct accel_shm_padding *padding = storage_padding(tensor);
    if (!padding)
        return 0;
    uint64_t logical = 1;
    uint64_t padded = 1;
    for (uint32_t axis = 0; axis < padding->ndim; axis++) {
        logical *= (uint64_t)padding->axes[axis].length;
        padded *= (uint64_t)padding->axes[axis].padded;
    }
    return (padded - logical) * dtype_size(tensor->dtype);
}

bool storage_is_corner(const accel_tensor *tensor, const struct accel_shm_padding *padding)
{
    if (!padding || padding->ndim != tensor->ndim ||
        tensor->data != record_block(&tensor_context(tensor)->region, tensor->hold->record))
        return false;
    int64_t stride = 1;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] != padding->axes[axis].length ||
            (tensor->shape[axis] > 1 && tensor->strides[axis] != stride))
            return false;
        stride *= padding->axes[axis].padded ? padding->axes[axis].padded : 1;
    }
    return true;
}

static uint64_t ask(const char *function, const accel_tensor *tensor,
                    uint64_t (*question)(const accel_tensor *tensor))
{
    if (!tensor) {
        error_report_null(function, "tensor");
        return 0;
    }
    accel_status status = report(function, context_check(tensor_context(tensor)));
    return status == ACCEL_OK ? question(tensor) : 0;
}

uint64_t accel_tensor_storage_id(const accel_tensor *tensor)
{
    return ask(__func__, tensor, storage_id);
}

uint64_t accel_tensor_logical_bytes(const accel_tensor *tensor)
{
    return ask(__func__, tensor, storage_logical_bytes);
}

uint64_t accel_tensor_reserved_bytes(const accel_tensor *tensor)
{
    return ask(__func__, tensor, storage_reserved_bytes);
}

uint64_t accel_tensor_padding_bytes(const accel_tensor *tensor)
{
    return ask(__func__, tensor, storage_padding_bytes);
}
