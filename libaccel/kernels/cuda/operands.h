/* What the launchers of kernels share. Here an array's `data` is a device pointer, which is good
 * until the work ends. */
#ifndef ACCEL_KERNELS_CUDA_OPERANDS_H
#define ACCEL_KERNELS_CUDA_OPERANDS_H

#include "gpu/launch.h"
#include "kernels/cuda/parameters.h"
#include "kernels/dispatch.h"
#include "tensor/gpu.h"

/* Begins work on the first tensor's GPU that writes the first `outputs` tensors and reads the rest,
 * and describes each in `arrays`. A NULL tensor gets a scalar with NULL data. Unless this fails,
 * gpu_end() must follow. */
accel_status operands_begin(struct gpu_work *work, int outputs, int count,
                            const accel_tensor *const *tensors, struct array *arrays);

static inline gpu_pointer pointer_to(const struct array *array)
{
    return (uintptr_t)array->data;
}

/* Gives an array row-major strides. */
void array_make_dense(struct array *array);

/* Over the first array's shape, which has elements, and to which the others broadcast. */
void layout_of(struct gpu_layout *layout, int count, const struct array *arrays);
void rows_of(struct gpu_rows *rows, int count, const struct array *arrays);

/* For items that each take `turns` turns of a thread, whose elements are `step` apart in that
 * operand. */
struct gpu_teams teams_for(const struct gpu_layout *items, int operand, int64_t turns,
                           int64_t step);

/* The threads that a launch needs for that many items. */
static inline int64_t threads_for(struct gpu_teams teams, int64_t items)
{
    return items * teams.size;
}

/* As convert_arrays() and convert_repeat(), for an output that has elements. */
accel_status queue_convert(const struct gpu_work *work, const struct array *arrays);
accel_status queue_repeat(const struct gpu_work *work, const struct array *out,
                          const void *element);

/* A checked, dense int64 copy of indices into that axis, on the GPU of `indexed`. NULL on failure.
 */
accel_tensor *indices_for_gpu(const accel_tensor *indices, const accel_tensor *indexed, int axis);

/* The softmax of arrays[1] along the last axis, into arrays[0], as attention_weights(). */
accel_status queue_causal_softmax(const struct gpu_work *work, const struct array *arrays);

#endif
