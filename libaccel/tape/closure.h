/* One recorded op's backward function with its state, shared by every tape that recorded it. */
#ifndef ACCEL_TAPE_CLOSURE_H
#define ACCEL_TAPE_CLOSURE_H

#include <accel/tape.h>

#include "tensor/tensor.h"

/* What remains of an input or output, and what its gradient must match. */
struct form {
    accel_dtype dtype;
    int ndim;
    const int64_t *shape;
};

/* Which item of which variant an op took out. */
struct item_place {
    accel_tensor *variant;
    size_t index;
};

/* Adds the gradient of an op's first input to `total`, which has its form and may be written in
 * place. No tape is told. */
typedef accel_status closure_accumulate_fn(void *state, const accel_tensor *output_gradient,
                                           accel_tensor *total);

struct closure {
    const char *op;
    accel_backward_fn *backward;
    /* May be NULL. For an op with one output, that picks part of its only differentiable input, and
     * whose gradient would be mostly zeros. */
    closure_accumulate_fn *accumulate;
    void *state;
    void (*deleter)(void *state);  /* may be NULL */
    const struct item_place *item; /* if set, the gradient is of that item of the one input */
    size_t input_count, output_count;
    _Atomic size_t
        references; /* the acq_rel decrement pairs with itself and with closure_drop()'s load */
    struct closure *next_due;
    size_t units;        /* of its note */
    struct form forms[]; /* the inputs, then the outputs */
};

/* A closure with one reference and no deleter, whose state is `state_bytes` of its own memory. `op`
 * must outlive it. */
struct closure *closure_new(const char *op, size_t input_count, accel_tensor *const *inputs,
                            size_t output_count, accel_tensor *const *outputs,
                            accel_backward_fn *backward, size_t state_bytes);

static inline void closure_retain(struct closure *closure)
{
    atomic_fetch_add_explicit(&closure->references, 1, memory_order_relaxed);
}

/* Only queues the deleter, for this thread's next closure_delete_due(), so a lock may be held. */
void closure_drop(struct closure *closure);

extern THREAD_LOCAL struct closure *closures_due;

void closure_delete_each_due(void);

/* Runs the queued deleters outside any scope, the latest first, and frees their closures. Inside a
 * deleter it leaves them to the outer call, so a chain of deleters that release tensors is a loop.
 */
static inline void closure_delete_due(void)
{
    if (closures_due)
        closure_delete_each_due();
}

/* Runs, by the same rules, the deleter of an op that never got a closure. */
void closure_delete_state(void (*deleter)(void *state), void *state);

#endif
