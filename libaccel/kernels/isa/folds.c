#include "kernels/reduce.h"

#define TEMPLATE "kernels/isa/template_folds.h"
#include "kernels/isa/each_number.h"

const struct fold_loops ISA_TABLE(fold_loops) = {
    .of[ACCEL_FLOAT32] = &folds_float32,
    .of[ACCEL_FLOAT64] = &folds_float64,
    .of[ACCEL_INT32] = &folds_int32,
    .of[ACCEL_INT64] = &folds_int64,
};
