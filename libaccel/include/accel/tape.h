/* Tape: reverse-mode differentiation of the ops that one thread runs.
 *
 *     accel_tape *tape = accel_tape_begin(context, 0);
 *     accel_tape_watch(tape, x);
 *     accel_tensor *y = accel_mul(x, x), *dx;
 *     accel_tape_gradient(tape, y, 1, &x, &dx);
 *     accel_tape_free(tape);
 *
 * A tape tracks handles, not storage: those it watches, and the results of ops on tracked ones.
 * Only floating-point, complex and variant tensors are tracked. A sharing copy is a stranger to it,
 * and so is a handle once mutated. It forgets an op as soon as no handle can lead to it. Any number
 * of tapes may record at once, and each records the others' backward passes.
 *
 * Reading a trainable variable watches it, and accel_variable_source() names it as a source.
 *
 * Making a variant and getting its items are recorded. Its gradient is a variant with the same
 * length and keys, in the same order, in which an empty list stands for an item that has none. */
#ifndef ACCEL_TAPE_H
#define ACCEL_TAPE_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_tape accel_tape;

/* Flags of accel_tape_begin() and accel_tape_new(). */
enum {
    /* Answers any number of gradient calls and, while recording, records its own backward pass. */
    ACCEL_TAPE_PERSISTENT = 1,
    /* Watches only the variables that accel_tape_watch() is given. */
    ACCEL_TAPE_NO_AUTO_WATCH = 2
};

/* A tape that records the calling thread's ops from now on. The caller frees it. INVALID_ARGUMENT
 * for an unknown flag. */
accel_tape *accel_tape_begin(accel_context *context, unsigned flags);

/* The same, but paused, and without keeping any context open. Every tape records the ops on tensors
 * of all contexts. */
accel_tape *accel_tape_new(unsigned flags);

/* Tracks the tensor. It changes nothing for one already tracked, or of an integer or bool dtype.
 * FAILED_PRECONDITION if the tape has ended or is used up. */
accel_status accel_tape_watch(accel_tape *tape, accel_tensor *tensor);

/* Stops recording. Tapes may end in any order. FAILED_PRECONDITION the second time. */
accel_status accel_tape_end(accel_tape *tape);

/* Leaves the ops that follow unrecorded, by this tape alone. FAILED_PRECONDITION if it is paused or
 * has ended. */
accel_status accel_tape_pause(accel_tape *tape);

/* Undoes a pause or an end: the tape records the calling thread, and still has its history.
 * FAILED_PRECONDITION if there was neither. */
accel_status accel_tape_resume(accel_tape *tape);

/* Forgets every op and watch. A tape that was used up no longer is: unless it is paused or has
 * ended, it records the calling thread. */
accel_status accel_tape_reset(accel_tape *tape);

/* What a source gets if no gradient reaches it. */
typedef enum accel_unconnected {
    ACCEL_UNCONNECTED_NONE = 0,  /* NULL */
    ACCEL_UNCONNECTED_ZEROS = 1, /* zeros of its dtype and shape, as does each item of a variant */
    ACCEL_UNCONNECTED_ERROR = 2  /* the call fails with NOT_FOUND, and says why */
} accel_unconnected;

/* Stores in gradients[i] the gradient, with respect to sources[i], of the sum over all targets of
 * their elements times their seeds': a new, row-major tensor of that source's dtype and shape. A
 * NULL seed, or NULL for them all, means ones. On failure it stores NULL in all. Once the backward
 * pass begins, a tape that is not persistent is used up: it forgets all and records nothing.
 *
 * Errors: FAILED_PRECONDITION if the tape is used up; INVALID_ARGUMENT for an unknown mode, a seed
 * unlike its target, a variant target without one, a gradient of the wrong dtype or shape from a
 * backward function, or two that accel_add() could not add without broadcasting; whatever a
 * backward function fails with. */
accel_status accel_tape_gradients(accel_tape *tape, size_t target_count,
                                  accel_tensor *const *targets, accel_tensor *const *seeds,
                                  size_t source_count, accel_tensor *const *sources,
                                  accel_unconnected unconnected, accel_tensor **gradients);

/* The same for one target, with no seed and ACCEL_UNCONNECTED_NONE. */
accel_status accel_tape_gradient(accel_tape *tape, accel_tensor *target, size_t count,
                                 accel_tensor *const *sources, accel_tensor **gradients);

/* Ends the tape if need be, and frees it with its entries. */
void accel_tape_free(accel_tape *tape);

/* A handle for a backward closure to keep, and its deleter to release. It has the tensor's storage,
 * or a copy if that is aliased. It has the tensor's identity too, so that higher derivatives stay
 * connected, but does not keep the tensor's own tape entry alive. No scope adopts it, since it must
 * outlive them. */
accel_tensor *accel_tape_save(accel_tensor *tensor);

/* A custom op's derivative. It borrows a gradient for each output: zeros where there was none, or
 * NULL for a variant. Where needed[i] is true it may store a new handle in input_gradients[i],
 * which starts as NULL. The tape takes over whatever it stores, even if it fails.
 *
 * A needed gradient left NULL means that none flows there. But if an accel call failed during the
 * function, the NULL is taken for that call's result, and the backward pass fails with its error
 * even though the function returns ACCEL_OK. */
typedef accel_status accel_backward_fn(void *state, accel_tensor *const *output_gradients,
                                       const bool *needed, accel_tensor **input_gradients);

/* Records a custom op on each of this thread's recording tapes that tracks an input. There it
 * replaces whatever ops made the outputs, so it can give them another gradient. The name is copied.
 *
 * Unless `deleter` is NULL, deleter(state) runs exactly once: at once if no tape wants the op or
 * this call fails, else in whichever thread makes it impossible to call `backward` again. Deleters
 * do not nest: one that falls due inside another runs when that one returns.
 *
 * Errors: INVALID_ARGUMENT if an output is also an input, is repeated, or is a saved handle. */
accel_status accel_tape_record(const char *op, size_t input_count, accel_tensor *const *inputs,
                               size_t output_count, accel_tensor *const *outputs,
                               accel_backward_fn *backward, void *state,
                               void (*deleter)(void *state));

ACCEL_END_DECLS

#endif
