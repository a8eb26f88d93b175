/* Softmax and the norms on a GPU. */
#include "kernels/cuda/operands.h"

/* Given the function, and what else it takes besides `count` operands. */
static accel_status queue_lanes(const struct gpu_work *work, struct lane_parameters *parameters,
                                int count, const struct array *operands, int axis)
{
    const struct array *x = &operands[1];
    struct array starts[GPU_OPERANDS];
    for (int i = 0; i < count; i++) {
        starts[i] = operands[i];
        parameters->data[i] = pointer_to(&operands[i]);
        if (!operands[i].data || lane_has_one_element(parameters->function, i))
            continue;
        const int own_axis = axis - (x->ndim - operands[i].ndim);
        parameters->steps[i] = operands[i].strides[own_axis];
        array_splice(&starts[i], own_axis, 1, 0);
    }
    parameters->dtype = x->dtype;
    parameters->length = x->shape[axis];
    layout_of(&parameters->lanes, count, starts);
    parameters->teams = teams_for(&parameters->lanes, 1, pieces_of(parameters->length, GPU_PACK),
                                  parameters->steps[1]);
    return gpu_launch(work, x->dtype == ACCEL_FLOAT64 ? KERNEL_lanes_float64 : KERNEL_lanes_float32,
                      threads_for(parameters->teams, parameters->lanes.count), parameters);
}

static accel_status run_with_labels(const struct lanes *lanes, const accel_tensor *labels)
{
    const accel_tensor *const *operands = lanes->operands;
    if (operands[1]->elements == 0)
        return ACCEL_OK;
    const accel_tensor *tensors[] = {operands[0], operands[1], operands[2], operands[3], labels};
    struct gpu_work work;
    struct array arrays[ARRAY_LENGTH(tensors)];
    if (operands_begin(&work, 1, ARRAY_LENGTH(tensors), tensors, arrays) != ACCEL_OK)
        return error_status();
    struct lane_parameters parameters = {.labels = pointer_to(&arrays[GPU_OPERANDS]),
                                         .function = lanes->function,
                                         .norm = lanes->norm};
    return gpu_end(&work, queue_lanes(&work, &parameters, GPU_OPERANDS, arrays, lanes->axis));
}

accel_status gpu_lanes_run(const struct lanes *lanes)
{
    if (!lanes->labels)
        return run_with_labels(lanes, NULL);
    accel_tensor *labels = indices_for_gpu(lanes->labels, lanes->operands[1], lanes->axis);
    const accel_status status = labels ? run_with_labels(lanes, labels) : error_status();
    accel_tensor_release(labels);
    return status;
}

accel_status queue_causal_softmax(const struct gpu_work *work, const struct array *arrays)
{
    struct lane_parameters parameters = {.function = LANE_SOFTMAX,
                                         .queries = arrays->shape[arrays->ndim - 2]};
    return queue_lanes(work, &parameters, 2, arrays, arrays->ndim - 1);
}
