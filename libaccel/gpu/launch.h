/* Launching the library's kernels, all of which are loaded when a GPU first needs one. */
#ifndef ACCEL_GPU_LAUNCH_H
#define ACCEL_GPU_LAUNCH_H

#include "gpu/layout.h"
#include "gpu/work.h"

enum gpu_kernel {
#define NUMBER_KERNEL(name) KERNEL_##name,
    GPU_KERNELS(NUMBER_KERNEL)
#undef NUMBER_KERNEL
        KERNEL_LIMIT
};

/* Loads them now, since a load may block behind a stream that is waiting. If that fails, the
 * first launch says why. */
void gpu_preload_kernels(const struct gpu *gpu);

/* Queues a kernel that has work for this many threads, at least one. It may get fewer, and loop. */
accel_status gpu_launch(const struct gpu_work *work, enum gpu_kernel kernel, int64_t threads,
                        const void *parameters);

/* Queues a move whose rows have yet to be packed, by the kernel that suits its strides. */
accel_status gpu_move(const struct gpu_work *work, struct move_parameters *move);

#endif
