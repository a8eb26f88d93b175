/* Memory on a GPU that processes share by descriptor. The GPU is open in each of these. */
#ifndef ACCEL_CUDA_MAPPING_H
#define ACCEL_CUDA_MAPPING_H

#include "cuda/gpu.h"

/* Makes memory that only the descriptor keeps alive. `bytes` is a multiple of the granularity. */
accel_status mapping_create(const struct gpu *gpu, uint64_t bytes, int *descriptor);

/* Maps all of it for that GPU to read and write. The descriptor stays the caller's. */
accel_status mapping_open(const struct gpu *gpu, int descriptor, uint64_t bytes,
                          CUdeviceptr *address);

/* No queued work may use it. */
void mapping_close(const struct gpu *gpu, CUdeviceptr address, uint64_t bytes);

#endif
