/* As each_real.h, and then once for int32 and once for int64. */
#include "kernels/isa/each_real.h"

#define IS_REAL 0
#define TOTAL uint64_t

#define T int32_t
#define WRAPPING uint32_t
#define TYPED(name) name##_int32
#include TEMPLATE
#undef T
#undef WRAPPING
#undef TYPED

#define T int64_t
#define WRAPPING uint64_t
#define TYPED(name) name##_int64
#include TEMPLATE
#undef T
#undef WRAPPING
#undef TYPED

#undef IS_REAL
#undef TOTAL
