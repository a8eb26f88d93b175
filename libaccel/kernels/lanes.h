/* Kernels for reals that need a whole lane at once: the elements along one axis. */
#ifndef ACCEL_KERNELS_LANES_H
#define ACCEL_KERNELS_LANES_H

#include "kernels/dtypes.h"
#include "kernels/functions.h"
#include "kernels/isa.h"
#include "kernels/walk.h"

struct lanes {
    enum lane_function function;
    /* With any strides, and of one dtype. They broadcast to the second. */
    const accel_tensor *operands[WALK_MAX_ARRAYS];
    int axis; /* of the second operand; the last, if any other has a lower rank */
    struct norm norm;
    const accel_tensor *labels; /* for cross-entropy */
};

static inline bool lane_has_one_element(enum lane_function function, int operand)
{
    return (function == LANE_CROSS_ENTROPY && operand == 0) ||
           (function == LANE_CROSS_ENTROPY_GRADIENT && operand == 2);
}

/* INVALID_ARGUMENT for a label out of range; otherwise fails only for want of memory. */
accel_status lanes_run(const struct lanes *lanes);

/* One lane of each operand: dense, not empty, and of DTYPES_FULL. */
struct lane {
    int64_t count;
    void *data[WALK_MAX_ARRAYS];
    struct norm norm;
    int64_t label;
};

typedef void lane_loop(const struct lane *lane);

struct lane_loops {
    lane_loop *const *of[DTYPE_LIMIT]; /* by enum lane_function */
};

extern const struct lane_loops ISA_TABLES(lane_loops);

static inline lane_loop *lane_loop_for(enum lane_function function, accel_dtype dtype)
{
    return ISA_BEST(lane_loops)->of[dtype_computed(dtype)][function];
}

#endif
