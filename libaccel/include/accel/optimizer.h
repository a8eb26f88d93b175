/* Optimizer: updates a model's parameters from their gradients, in one pass over each. A step
 * mutates the optimizer, so callers must not overlap. */
#ifndef ACCEL_OPTIMIZER_H
#define ACCEL_OPTIMIZER_H

#include <accel/variable.h>

ACCEL_BEGIN_DECLS

typedef struct accel_optimizer accel_optimizer;

/* Flags of the options below. */
enum {
    ACCEL_OPTIMIZER_NO_DEFAULTS = 1, /* an option of 0 means 0, and not its default */
    ACCEL_SGD_NESTEROV = 2           /* needs momentum */
};

typedef struct accel_sgd_options {
    size_t size;
    uint64_t flags;       /* ACCEL_OPTIMIZER_* and ACCEL_SGD_* */
    double learning_rate; /* 0.001 by default */
    double momentum;      /* below 1; none by default */
    double weight_decay;  /* this times the parameter is added to the gradient; none by default */
} accel_sgd_options;

typedef struct accel_adam_options {
    size_t size;
    uint64_t flags;       /* ACCEL_OPTIMIZER_* */
    double learning_rate; /* 0.001 by default */
    double beta1;         /* below 1; 0.9 by default */
    double beta2;         /* below 1; 0.999 by default */
    double epsilon;       /* 1e-8 by default */
    double weight_decay;  /* kept apart from the gradient, which makes it AdamW; none by default */
} accel_adam_options;

/* As torch.optim.SGD and torch.optim.AdamW, for steps of `count` parameters; a variant is one. The
 * options may be NULL, and the caller frees the result. INVALID_ARGUMENT for an option that is
 * negative, not finite or out of range, or a flag that does not suit. */
accel_optimizer *accel_optimizer_new_sgd(size_t count, const accel_sgd_options *options);
accel_optimizer *accel_optimizer_new_adam(size_t count, const accel_adam_options *options);

/* Frees the optimizer and its moments. */
void accel_optimizer_free(accel_optimizer *optimizer);

/* For later steps; here 0 means 0. INVALID_ARGUMENT if it is negative or not finite. */
accel_status accel_optimizer_set_learning_rate(accel_optimizer *optimizer, double learning_rate);

/* Mutates each of the parameters, as accel_tensor_mutable_data() would: in place if nobody else
 * holds its storage, and so that tapes must watch it anew. A variant's gradient has the same
 * structure. A parameter or item whose gradient is NULL or an empty list sits this step out.
 * float16 and bfloat16 parameters have float32 moments.
 *
 * Errors: INVALID_ARGUMENT unless count is the optimizer's, the handles are distinct, and whatever
 * has a gradient is real, with that gradient's device, dtype and shape, and fits its earlier
 * moments; FAILED_PRECONDITION for a tensor that a fork could not bring along. If a GPU fails, or a
 * gradient on it was lost, the parameters before that one have stepped. */
accel_status accel_optimizer_step(accel_optimizer *optimizer, size_t count,
                                  accel_tensor *const *parameters, accel_tensor *const *gradients);

/* The same as one update of each variable that has a gradient. Steps that race all count.
 *
 * Errors: as above; FAILED_PRECONDITION for an unassigned variable. A failure changes nothing,
 * unless another writer clears or reshapes a named variable during the step, which then goes on
 * without it. */
accel_status accel_optimizer_step_variables(accel_optimizer *optimizer, size_t count,
                                            accel_variable *const *variables,
                                            accel_tensor *const *gradients);

ACCEL_END_DECLS

#endif
