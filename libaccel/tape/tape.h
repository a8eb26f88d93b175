/* Recording, as the later layers see it. Errors are set but not reported. */
#ifndef ACCEL_TAPE_TAPE_H
#define ACCEL_TAPE_TAPE_H

#include "kernels/dtypes.h"
#include "tape/graph.h"

/* At least the number of tapes recording this thread: more if another thread ended one. */
extern THREAD_LOCAL unsigned tape_recording;

/* All that an op pays while no tape records. */
static inline bool tape_may_record(void)
{
    return unlikely(tape_recording > 0);
}

static inline bool tape_can_track(accel_dtype dtype)
{
    return !dtype_in(dtype, DTYPES_INTEGRAL);
}

/* True if a tape that is recording this thread tracks the tensor. It takes no lock, so while some
 * tape records this thread it is also true of what only other tapes track. */
static inline bool tape_is_recorded(const accel_tensor *tensor)
{
    const struct identity *identity = tape_may_record() ? identity_of(tensor) : NULL;
    return identity && atomic_load_explicit(&identity->nodes, memory_order_relaxed);
}

static inline bool tape_any_is_recorded(size_t count, accel_tensor *const *tensors)
{
    for (size_t i = 0; tape_may_record() && i < count; i++)
        if (tape_is_recorded(tensors[i]))
            return true;
    return false;
}

/* As accel_tape_save(). */
accel_tensor *tape_save(accel_tensor *tensor);

/* As accel_tape_record(). It takes over the caller's reference to the closure, even if it fails. */
accel_status tape_record(struct closure *closure, accel_tensor *const *inputs,
                         accel_tensor *const *outputs);

/* The same for one output, a new handle that has not left the library, at less cost. */
accel_status tape_record_new(struct closure *closure, accel_tensor *const *inputs,
                             accel_tensor *output);

/* The rest is for this layer, under the graph's lock. */

/* Stops the tape and forgets all, until it is reset. */
void tape_use_up(accel_tape *tape);

/* Watches a variable's source on each tape that records this thread and does so unasked. */
accel_status tape_watch_variable(accel_tensor *source);

#endif
