#include "tensor/shape.h"

#include <stdio.h>
#include <string.h>

struct shape_text shape_text(int ndim, const int64_t *shape)
{
    struct shape_text result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < ndim && axis < ACCEL_MAX_RANK; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%lld",
                                   axis ? ", " : "", (long long)shape[axis]);
    snprintf(result.text + length, sizeof result.text - length, "]");
    return result;
}

void shape_fail_dtype_or_rank(accel_dtype dtype, int ndim)
{
    const accel_status bad = ACCEL_INVALID_ARGUMENT;
    if (dtype == ACCEL_VARIANT)
        error_set(bad, "a variant has no elements; make one with accel_variant_list or _dict");
    else if (dtype_size(dtype) == 0)
        error_set(bad, "unknown dtype %d", (int)dtype);
    else if (ndim < 0 || ndim > ACCEL_MAX_RANK)
        error_set(bad, "the rank is %d, and must be 0 to %d", ndim, ACCEL_MAX_RANK);
    else
        error_set(bad, "shape is NULL, but the rank is %d", ndim);
}

void shape_fail_dimension(accel_dtype dtype, int ndim, const int64_t *shape, int axis)
{
    if (shape[axis] < 0)
        error_set(ACCEL_INVALID_ARGUMENT, "dimension %d of the shape %s is negative", axis,
                  shape_text(ndim, shape).text);
    else
        error_set(ACCEL_INVALID_ARGUMENT, "the size of a %s tensor of shape %s overflows 63 bits",
                  accel_dtype_name(dtype), shape_text(ndim, shape).text);
}

bool shape_equal(int a_ndim, const int64_t *a, int b_ndim, const int64_t *b)
{
    for (int axis = 0; a_ndim == b_ndim && axis < a_ndim; axis++)
        if (a[axis] != b[axis])
            return false;
    return a_ndim == b_ndim;
}

bool shape_is_contiguous(int ndim, const int64_t *shape, const int64_t *strides)
{
    bool contiguous = true;
    int64_t expected = 1;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        if (shape[axis] == 0)
            return true;
        contiguous &= shape[axis] == 1 || strides[axis] == expected;
        expected *= shape[axis];
    }
    return contiguous;
}

static int64_t magnitude(int64_t value)
{
    return value < 0 ? -value : value;
}

/* Elements are distinct if each axis steps over all that the finer axes cover. */
bool shape_may_overlap(int ndim, const int64_t *shape, const int64_t *strides)
{
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 2)
            continue;
        int64_t covered = 0;
        for (int finer = 0; finer < ndim; finer++)
            if (finer != axis && shape[finer] > 1 &&
                magnitude(strides[finer]) <= magnitude(strides[axis]))
                covered += (shape[finer] - 1) * magnitude(strides[finer]);
        if (magnitude(strides[axis]) <= covered)
            return true;
    }
    return false;
}

bool shape_span(int ndim, const int64_t *shape, const int64_t *strides, int64_t *low, int64_t *high)
{
    *low = 0;
    *high = 0;
    for (int axis = 0; axis < ndim; axis++) {
        int64_t reach;
        int64_t *end = strides[axis] < 0 ? low : high;
        if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return true;
}

static ALWAYS_INLINE void gather_sized(char *to, const char *from, size_t size, int64_t count,
                                       int64_t step)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + (size_t)i * size, from + i * step, size);
}

/* Copies `count` runs of `size` bytes. The common sizes get loops of plain moves. */
static void gather_runs(char *to, const char *from, size_t size, int64_t count, int64_t step)
{
    if (size == 1)
        gather_sized(to, from, 1, count, step);
    else if (size == 2)
        gather_sized(to, from, 2, count, step);
    else if (size == 4)
        gather_sized(to, from, 4, count, step);
    else if (size == 8)
        gather_sized(to, from, 8, count, step);
    else
        gather_sized(to, from, size, count, step);
}

/* Steps to the next index of the first `ndim` axes, and its offset. False after the last. */
static bool advance(int ndim, const int64_t *shape, const int64_t *strides, int64_t *index,
                    int64_t *offset)
{
    for (int axis = ndim - 1; axis >= 0; axis--) {
        if (++index[axis] < shape[axis]) {
            *offset += strides[axis];
            return true;
        }
        *offset -= (shape[axis] - 1) * strides[axis];
        index[axis] = 0;
    }
    return false;
}

void shape_gather(void *to, const void *from, size_t size, int ndim, const int64_t *shape,
                  const int64_t *strides)
{
    for (int axis = 0; axis < ndim; axis++)
        if (shape[axis] == 0)
            return;
    int64_t run = 1; /* the trailing axes that are already contiguous */
    for (; ndim > 0 && (shape[ndim - 1] == 1 || strides[ndim - 1] == run); ndim--)
        run *= shape[ndim - 1];
    size_t run_bytes = (size_t)run * size;
    if (ndim == 0) {
        memcpy(to, from, run_bytes);
        return;
    }
    int64_t index[ACCEL_MAX_RANK] = {0};
    int64_t offset = 0;
    char *next = to;
    do {
        gather_runs(next, (const char *)from + offset * (int64_t)size, run_bytes, shape[ndim - 1],
                    strides[ndim - 1] * (int64_t)size);
        next += run_bytes * (size_t)shape[ndim - 1];
    } while (advance(ndim - 1, shape, strides, index, &offset));
}

void shape_gather_rows(void *to, const int64_t *to_strides, const void *from, size_t size, int ndim,
                       const int64_t *shape, const int64_t *strides)
{
    const int last = ndim - 1;
    int64_t to_index[ACCEL_MAX_RANK] = {0};
    int64_t index[ACCEL_MAX_RANK] = {0};
    int64_t to_offset = 0;
    int64_t offset = 0;
    do {
        shape_gather((char *)to + to_offset * (int64_t)size,
                     (const char *)from + offset * (int64_t)size, size, 1, &shape[last],
                     &strides[last]);
        advance(last, shape, to_strides, to_index, &to_offset);
    } while (advance(last, shape, strides, index, &offset));
}
