/* A backward pass, worked out in advance. It refers to nothing on the tape, so it runs without the
 * lock, while callbacks and other threads change the tape or even differentiate it. */
#ifndef ACCEL_TAPE_PLAN_H
#define ACCEL_TAPE_PLAN_H

#include "tape/closure.h"

/* Where the gradient of one tensor is summed. */
struct slot {
    accel_tensor *gradient; /* NULL until some arrives */
    bool is_source;
};

struct step {
    struct closure *closure; /* retained; NULL once the step is over */
    struct slot *outputs;
    struct slot **inputs; /* NULL where the input leads to no source */
};

struct plan {
    struct slot *target;   /* NULL if it leads to no source */
    struct slot **sources; /* NULL where one does not lead to the target */
    size_t step_count, slot_count;
    struct step *steps; /* each after those that consume its outputs */
    struct slot *slots;

    /* Room for the arguments of the widest step. */
    accel_tensor **output_gradients, **input_gradients;
    bool *needed;
};

/* Needs the graph's lock. It takes time linear in the entries that lead to the target. */
struct plan *plan_new(accel_tape *tape, const accel_tensor *target, size_t count,
                      accel_tensor *const *sources);

/* Releases the gradients and closures that remain. The lock must not be held. */
void plan_free(struct plan *plan);

#endif
