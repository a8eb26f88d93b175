/* Host function: a callback that is used as an op.
 *
 * Its pointer means something only in this process, so it always runs here, in the calling thread,
 * on host tensors, and outside every scope and device scope. */
#ifndef ACCEL_HOST_FUNCTION_H
#define ACCEL_HOST_FUNCTION_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_host_function accel_host_function;

/* The tensors of one call. They are borrowed, and the inputs are on the host. Later releases may
 * add fields. */
typedef struct accel_host_call {
    size_t input_count;
    accel_tensor *const *inputs;
    size_t output_count;
    accel_tensor *const *outputs; /* NULL until the function has made them */
} accel_host_call;

/* Stores a new handle in each of outputs[], which start as NULL. The library takes over whatever it
 * stores, even if it fails. If an accel call fails inside it, that error's text is kept. */
typedef accel_status accel_host_fn(void *state, const accel_host_call *call,
                                   accel_tensor **outputs);

/* As accel_backward_fn, with the call that is differentiated and with gradients on the host. Where
 * it computes with ops, it has derivatives of its own. */
typedef accel_status accel_host_gradient_fn(void *state, const accel_host_call *call,
                                            accel_tensor *const *output_gradients,
                                            const bool *needed, accel_tensor **input_gradients);

typedef struct accel_host_function_options {
    size_t size;
    accel_host_gradient_fn *gradient; /* without one, no gradient flows through the function */
    /* Runs once, as a tape's deleters do, when the function is freed and no tape has a call. */
    void (*deleter)(void *state);
} accel_host_function_options;

/* Makes an op of a callback. The caller frees the result; on failure, the state stays the caller's.
 * The name, which is for errors and profiles, is copied. */
accel_host_function *accel_host_function_new(const char *name, accel_host_fn *callback, void *state,
                                             const accel_host_function_options *options);

/* Gives up the caller's handle. The state lasts until no tape has a call of the function. */
void accel_host_function_free(accel_host_function *function);

/* Brings the inputs to the host as accel_to_host() does, and runs the function. Stores a new handle
 * in each of outputs[] or, on failure, NULL. Tapes record it if it has a gradient, and never the
 * ops that it runs; each input's gradient goes back to that input's device.
 *
 * Errors: the function's status; INVALID_ARGUMENT if it leaves an output NULL, or stores a handle
 * that is not a new one. */
accel_status accel_host_function_call(accel_host_function *function, size_t input_count,
                                      accel_tensor *const *inputs, size_t output_count,
                                      accel_tensor **outputs);

/* The same for one output, which it returns as an op does. */
accel_tensor *accel_host_function_apply(accel_host_function *function, size_t input_count,
                                        accel_tensor *const *inputs);

ACCEL_END_DECLS

#endif
