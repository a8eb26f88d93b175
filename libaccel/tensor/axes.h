/* A tensor's axes as callers name them, and what indices pick along one. */
#ifndef ACCEL_TENSOR_AXES_H
#define ACCEL_TENSOR_AXES_H

#include "tensor/shape.h"
#include "tensor/tensor.h"

/* For messages. The text lasts until the end of the statement. */
#define SHAPE_OF(x) (shape_text((x)->ndim, (x)->shape).text)

/* INVALID_ARGUMENT if there is no such axis. Turns a negative one into the one it means. */
accel_status check_axis(const accel_tensor *x, int *axis);

/* The same for a list of distinct axes, which goes to `axes` in order. */
accel_status check_axes(const accel_tensor *x, int count, const int *list, uint8_t *axes);

/* Fills in x's shape with the indices' in place of a checked axis, and gives that rank. */
int picked_shape(const accel_tensor *x, const accel_tensor *indices, int axis, int64_t *shape);

#endif
