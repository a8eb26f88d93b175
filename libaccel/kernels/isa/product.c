#include "kernels/product.h"

#include <string.h>

#include "kernels/isa/target.h"

#define T float
#define TYPED(name) name##_float32
#include "kernels/isa/template_product.h"

#define T double
#define TYPED(name) name##_float64
#include "kernels/isa/template_product.h"

const struct product_loops ISA_TABLE(product_loops) = {
    .multiply = {[ACCEL_FLOAT32] = multiply_float32, [ACCEL_FLOAT64] = multiply_float64}};
