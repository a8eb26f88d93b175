/* Scalar constants. */
#include "kernels/convert.h"
#include "ops/common.h"

static accel_tensor *make_scalar(const accel_device *device, accel_dtype dtype, double value)
{
    if (check_dtype("the result", dtype, DTYPES_CONVERTIBLE) != ACCEL_OK)
        return NULL;
    accel_tensor *scalar = tensor_new(device, dtype, 0, NULL);
    if (scalar)
        convert_fill(scalar, value);
    return scalar;
}

accel_tensor *accel_scalar(const accel_device *device, accel_dtype dtype, double value)
{
    if (REPORT_IF_NULL(device))
        return NULL;
    return tensor_return(__func__, make_scalar(device, dtype, value));
}
