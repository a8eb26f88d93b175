/* Optimizer: updates a model's parameters from their gradients, in one pass over each. A step
 * mutates the optimizer, so callers must not overlap. */
#ifndef ACCEL_OPTIMIZER_H
#define ACCEL_OPTIMIZER_H

#include <accel/tensor.h>
#include <float.h>

ACCEL_BEGIN_DECLS

typedef struct accel_optimizer accel_optimizer;

/* In the options, where 0 asks for the default, this asks for 0. */
#define ACCEL_ADAM_ZERO DBL_MIN

typedef struct accel_adam_options {
    size_t size;
    double learning_rate; /* 0.001 by default */
    double beta1;         /* below 1; 0.9 by default */
    double beta2;         /* below 1; 0.999 by default */
    double epsilon;       /* 1e-8 by default */
    double weight_decay;  /* kept apart from the gradient, as in AdamW; none by default */
} accel_adam_options;

/* Adam, for a model of `count` parameters. The caller frees it. INVALID_ARGUMENT for an option that
 * is negative, not finite or out of range. */
accel_optimizer *accel_optimizer_new_adam(size_t count, const accel_adam_options *options);

/* Frees the optimizer and its moments. */
void accel_optimizer_free(accel_optimizer *optimizer);

/* For later steps; here 0 means 0. INVALID_ARGUMENT if it is negative or not finite. */
accel_status accel_optimizer_set_learning_rate(accel_optimizer *optimizer, double learning_rate);

/* Mutates each of the parameters, as accel_tensor_mutable_data() would: in place if nobody else
 * holds its storage, and so that tapes must watch it anew. One whose gradient is NULL sits this
 * step out.
 *
 * Errors: INVALID_ARGUMENT unless count is the optimizer's, the handles are distinct, and each is
 * float32 or float64 with the dtype and shape of its gradient and of its earlier steps;
 * FAILED_PRECONDITION for a tensor that a fork could not bring along. */
accel_status accel_optimizer_step(accel_optimizer *optimizer, size_t count,
                                  accel_tensor *const *parameters, accel_tensor *const *gradients);

ACCEL_END_DECLS

#endif
