#include "python/src/masks.h"

#include <accel/ops.h>

/* Whether it is bool, or an integer that comparisons take only as int64, which holds it exactly. */
static bool is_compared_as_int64(accel_dtype dtype)
{
    return dtype < ACCEL_UINT64 && dtype != ACCEL_INT32 && dtype != ACCEL_INT64;
}

accel_tensor *compare_any(accel_tensor *(*relation)(accel_tensor *a, accel_tensor *b),
                          accel_tensor *a, accel_tensor *b)
{
    accel_dtype dtype = accel_tensor_dtype(a);
    if (!is_compared_as_int64(dtype) || accel_tensor_dtype(b) != dtype)
        return relation(a, b);
    accel_tensor *wide_a = accel_cast(a, ACCEL_INT64);
    accel_tensor *wide_b = wide_a ? accel_cast(b, ACCEL_INT64) : NULL;
    accel_tensor *result = wide_b ? relation(wide_a, wide_b) : NULL;
    accel_tensor_release(wide_b);
    accel_tensor_release(wide_a);
    return result;
}

/* These three take over their input, and pass a failure on. */

static accel_tensor *then_cast(accel_tensor *x, accel_dtype dtype)
{
    accel_tensor *result = x ? accel_cast(x, dtype) : NULL;
    accel_tensor_release(x);
    return result;
}

static accel_tensor *then_sum(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    accel_tensor *result = x ? accel_sum(x, axis_count, axes, keep_dims) : NULL;
    accel_tensor_release(x);
    return result;
}

static accel_tensor *then_is_zero(accel_tensor *x)
{
    accel_tensor *zero = x ? accel_scalar(accel_tensor_device(x), accel_tensor_dtype(x), 0) : NULL;
    accel_tensor *result = zero ? accel_equal(x, zero) : NULL;
    accel_tensor_release(zero);
    accel_tensor_release(x);
    return result;
}

accel_tensor *sum_or_count(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    if (accel_tensor_dtype(x) != ACCEL_BOOL)
        return accel_sum(x, axis_count, axes, keep_dims);
    return then_sum(accel_cast(x, ACCEL_INT64), axis_count, axes, keep_dims);
}

accel_tensor *any_true(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    accel_tensor *trues = then_cast(accel_cast(x, ACCEL_BOOL), ACCEL_INT64);
    return then_cast(then_sum(trues, axis_count, axes, keep_dims), ACCEL_BOOL);
}

accel_tensor *all_true(accel_tensor *x, int axis_count, const int *axes, bool keep_dims)
{
    accel_tensor *trues = then_cast(accel_cast(x, ACCEL_BOOL), ACCEL_INT32);
    accel_tensor *falses = then_cast(then_is_zero(trues), ACCEL_INT64);
    return then_is_zero(then_sum(falses, axis_count, axes, keep_dims));
}
