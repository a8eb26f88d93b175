/* Shorthands and custom ops for the suites that test tapes. */
#ifndef TESTS_TAPE_PROBES_H
#define TESTS_TAPE_PROBES_H

#include "tests/values.h"

#define LIST(...) ((accel_tensor *[]){__VA_ARGS__})

static inline accel_tape *watching(accel_tensor *x, unsigned flags)
{
    accel_tape *tape = accel_tape_begin(context, flags);
    assert_ok(accel_tape_watch(tape, x));
    return tape;
}

static inline accel_tensor *gradient(accel_tape *tape, accel_tensor *target, accel_tensor *source)
{
    accel_tensor *result;
    assert_ok(accel_tape_gradient(tape, target, 1, &source, &result));
    return result;
}

#define assert_value(tensor, expected) ck_assert_double_eq(value(tensor), expected)

/* A probe is a custom identity op with a one-letter name. It logs that letter when its backward
 * function runs, and the capital when its deleter does. Backward, `f` fails and `n` answers none.
 */
static char events[64];
static char letters[] = "abcdefghijklmnopqrstuvwxyz";

static inline void log_event(int letter)
{
    events[strlen(events)] = (char)letter;
}

static inline accel_status probe_backward(void *state, accel_tensor *const *output_gradients,
                                          const bool *needed, accel_tensor **input_gradients)
{
    char letter = *(char *)state;
    log_event(letter);
    require(needed[0]);
    input_gradients[0] = letter == 'n' ? NULL : accel_identity(output_gradients[0]);
    return letter == 'f' ? ACCEL_DATA_LOSS : ACCEL_OK;
}

static inline void probe_deleter(void *state)
{
    log_event(*(char *)state - 'a' + 'A');
    accel_relu(NULL); /* which must neither reach a scope nor replace the caller's error */
}

static inline accel_status record_probe(char letter, accel_tensor *x, accel_tensor *y)
{
    char name[] = {letter, '\0'};
    return accel_tape_record(name, 1, &x, 1, &y, probe_backward, &letters[letter - 'a'],
                             probe_deleter);
}

static inline accel_tensor *probe(char letter, accel_tensor *x)
{
    accel_tensor *y = accel_tensor_share(x);
    assert_ok(record_probe(letter, x, y));
    return y;
}

#define assert_events(expected) ck_assert_str_eq(events, expected)

/* Recomputes x * x on a tape of its own, from a saved x. */
static inline accel_status recompute_backward(void *saved, accel_tensor *const *output_gradients,
                                              const bool *needed, accel_tensor **input_gradients)
{
    (void)needed;
    accel_tape *tape = watching(saved, 0);
    accel_tensor_release(accel_neg(saved));
    accel_tensor *y = accel_mul(saved, saved), *slope = gradient(tape, y, saved);
    input_gradients[0] = accel_mul(output_gradients[0], slope);
    accel_tensor_release(slope);
    accel_tensor_release(y);
    accel_tape_free(tape);
    return ACCEL_OK;
}

static inline void release_state(void *tensor)
{
    accel_tensor_release(tensor);
}

#endif
