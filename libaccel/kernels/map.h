/* Kernels that treat each element alone. */
#ifndef ACCEL_KERNELS_MAP_H
#define ACCEL_KERNELS_MAP_H

#include "kernels/conversions.h"
#include "kernels/functions.h"

/* All have any strides. The inputs have one dtype, and broadcast to the shape of `out`, which may
 * be one of them but otherwise overlaps none. */
void map_unary(enum map map, accel_tensor *out, const accel_tensor *x);
void map_binary(enum map map, accel_tensor *out, const accel_tensor *a, const accel_tensor *b);

/* a where the bool condition is true, and b elsewhere, for any dtype but variant. */
void map_where(accel_tensor *out, const accel_tensor *condition, const accel_tensor *a,
               const accel_tensor *b);

/* Makes data[0] from the arrays that follow. All are dense, and none is of half precision. */
typedef void map_loop(void *const *data, int64_t count);

struct map_loops {
    map_loop *const *of[DTYPE_LIMIT]; /* by enum map */
    map_loop *where[SIZE_LIMIT];
};

extern const struct map_loops ISA_TABLES(map_loops);

static inline map_loop *map_loop_for(enum map map, accel_dtype dtype)
{
    return ISA_BEST(map_loops)->of[dtype_computed(dtype)][map];
}

#endif
