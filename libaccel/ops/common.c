#include "ops/common.h"

#include <stdio.h>

#include "tape/tape.h"

accel_status refuse_dtype(const char *role, accel_dtype dtype, unsigned allowed)
{
    char list[DTYPE_LIMIT * 20] = "";
    size_t length = 0;
    for (int each = ACCEL_BOOL; each < DTYPE_LIMIT; each++)
        if (dtype_in(each, allowed))
            length += (size_t)snprintf(list + length, sizeof list - length, "%s%s",
                                       length ? ", " : "", accel_dtype_name(each));
    return fail(ACCEL_INVALID_ARGUMENT, "dtype %s is not supported for %s; use one of %s",
                accel_dtype_name(dtype), role, list);
}

accel_status refuse_mixed_dtypes(const accel_tensor *a, const accel_tensor *b)
{
    return fail(ACCEL_INVALID_ARGUMENT, "dtypes %s and %s differ; convert one with accel_cast()",
                accel_dtype_name(a->dtype), accel_dtype_name(b->dtype));
}

bool backward_is_recorded(const struct op_backward *op, const accel_tensor *g)
{
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        if (op->inputs[i] && tape_is_recorded(op->inputs[i]))
            return true;
    return tape_is_recorded(g) || (op->output && tape_is_recorded(op->output));
}

accel_tensor *constant(const accel_tensor *like, double value)
{
    return like ? accel_scalar(like->device, like->dtype, value) : NULL;
}

accel_tensor *scaled(accel_tensor *x, double factor)
{
    return accel_mul(x, constant(x, factor));
}

accel_tensor *shifted(accel_tensor *x, double term)
{
    return accel_add(x, constant(x, term));
}

accel_tensor *widened(accel_tensor *x)
{
    return x && dtype_in(x->dtype, DTYPES_HALF) ? accel_cast(x, ACCEL_FLOAT32) : x;
}

accel_tensor *in_dtype(accel_tensor *x, accel_dtype dtype)
{
    return x && x->dtype != dtype ? accel_cast(x, dtype) : x;
}

accel_tensor *sum_to(accel_tensor *g, const struct form *form)
{
    if (!g || shape_equal(g->ndim, g->shape, form->ndim, form->shape))
        return g;
    int axes[ACCEL_MAX_RANK];
    int count = 0;
    int added = g->ndim - form->ndim;
    for (int axis = 0; axis < g->ndim; axis++)
        if (axis < added || form->shape[axis - added] != g->shape[axis])
            axes[count++] = axis;
    return accel_reshape(accel_sum(g, count, axes, false), form->ndim, form->shape);
}

accel_tensor *insert_axes(accel_tensor *x, unsigned axes)
{
    if (!x || !axes)
        return x;
    int64_t shape[2 * ACCEL_MAX_RANK];
    int ndim = 0;
    for (int taken = 0; taken < x->ndim || axes >> ndim; ndim++)
        shape[ndim] = axes >> ndim & 1 ? 1 : x->shape[taken++];
    return accel_reshape(x, ndim, shape);
}

accel_tensor *zeros_of(const accel_device *device, const struct form *form)
{
    return accel_broadcast(accel_scalar(device, form->dtype, 0), form->ndim, form->shape);
}
