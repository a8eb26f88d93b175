#include "kernels/accumulate.h"

#include "kernels/map.h"

bool accumulate_supports(accel_dtype dtype)
{
    return dtype_in(dtype, DTYPES_NUMBER);
}

void accumulate(accel_tensor *out, const accel_tensor *a, const accel_tensor *b)
{
    map_binary(MAP_ADD, out, a, b);
}
