/* What the gradients of products share. */
#ifndef ACCEL_OPS_PRODUCT_H
#define ACCEL_OPS_PRODUCT_H

#include "ops/common.h"

/* An op: a view with each matrix of the batch transposed. */
accel_tensor *swap_last_axes(accel_tensor *x);

#endif
