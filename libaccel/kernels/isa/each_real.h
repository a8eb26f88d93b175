/* Includes the file that TEMPLATE names once for float32 and once for float64.
 *
 * T is the element type, TYPED() makes a name for it, and LIBM() names its C library function.
 * Arithmetic is done in WRAPPING, where overflow is defined, and long sums in TOTAL. */
#include <math.h>

#include "kernels/isa/target.h"

#define IS_REAL 1
#define WRAPPING T
#define TOTAL double

#define T float
#define TYPED(name) name##_float32
#define LIBM(name) name##f
#define LIBMVEC(name) LIBMVEC_FLOAT name "f"
#include TEMPLATE
#undef T
#undef TYPED
#undef LIBM
#undef LIBMVEC

#define T double
#define TYPED(name) name##_float64
#define LIBM(name) name
#define LIBMVEC(name) LIBMVEC_DOUBLE name
#include TEMPLATE
#undef T
#undef TYPED
#undef LIBM
#undef LIBMVEC

#undef IS_REAL
#undef WRAPPING
#undef TOTAL
