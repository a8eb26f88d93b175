#include "kernels/update.h"

#include <float.h>
#include <math.h>

#include "kernels/isa/target.h"

#define T float
#define TYPED(name) name##_float32
#define LIBM(name) name##f
#define SMALLEST_NORMAL FLT_MIN
#include "kernels/isa/template_update.h"

#define T double
#define TYPED(name) name##_float64
#define LIBM(name) name
#define SMALLEST_NORMAL DBL_MIN
#include "kernels/isa/template_update.h"

const struct update_loops ISA_TABLE(update_loops) = {
    .adam = {[ACCEL_FLOAT32] = adam_float32, [ACCEL_FLOAT64] = adam_float64}};
