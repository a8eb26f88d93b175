/* Functions of each element alone, on a GPU. */
#include "kernels/cuda/operands.h"

/* `b` may be NULL. */
accel_status gpu_map_binary(enum map map, accel_tensor *out, const accel_tensor *a,
                            const accel_tensor *b)
{
    static const enum gpu_kernel kernels[DTYPE_LIMIT] = {[ACCEL_FLOAT32] = KERNEL_map_float32,
                                                         [ACCEL_FLOAT64] = KERNEL_map_float64,
                                                         [ACCEL_INT32] = KERNEL_map_int32,
                                                         [ACCEL_INT64] = KERNEL_map_int64};
    if (out->elements == 0)
        return ACCEL_OK;
    struct gpu_work work;
    struct array arrays[MAPPED_OPERANDS];
    if (operands_begin(&work, 1, MAPPED_OPERANDS, (const accel_tensor *[]){out, a, b}, arrays) !=
        ACCEL_OK)
        return error_status();
    struct map_parameters parameters = {.dtype = a->dtype, .map = map};
    for (int i = 0; i < MAPPED_OPERANDS; i++)
        parameters.data[i] = pointer_to(&arrays[i]);
    rows_of(&parameters.rows, MAPPED_OPERANDS, arrays);
    return gpu_end(&work, gpu_launch(&work, kernels[dtype_computed(a->dtype)],
                                     parameters.rows.packs.count, &parameters));
}

accel_status gpu_map_unary(enum map map, accel_tensor *out, const accel_tensor *x)
{
    return gpu_map_binary(map, out, x, NULL);
}

accel_status gpu_map_where(accel_tensor *out, const accel_tensor *condition, const accel_tensor *a,
                           const accel_tensor *b)
{
    if (out->elements == 0)
        return ACCEL_OK;
    const accel_tensor *tensors[] = {
        [MOVE_TO] = out, [MOVE_FROM] = a, [MOVE_CONDITION] = condition, [MOVE_OTHER] = b};
    struct gpu_work work;
    struct array arrays[GPU_OPERANDS];
    if (operands_begin(&work, 1, GPU_OPERANDS, tensors, arrays) != ACCEL_OK)
        return error_status();
    struct move_parameters move = {.size = (int)arrays->element_bytes};
    for (int i = 0; i < GPU_OPERANDS; i++)
        move.data[i] = pointer_to(&arrays[i]);
    layout_of(&move.rows.packs, GPU_OPERANDS, arrays);
    return gpu_end(&work, gpu_move(&work, &move));
}
