#include "kernels/map.h"

#define TEMPLATE "kernels/isa/template_maps.h"
#include "kernels/isa/each_number.h"

#define WHERE(size)                                                                                \
    static void where_##size(void *const *data, int64_t count)                                     \
    {                                                                                              \
        bytes##size *out = data[0];                                                                \
        const uint8_t *condition = data[1];                                                        \
        const bytes##size *a = data[2], *b = data[3];                                              \
        simd_for (int64_t i = 0; i < count; i++) {                                                 \
            const bytes##size if_true = a[i], if_false = b[i];                                     \
            out[i] = condition[i] ? if_true : if_false;                                            \
        }                                                                                          \
    }

WHERE(1)
WHERE(2)
WHERE(4)
WHERE(8)
WHERE(16)

const struct map_loops ISA_TABLE(map_loops) = {
    .of[ACCEL_FLOAT32] = maps_float32,
    .of[ACCEL_FLOAT64] = maps_float64,
    .of[ACCEL_INT32] = maps_int32,
    .of[ACCEL_INT64] = maps_int64,
    .where = BY_SIZE(where),
};
