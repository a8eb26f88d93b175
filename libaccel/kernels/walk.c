#include "kernels/walk.h"

#include <string.h>

#include "tensor/dtype.h"

void array_init(struct array *array, const accel_tensor *tensor)
{
    array->data = tensor->data;
    array->dtype = tensor->dtype;
    array->element_bytes = (int64_t)dtype_size(tensor->dtype);
    array->ndim = tensor->ndim;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        array->shape[axis] = tensor->shape[axis];
        /* A stride that is never taken may be anything, and so could overflow a product. */
        array->strides[axis] =
            tensor->elements && tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
    }
}

void array_splice(struct array *array, int axis, int count, int inserted)
{
    size_t tail_bytes = (size_t)(array->ndim - axis - count) * sizeof(int64_t);
    memmove(array->shape + axis + inserted, array->shape + axis + count, tail_bytes);
    memmove(array->strides + axis + inserted, array->strides + axis + count, tail_bytes);
    for (int i = axis; i < axis + inserted; i++) {
        array->shape[i] = 1;
        array->strides[i] = 0;
    }
    array->ndim += inserted - count;
}

/* Broadcasting lines shapes up at their ends, so `depth` counts from 1 at the last axis. */
static int64_t step_bytes_at(const struct array *array, int depth)
{
    int axis = array->ndim - depth;
    return axis < 0 || array->shape[axis] == 1 ? 0 : array->strides[axis] * array->element_bytes;
}

static bool continues(const struct walk_axis *outer, const struct walk_axis *inner, int count)
{
    for (int i = 0; i < count; i++)
        if (outer->step_bytes[i] != inner->step_bytes[i] * inner->length)
            return false;
    return true;
}

bool walk_elements(struct walk *walk, int count, const struct array *arrays)
{
    walk->row = (struct row){.count = 1};
    walk->array_count = count;
    walk->axis_count = 0;
    for (int i = 0; i < count; i++)
        walk->row.data[i] = arrays[i].data;

    for (int depth = 1; depth <= arrays->ndim; depth++) {
        struct walk_axis axis = {.length = arrays->shape[arrays->ndim - depth]};
        if (axis.length == 0)
            return false;
        if (axis.length == 1)
            continue;
        for (int i = 0; i < count; i++)
            axis.step_bytes[i] = step_bytes_at(&arrays[i], depth);
        if (walk->axis_count > 0 && continues(&axis, &walk->axes[walk->axis_count - 1], count))
            walk->axes[walk->axis_count - 1].length *= axis.length;
        else
            walk->axes[walk->axis_count++] = axis;
    }
    return true;
}

bool walk_rows(struct walk *walk, int count, const struct array *arrays)
{
    if (!walk_elements(walk, count, arrays))
        return false;
    if (walk->axis_count > 0) {
        struct walk_axis *fastest = &walk->axes[0];
        walk->row.count = fastest->length;
        for (int i = 0; i < count; i++)
            walk->row.step[i] = fastest->step_bytes[i] / arrays[i].element_bytes;
        fastest->length = 1;
    }
    return true;
}

static void move(struct walk *walk, struct walk_axis *axis, int64_t steps)
{
    axis->position += steps;
    for (int i = 0; i < walk->array_count; i++)
        walk->row.data[i] = (char *)walk->row.data[i] + steps * axis->step_bytes[i];
}

bool walk_next(struct walk *walk)
{
    for (struct walk_axis *axis = walk->axes; axis < walk->axes + walk->axis_count; axis++) {
        if (axis->position + 1 < axis->length) {
            move(walk, axis, 1);
            return true;
        }
        if (axis->position > 0)
            move(walk, axis, -axis->position);
    }
    return false;
}

void walk_seek(struct walk *walk, int64_t n)
{
    for (struct walk_axis *axis = walk->axes; n > 0; axis++) {
        move(walk, axis, n % axis->length);
        n /= axis->length;
    }
}
