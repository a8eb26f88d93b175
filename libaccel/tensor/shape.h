/* Arithmetic on shapes and strides, apart from any storage. */
#ifndef ACCEL_TENSOR_SHAPE_H
#define ACCEL_TENSOR_SHAPE_H

#include "base/error.h"
#include "tensor/dtype.h"

/* A shape as "[2, 3]", returned by value so that it can go straight into a message. */
struct shape_text {
    char text[ACCEL_MAX_RANK * 22 + 3];
};
struct shape_text shape_text(int ndim, const int64_t *shape);

COLD void shape_fail_dtype_or_rank(accel_dtype dtype, int ndim);
COLD void shape_fail_dimension(accel_dtype dtype, int ndim, const int64_t *shape, int axis);

/* Checks a caller's dtype, rank and shape, and gives the number of elements. Their size in bytes
 * then fits in int64_t, and so does every row-major stride. */
static ALWAYS_INLINE accel_status shape_check(accel_dtype dtype, int ndim, const int64_t *shape,
                                              int64_t *elements)
{
    int64_t bytes = (int64_t)dtype_size(dtype);
    *elements = 1;
    if (unlikely(bytes == 0 || (unsigned)ndim > ACCEL_MAX_RANK || (!shape && ndim > 0))) {
        shape_fail_dtype_or_rank(dtype, ndim);
        return ACCEL_INVALID_ARGUMENT;
    }
    for (int axis = 0; axis < ndim; axis++) {
        /* An empty dimension leaves `bytes` alone, since strides are computed that way. */
        int64_t extent = shape[axis];
        if (unlikely(extent > 0 ? __builtin_mul_overflow(bytes, extent, &bytes) : extent < 0)) {
            shape_fail_dimension(dtype, ndim, shape, axis);
            return ACCEL_INVALID_ARGUMENT;
        }
        *elements *= extent;
    }
    return ACCEL_OK;
}

bool shape_equal(int a_ndim, const int64_t *a, int b_ndim, const int64_t *b);

/* Fills in row-major strides. */
static inline void shape_dense_strides(int ndim, const int64_t *shape, int64_t *strides)
{
    int64_t stride = 1;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape[axis] ? shape[axis] : 1;
    }
}

bool shape_is_contiguous(int ndim, const int64_t *shape, const int64_t *strides);

/* Whether two elements might share an address. */
bool shape_may_overlap(int ndim, const int64_t *shape, const int64_t *strides);

/* The lowest and highest offset from the first element, for a shape that has elements. False on
 * overflow. */
bool shape_span(int ndim, const int64_t *shape, const int64_t *strides, int64_t *low,
                int64_t *high);

/* Copies strided elements of `size` bytes to `to`, in row-major order. */
void shape_gather(void *to, const void *from, size_t size, int ndim, const int64_t *shape,
                  const int64_t *strides);

/* The same into rows that are dense, but lie at `to_strides`. There are elements, and an axis. */
void shape_gather_rows(void *to, const int64_t *to_strides, const void *from, size_t size, int ndim,
                       const int64_t *shape, const int64_t *strides);

#endif
