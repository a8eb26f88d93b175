/* The optimizers' passes on a GPU. */
#include "kernels/cuda/operands.h"

accel_status gpu_update_run(const struct update_step *step)
{
    enum { TO, MEAN, SQUARE, FROM, GRADIENT, OPERANDS };
    const accel_tensor *to = step->to;
    if (to->elements == 0)
        return ACCEL_OK;
    const accel_tensor *tensors[] = {[TO] = to,
                                     [MEAN] = step->moments[0],
                                     [SQUARE] = step->moments[1],
                                     [FROM] = step->from,
                                     [GRADIENT] = step->gradient};
    struct gpu_work work;
    struct array arrays[OPERANDS];
    if (operands_begin(&work, FROM, OPERANDS, tensors, arrays) != ACCEL_OK)
        return error_status();
    const struct update_parameters parameters = {
        .to = pointer_to(&arrays[TO]),
        .from = pointer_to(&arrays[FROM]),
        .gradient = pointer_to(&arrays[GRADIENT]),
        .moments = {pointer_to(&arrays[MEAN]), pointer_to(&arrays[SQUARE])},
        .dtype = to->dtype,
        .rule = step->rule,
        .count = to->elements,
        .constants = step->constants};
    const enum gpu_kernel kernel =
        to->dtype == ACCEL_FLOAT64 ? KERNEL_update_float64 : KERNEL_update_float32;
    return gpu_end(&work,
                   gpu_launch(&work, kernel, pieces_of(to->elements, GPU_PACK), &parameters));
}
