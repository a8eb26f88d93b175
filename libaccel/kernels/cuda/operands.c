#include "kernels/cuda/operands.h"

#include <inttypes.h>

static bool declare(struct gpu_work *work, const accel_tensor *tensor, bool writes,
                    struct array *array)
{
    if (!tensor) {
        *array = (struct array){0};
        return true;
    }
    array_init(array, tensor);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the host only adds to it */
    array->data = (char *)(uintptr_t)(writes ? gpu_write(work, tensor) : gpu_read(work, tensor));
    return array->data != NULL;
}

accel_status operands_begin(struct gpu_work *work, int outputs, int count,
                            const accel_tensor *const *tensors, struct array *arrays)
{
    if (gpu_begin(work, tensors[0]->device) != ACCEL_OK)
        return error_status();
    for (int i = count - 1; i >= 0; i--) {
        if (!declare(work, tensors[i], i < outputs, &arrays[i])) {
            gpu_end(work, error_status());
            return error_status();
        }
    }
    return ACCEL_OK;
}

void array_make_dense(struct array *array)
{
    shape_dense_strides(array->ndim, array->shape, array->strides);
}

void layout_of(struct gpu_layout *layout, int count, const struct array *arrays)
{
    layout_init(layout);
    for (int depth = 1; depth <= arrays->ndim; depth++) {
        int64_t strides[GPU_OPERANDS] = {0};
        for (int i = 0; i < count; i++) {
            const int axis = arrays[i].ndim - depth;
            if (axis >= 0 && arrays[i].shape[axis] > 1)
                strides[i] = arrays[i].strides[axis];
        }
        layout_add(layout, arrays->shape[arrays->ndim - depth], strides);
    }
}

void rows_of(struct gpu_rows *rows, int count, const struct array *arrays)
{
    layout_of(&rows->packs, count, arrays);
    rows_pack(rows);
}

static int power_of_two_covering(int64_t count, int most)
{
    int power = 1;
    while (power < most && power < count)
        power *= 2;
    return power;
}

struct gpu_teams teams_for(const struct gpu_layout *items, int operand, int64_t turns, int64_t step)
{
    enum { TURNS_WORTH_A_THREAD = 4 };
    const struct gpu_axis *fastest = items->axes;
    const bool lie_side_by_side =
        items->ndim > 0 && imaxabs(fastest->strides[operand]) < imaxabs(step);
    const int spread = lie_side_by_side ? power_of_two_covering(fastest->length, GPU_WARP) : 1;
    return (struct gpu_teams){
        power_of_two_covering(pieces_of(turns, TURNS_WORTH_A_THREAD), GPU_BLOCK / spread), spread};
}
