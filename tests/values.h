/* Reading and making tensors the slow, plain way, for the suites that test computation. */
#ifndef TESTS_VALUES_H
#define TESTS_VALUES_H

#include <math.h>

#include "tests/support/devices.h"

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

/* The tensor itself, or a copy in the open scope. Reading many elements of a GPU's is slow. */
static inline accel_tensor *on_host(accel_tensor *tensor)
{
    const bool is_there = !tensor || !accel_device_is_gpu(accel_tensor_device(tensor));
    return is_there ? tensor : accel_tensor_copy(tensor, cpu);
}

/* The elements of a dense tensor, for as long as the open scope. */
static inline const void *host_data(accel_tensor *tensor)
{
    return accel_tensor_data(on_host(tensor));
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
    union {
        uint8_t byte;
        uint16_t code;
        float float32;
        double float64;
        int32_t int32;
        int64_t int64;
    } element;
    const size_t size = accel_dtype_size(accel_tensor_dtype(tensor));
    const char *data = accel_tensor_data(tensor);
    require(data && size <= sizeof element);
    peek(accel_tensor_device(tensor), &element, data + offset * (int64_t)size, size);
    switch (accel_tensor_dtype(tensor)) {
    case ACCEL_FLOAT16:
        return decode(element.code, 5, 10);
    case ACCEL_BFLOAT16:
        return decode(element.code, 8, 7);
    case ACCEL_FLOAT32:
        return element.float32;
    case ACCEL_FLOAT64:
        return element.float64;
    case ACCEL_INT32:
        return element.int32;
    case ACCEL_INT64:
        return (double)element.int64;
    default:
        require(accel_tensor_dtype(tensor) == ACCEL_BOOL);
        return element.byte;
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
    return accel_tensor_from_data(test_device(), ACCEL_FLOAT64, 0, NULL, &x);
}

/* Writes the first element, which has that type. */
#define set_first(tensor, type, x) set_elements(tensor, &(type){x}, sizeof(type))

#define VECTOR(dtype, type, ...)                                                                   \
    accel_tensor_from_data(test_device(), dtype,                                                   \
                           SHAPE(sizeof((type[]){__VA_ARGS__}) / sizeof(type)),                    \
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
