/* The descriptors of GPU segments, each with its window of offsets, and the domain's GPUs.
 *
 * Holding a descriptor keeps the memory alive. The daemon never loads CUDA, and so cannot tell
 * whether one is what a member says it is. */
#ifndef ACCELD_WINDOWS_H
#define ACCELD_WINDOWS_H

#include "daemon/acceld/ids.h"
#include "daemon/acceld/store.h"
#include "shm/segment.h"

struct windows {
    struct store *store;
    struct ids ids;
    uint32_t count;
    uint32_t limit;
    uint32_t segment[ACCEL_SHM_MAX_WINDOWS];
    int descriptor[ACCEL_SHM_MAX_WINDOWS]; /* -1 after a takeover, until a member brings it */
    uint32_t gpu_count;
};

accel_status windows_open(struct windows *windows, struct store *store);
void windows_close(struct windows *windows);

/* The domain's number for a GPU, which is added if it is new. */
accel_status windows_number_gpu(struct windows *windows, const struct accel_shm_uuid *uuid,
                                uint32_t *number);

/* An unused window, without taking it. */
accel_status windows_find(struct windows *windows, uint32_t *window);

/* Takes the window that starts at an untrusted offset, with no descriptor yet, if it is unused. */
bool windows_take_at(struct windows *windows, uint64_t offset, uint32_t segment);
void windows_give(struct windows *windows, uint32_t window);

/* Gives a window that has no descriptor a copy of one that a member has sent. */
accel_status windows_hold(struct windows *windows, uint32_t window, int descriptor);

#endif
