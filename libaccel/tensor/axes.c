#include "tensor/axes.h"

accel_status check_axis(const accel_tensor *x, int *axis)
{
    if (*axis < -x->ndim || *axis >= x->ndim)
        return fail(ACCEL_INVALID_ARGUMENT, "shape %s has no axis %d", SHAPE_OF(x), *axis);
    if (*axis < 0)
        *axis += x->ndim;
    return ACCEL_OK;
}

accel_status check_axes(const accel_tensor *x, int count, const int *list, uint8_t *axes)
{
    if (count < 0 || count > x->ndim)
        return fail(ACCEL_INVALID_ARGUMENT, "shape %s does not have %d axes", SHAPE_OF(x), count);
    if (count > 0 && !list)
        return fail(ACCEL_INVALID_ARGUMENT, "the list of axes is NULL");
    unsigned seen = 0;
    for (int i = 0; i < count; i++) {
        int axis = list[i];
        if (check_axis(x, &axis) != ACCEL_OK)
            return error_status();
        if (seen >> axis & 1)
            return fail(ACCEL_INVALID_ARGUMENT, "axis %d of shape %s is repeated", axis,
                        SHAPE_OF(x));
        seen |= 1U << axis;
        axes[i] = (uint8_t)axis;
    }
    return ACCEL_OK;
}

int picked_shape(const accel_tensor *x, const accel_tensor *indices, int axis, int64_t *shape)
{
    int ndim = 0;
    for (int before = 0; before < axis; before++)
        shape[ndim++] = x->shape[before];
    for (int own = 0; own < indices->ndim; own++)
        shape[ndim++] = indices->shape[own];
    for (int after = axis + 1; after < x->ndim; after++)
        shape[ndim++] = x->shape[after];
    return ndim;
}
