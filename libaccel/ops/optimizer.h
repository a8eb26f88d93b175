/* An optimizer's state. A step first prepares every parameter, which gets all the memory that it
 * needs, so that a failure changes nothing. Errors are set but not reported. */
#ifndef ACCEL_OPS_OPTIMIZER_H
#define ACCEL_OPS_OPTIMIZER_H

#include <accel/optimizer.h>

#include "kernels/update.h"
#include "variable/leaves.h"
#include "variable/write.h"

/* What is kept for one dense tensor of a parameter. */
struct leaf_state {
    accel_tensor *moments[UPDATE_MAX_MOMENTS]; /* NULL before its first step */
    uint64_t steps;
    /* During a step, where they are needed: moments that nobody else holds, and row-major copies.
     */
    accel_tensor *fresh[UPDATE_MAX_MOMENTS], *dense_gradient, *dense_value;
};

struct parameter {
    struct leaf_state *states;
    size_t state_count;
    bool has_stepped; /* and so its number of leaves is settled */

    /* During a step. */
    const void *identity; /* equal for parameters that are the same */
    uint64_t lock_rank;
    accel_tensor *gradient;
    struct leaves leaves;
    bool has_work;        /* some leaf has a gradient */
    accel_tensor *result; /* the parameter's next value, unless all of it changes in place */
    struct variable_write write;
    bool has_lost_race;
};

struct accel_optimizer {
    enum update_rule rule;
    bool is_nesterov;
    double learning_rate, weight_decay, epsilon;
    double betas[UPDATE_MAX_MOMENTS]; /* the first is SGD's momentum */
    size_t count;
    struct parameter **order; /* of locking */
    struct parameter parameters[];
};

/* Which of a value's storage a step may write. */
enum reuse { REUSE_NOTHING, REUSE_EXCLUSIVE, REUSE_ALIASED_TOO };

/* Gets ready to step `value` by the parameter's gradient. parameter_finish() must follow. */
accel_status parameter_prepare(const accel_optimizer *optimizer, struct parameter *parameter,
                               accel_tensor *value, enum reuse reuse);

/* Computes the step. After a lost race the moments already have it, so it moves only the value.
 * Only a GPU can fail at this. */
accel_status parameter_apply(const accel_optimizer *optimizer, struct parameter *parameter);

/* Releases all that preparing made and applying has not kept. */
void parameter_finish(struct parameter *parameter);

void parameter_free(struct parameter *parameter);

#endif
