/* The steps of an op, for a device scope to run in its own way. Errors are set but not reported,
 * and no scope adopts the results. */
#ifndef ACCEL_OPS_PLACED_H
#define ACCEL_OPS_PLACED_H

#include "ops/op.h"

/* Checks dtypes and shapes, but not devices, and describes the result. It reads no element. */
accel_status op_plan(const struct op_call *call, struct op_result *result);

/* Computes and records the op in this process. A fresh result is on `device`, where the inputs must
 * be within reach, or for NULL where it usually is. */
accel_tensor *op_evaluate(const struct op_call *call, const accel_device *device);

/* Whether a scope's device decides where the op computes. */
static inline bool op_follows_scope(const struct op *op)
{
    return op->input_count > 0 && op->kernel && op != &op_table[OP_RESHAPE] &&
           op != &op_table[OP_TO_DEVICE];
}

/* For such an op: op_evaluate(), after recorded moves of the inputs that are out of reach. */
accel_tensor *op_evaluate_on(const struct op_call *call, const accel_device *device);

/* accel_to_device(), in this process whatever the scope. */
accel_tensor *op_move(accel_tensor *x, const accel_device *device);

#endif
