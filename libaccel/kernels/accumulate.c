#include "kernels/accumulate.h"

#include "kernels/dispatch.h"

bool accumulate_supports(accel_dtype dtype)
{
    return dtype_in(dtype, DTYPES_NUMBER);
}

accel_status accumulate(accel_tensor *out, const accel_tensor *a, const accel_tensor *b)
{
    return check_together(a, b) == ACCEL_OK ? dispatch_map_binary(MAP_ADD, out, a, b)
                                            : error_status();
}
