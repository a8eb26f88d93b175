/* A backward pass, worked out in advance. It refers to nothing on the tape, so it runs without the
 * lock, while callbacks and other threads change the tape or even differentiate it. */
#ifndef ACCEL_TAPE_PLAN_H
#define ACCEL_TAPE_PLAN_H

#include "tape/closure.h"
#include "tape/sum.h"

/* Where the gradient of one tensor is summed. */
struct slot {
    struct sum sum;
    bool is_source;
};

struct step {
    struct closure *closure; /* retained; NULL once the step is over */
    struct slot *outputs;
    struct slot **inputs; /* NULL where the input leads to no source */
};

/* The arguments of accel_tape_gradients(). */
struct request {
    size_t target_count, source_count;
    accel_tensor *const *targets, *const *seeds, *const *sources;
    accel_unconnected unconnected;
};

struct plan {
    struct slot **targets; /* NULL where one leads to no source */
    struct slot **sources; /* NULL where one leads to no target */
    bool reads_variable;   /* whether some target depends on one */
    size_t units;          /* of its note */
    size_t step_count, slot_count;
    struct step *steps; /* each after those that consume its outputs */
    struct slot *slots;

    /* Room for the arguments of the widest step. */
    accel_tensor **output_gradients, **input_gradients;
    bool *needed;
};

/* Needs the graph's lock. It takes time linear in the entries that lead to the targets. */
struct plan *plan_new(accel_tape *tape, const struct request *request);

/* Releases the gradients and closures that remain. The lock must not be held. */
void plan_free(struct plan *plan);

#endif
