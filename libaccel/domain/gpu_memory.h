/* The memory that this process's GPUs can reach: GPU segments, which it maps on first use, and host
 * segments, which it registers. It lets go of each when the daemon recalls it for being idle.
 *
 * Call none of these inside a seat, or with the context's lock. */
#ifndef ACCEL_DOMAIN_GPU_MEMORY_H
#define ACCEL_DOMAIN_GPU_MEMORY_H

#include "domain/context.h"

/* The device pointer for `address`, which is in or at the end of a block that the caller holds on
 * that GPU device: a tensor's data, say. It is good while the block is held. A mapped segment needs
 * no call to the driver or the daemon.
 *
 * 0 on failure: UNAVAILABLE if this process cannot use the GPU; DATA_LOSS if the segment died with
 * a daemon. */
uint64_t gpu_address(const accel_device *device, const void *address);

/* Registers the host segment around `address`, in a block that the caller holds, so that copies
 * between it and any GPU are asynchronous. False, with no error set, if the caller must stage
 * instead: the pool's pinning is off, or the driver has refused, which is remembered. */
bool gpu_register_host(const accel_device *gpu_device, const void *address);

/* Registers whole pages of one of the domain's tables, which the daemon has allocated, until the
 * context ends. Repeating it with the same start only looks up the pointer, for that GPU. 0 on
 * failure. */
uint64_t gpu_register_table(const accel_device *gpu_device, void *start, uint64_t bytes);

/* Has the daemon see to it that a block which the caller holds, on any device, is never used again
 * once it is released. For work that may still be writing it. */
accel_status gpu_quarantine(accel_context *context, uint32_t record);

/* Takes everything back from the driver. No queued work may use any of it. */
void gpu_memory_close(accel_context *context);

/* For a fork's child: forgets everything, without a call to the driver. */
void gpu_memory_forget(accel_context *context);

#endif
