#include "kernels/product.h"

#include "kernels/isa/product_fetch.h"
#include "kernels/isa/product_vector.h"

#define T float
#define DTYPE ACCEL_FLOAT32
#define TYPED(name) name##_float32
#include "kernels/isa/template_product.h"

#define T double
#define DTYPE ACCEL_FLOAT64
#define TYPED(name) name##_float64
#include "kernels/isa/template_product.h"

const struct product_loops ISA_TABLE(product_loops) = {multiply_float32, multiply_float64};
