/* Scalar constants, which are sharing copies of those in their context's cache. */
#include <string.h>

#include "domain/device_scope.h"
#include "ops/common.h"
#include "tensor/pack.h"

static accel_tensor *make_scalar(const accel_device *device, accel_dtype dtype, double value)
{
    accel_context *context = device->context;
    if (check_dtype("the result", dtype, DTYPES_CONVERTIBLE) != ACCEL_OK ||
        context_check(context) != ACCEL_OK || handle_reserve() != ACCEL_OK)
        return NULL;
    struct constant_key key = {.pool = device->pool, .dtype = dtype};
    memcpy(&key.bits, &value, sizeof key.bits);
    struct hold *cached = constants_find(context, key);
    if (cached) {
        accel_tensor *shared = tensor_unpack_quietly(context, cached);
        shared->device = device; /* a padded one has its base's pool */
        return tensor_announce(shared, "scalar");
    }

    accel_tensor *scalar = tensor_new(device, dtype, 0, NULL);
    if (!scalar || dispatch_convert_fill(scalar, value) != ACCEL_OK) {
        accel_tensor_release(scalar);
        return NULL;
    }
    constants_add(context, key, scalar->hold);
    return scalar;
}

accel_tensor *accel_scalar(const accel_device *device, accel_dtype dtype, double value)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    if (device_is_driven_remotely(device))
        return accel_fill(device, dtype, 0, NULL, value);
    return tensor_return(__func__, make_scalar(device, dtype, value));
}
