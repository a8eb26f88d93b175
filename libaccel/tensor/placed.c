#include "tensor/placed.h"

#include "tensor/copy.h"
#include "tensor/pack.h"
#include "tensor/padded.h"

accel_tensor *placed_new(const accel_device *device, accel_dtype dtype, int ndim,
                         const int64_t *shape)
{
    if (device_is_driven_remotely(device))
        return device_scope->hooks->create(device, dtype, ndim, shape, false);
    return padded_new(device, dtype, ndim, shape);
}

accel_tensor *placed_zeros(const accel_device *device, accel_dtype dtype, int ndim,
                           const int64_t *shape)
{
    if (device_is_driven_remotely(device))
        return device_scope->hooks->create(device, dtype, ndim, shape, true);
    return padded_zeros(device, dtype, ndim, shape);
}

accel_tensor *placed_from_strided(const accel_device *device, accel_dtype dtype, int ndim,
                                  const int64_t *shape, const int64_t *strides, const void *data)
{
    if (!device_is_driven_remotely(device))
        return tensor_from_strided(device, dtype, ndim, shape, strides, data);
    accel_tensor *staged =
        tensor_from_strided(device_here(device->context), dtype, ndim, shape, strides, data);
    hook_note_copy(staged, "staging");
    accel_tensor *tensor = staged ? device_scope->hooks->copy(staged, device) : NULL;
    accel_tensor_release(staged);
    return tensor;
}

accel_tensor *placed_copy(const accel_tensor *tensor, const accel_device *device)
{
    device = device ? device : tensor->device;
    if (!device_is_driven_remotely(device) && !device_is_driven_remotely(tensor->device))
        return padded_copy(tensor, device);
    return tensor_check_dense(tensor) == ACCEL_OK ? device_scope->hooks->copy(tensor, device)
                                                  : NULL;
}

accel_status placed_store(const accel_tensor *from, void *data)
{
    if (!device_is_driven_remotely(from->device))
        return tensor_store(from, data);
    accel_tensor *staged = device_scope->hooks->copy(from, device_here(tensor_context(from)));
    hook_note_copy(staged, "staging");
    accel_status status = staged ? tensor_store(staged, data) : error_status();
    accel_tensor_release(staged);
    return status;
}
