#include "kernels/update.h"

#include <math.h>

#include "kernels/isa/target.h"
#include "kernels/narrow.h"

#define TEMPLATE "kernels/template_formulas.h"
#include "kernels/isa/each_real.h"

#define T double
#define STORED double
#define TYPED(name) name##_float64
#define COMPUTING(name) name##_float64
#define WIDEN(x) (x)
#define NARROW(x) (x)
#include "kernels/isa/template_update.h"

#define T float
#define STORED float
#define TYPED(name) name##_float32
#define COMPUTING(name) name##_float32
#define WIDEN(x) (x)
#define NARROW(x) (x)
#include "kernels/isa/template_update.h"

#define T float
#define STORED uint16_t
#define TYPED(name) name##_float16
#define COMPUTING(name) name##_float32
#define WIDEN(x) float16_widen(x)
#define NARROW(x) float16_narrow(x)
#include "kernels/isa/template_update.h"

#define T float
#define STORED uint16_t
#define TYPED(name) name##_bfloat16
#define COMPUTING(name) name##_float32
#define WIDEN(x) bfloat16_widen(x)
#define NARROW(x) bfloat16_narrow(x)
#include "kernels/isa/template_update.h"

const struct update_loops ISA_TABLE(update_loops) = {.run = {[ACCEL_FLOAT64] = run_float64,
                                                             [ACCEL_FLOAT32] = run_float32,
                                                             [ACCEL_FLOAT16] = run_float16,
                                                             [ACCEL_BFLOAT16] = run_bfloat16}};
