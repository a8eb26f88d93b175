#include "kernels/accumulate.h"

#include "kernels/loops.h"

bool accumulate_supports(accel_dtype dtype)
{
    return dtype_in(dtype, DTYPES_NUMBER);
}

void accumulate(accel_tensor *out, const accel_tensor *a, const accel_tensor *b)
{
    walk_tensors(loops_for(out->dtype)->map[MAP_ADD], 3, (const accel_tensor *[]){out, a, b});
}
