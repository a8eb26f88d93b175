/* Recording, as the later layers see it. Errors are set but not reported. */
#ifndef ACCEL_TAPE_TAPE_H
#define ACCEL_TAPE_TAPE_H

#include "kernels/dtypes.h"
#include "tape/closure.h"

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

static inline bool tensor_is_among(const accel_tensor *tensor, size_t count,
                                   accel_tensor *const *tensors)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i] == tensor)
            return true;
    return false;
}

/* Whether a tape that is recording this thread tracks the tensor. */
bool tape_is_recorded(const accel_tensor *tensor);

/* As accel_tape_save(). */
accel_tensor *tape_save(accel_tensor *tensor);

/* As accel_tape_record(). It takes over the caller's reference to the closure, even if it fails. */
accel_status tape_record(struct closure *closure, accel_tensor *const *inputs,
                         accel_tensor *const *outputs);

/* Within the layer, and under the graph's lock. */
void tape_stop_recording(accel_tape *tape);

#endif
