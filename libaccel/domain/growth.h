/* Asking the daemon for memory, and making the GPU segments that it cannot. */
#ifndef ACCEL_DOMAIN_GROWTH_H
#define ACCEL_DOMAIN_GROWTH_H

#include "domain/context.h"

/* Has more blocks carved for `bytes`, in a pool that may have ACCEL_SHM_BUCKET_CELLS added. */
accel_status context_grow(accel_context *context, uint32_t pool, uint64_t bytes);

/* Adds a segment that stays while this process is a member, and makes it ready for use here. */
accel_status device_reserve(const accel_device *device, uint64_t bytes);

#endif
