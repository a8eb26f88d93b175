/* The little that a backward pass computes for itself, since the ops come in a later layer. Results
 * are new handles, or NULL with the error set. */
#ifndef ACCEL_TAPE_ARITHMETIC_H
#define ACCEL_TAPE_ARITHMETIC_H

#include "tensor/tensor.h"

/* Ones shaped like the target, which must not be a variant. */
accel_tensor *gradient_seed(const accel_tensor *target);

/* Adds `term` to *sum, which may be NULL, and releases it even on failure. Tapes record the sum. */
accel_status gradient_add(accel_tensor **sum, accel_tensor *term);

/* The same value, row-major. Tapes record it. */
accel_tensor *gradient_dense(accel_tensor *gradient);

#endif
