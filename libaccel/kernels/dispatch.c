#include "kernels/dispatch.h"

#include "domain/gpu_device.h"
#include "tensor/copy.h"
#include "tensor/hook.h"

bool are_together(const accel_tensor *a, const accel_tensor *b)
{
    if (!device_is_gpu(a->device) || !device_is_gpu(b->device))
        return device_is_gpu(a->device) == device_is_gpu(b->device);
    /* Where neither can be used, the kernel will say why. */
    return a->device == b->device || device_gpu(a->device) == device_gpu(b->device);
}

accel_status refuse_devices(const accel_tensor *a, const accel_tensor *b)
{
    return fail(ACCEL_INVALID_ARGUMENT, "devices %s and %s differ; move one with accel_to_device()",
                device_name(a->device), device_name(b->device));
}

accel_status copy_from_anywhere(accel_tensor *out, const accel_tensor *x)
{
    if (are_together(out, x))
        return dispatch_convert(out, x);
    if (out->contiguous)
        return tensor_copy_into(out, x);
    accel_tensor *near = tensor_copy_unasked(x, out->device, "staging");
    const accel_status status = near ? dispatch_convert(out, near) : error_status();
    accel_tensor_release(near);
    return status;
}
