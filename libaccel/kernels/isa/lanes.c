#include "kernels/lanes.h"

#define TEMPLATE "kernels/isa/template_lanes.h"
#include "kernels/isa/each_real.h"

const struct lane_loops ISA_TABLE(lane_loops) = {
    .of[ACCEL_FLOAT32] = lanes_float32,
    .of[ACCEL_FLOAT64] = lanes_float64,
};
