#include "kernels/product.h"
#ifndef PD
#define PD 1024
#endif
#ifndef BR
#define BR 48
#endif
#ifndef PF_LEVEL
#define PF_LEVEL 2
#endif
#ifndef DOT_AHEAD
#define DOT_AHEAD DOT_COLUMNS
#endif
#ifndef ROW_AHEAD
#define ROW_AHEAD (STREAMS * pass->b.row_step)
#endif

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
