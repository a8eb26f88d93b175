/* Reading and making tensors the slow, plain way, for the suites that test computation. */
#ifndef TESTS_VALUES_H
#define TESTS_VALUES_H

#include <math.h>

#include "tests/support/support.h"

/* Adds a case whose tests run inside a scope that releases their tensors. It swallows failures,
 * which tests provoke on purpose, so each must look at its results. */
static accel_scope *test_scope;

static inline void begin_test_scope(void)
{
    test_scope = accel_scope_begin();
}

static inline void end_test_scope(void)
{
    accel_scope_end(test_scope);
}

static inline TCase *test_case_scoped(Suite *suite, const char *name)
{
    TCase *tests = test_case(suite, name);
    tcase_add_checked_fixture(tests, begin_test_scope, end_test_scope);
    return tests;
}

struct shape {
    int ndim;
    int64_t lengths[ACCEL_MAX_RANK];
};

static inline struct shape shape_of(const accel_tensor *tensor)
{
    require(tensor);
    struct shape shape = {.ndim = accel_tensor_ndim(tensor)};
    for (int axis = 0; axis < shape.ndim; axis++)
        shape.lengths[axis] = accel_tensor_shape(tensor)[axis];
    return shape;
}

static inline bool has_shape(const accel_tensor *tensor, int ndim, const int64_t *lengths)
{
    struct shape shape = shape_of(tensor);
    return shape.ndim == ndim &&
           (ndim == 0 || memcmp(shape.lengths, lengths, ndim * sizeof *lengths) == 0);
}

static inline int64_t count_of(const struct shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->ndim; axis++)
        count *= shape->lengths[axis];
    return count;
}

/* The index of the element that is `flat` places on in row-major order, in the form of a shape. */
static inline struct shape index_of(const struct shape *shape, int64_t flat)
{
    struct shape index = {.ndim = shape->ndim};
    for (int axis = shape->ndim - 1; axis >= 0; axis--) {
        require(shape->lengths[axis] > 0);
        index.lengths[axis] = flat % shape->lengths[axis];
        flat /= shape->lengths[axis];
    }
    return index;
}

/* The value of a floating-point code, for a format with infinities. */
static inline double decode(unsigned code, int exponent_bits, int fraction_bits)
{
    const int top = (1 << exponent_bits) - 1, exponent = (int)(code >> fraction_bits) & top;
    const double fraction = ldexp(code & ((1U << fraction_bits) - 1), -fraction_bits);
    const double sign = code >> (exponent_bits + fraction_bits) ? -1 : 1;
    if (exponent == top)
        return fraction == 0 ? sign * INFINITY : NAN;
    return sign *
           (exponent ? ldexp(1 + fraction, exponent - top / 2) : ldexp(fraction, 1 - top / 2));
}

/* The element at the index, which broadcasts. */
static inline double at(const accel_tensor *tensor, const struct shape *index)
{
    int ndim = accel_tensor_ndim(tensor);
    int64_t offset = 0;
    for (int axis = 0; axis < ndim; axis++)
        if (accel_tensor_shape(tensor)[axis] > 1)
            offset +=
                index->lengths[index->ndim - ndim + axis] * accel_tensor_strides(tensor)[axis];
    const void *data = accel_tensor_data(tensor);
    switch (accel_tensor_dtype(tensor)) {
    case ACCEL_FLOAT16:
        return decode(((const uint16_t *)data)[offset], 5, 10);
    case ACCEL_BFLOAT16:
        return decode(((const uint16_t *)data)[offset], 8, 7);
    case ACCEL_FLOAT32:
        return ((const float *)data)[offset];
    case ACCEL_FLOAT64:
        return ((const double *)data)[offset];
    case ACCEL_INT32:
        return ((const int32_t *)data)[offset];
    case ACCEL_INT64:
        return (double)((const int64_t *)data)[offset];
    default:
        require(accel_tensor_dtype(tensor) == ACCEL_BOOL);
        return ((const uint8_t *)data)[offset];
    }
}

static inline double flat_at(const accel_tensor *tensor, int64_t flat)
{
    struct shape shape = shape_of(tensor);
    struct shape index = index_of(&shape, flat);
    return at(tensor, &index);
}

/* The only element. */
static inline double value(const accel_tensor *tensor)
{
    require(accel_tensor_elements(tensor) == 1);
    return flat_at(tensor, 0);
}

static inline accel_tensor *real(double x)
{
    return accel_tensor_from_data(cpu, ACCEL_FLOAT64, 0, NULL, &x);
}

#define VECTOR(dtype, type, ...)                                                                   \
    accel_tensor_from_data(cpu, dtype, SHAPE(sizeof((type[]){__VA_ARGS__}) / sizeof(type)),        \
                           (type[]){__VA_ARGS__})
#define REALS(...) VECTOR(ACCEL_FLOAT64, double, __VA_ARGS__)
#define INTEGERS(...) VECTOR(ACCEL_INT64, int64_t, __VA_ARGS__)

/* Relative for large values and absolute for small. NaN and the infinities match only themselves.
 */
static inline bool is_close(double actual, double expected, double tolerance)
{
    if (!isfinite(expected))
        return isnan(expected) ? isnan(actual) : actual == expected;
    return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

#endif
