/* Devices that users derive from a node or a GPU. A context's list of them only grows, and is read
 * without a lock. */
#ifndef ACCEL_DOMAIN_PADDED_DEVICE_H
#define ACCEL_DOMAIN_PADDED_DEVICE_H

#include <accel/padding.h>

#include "domain/context.h"

struct padded_device {
    accel_device device; /* with the base's pool and GPU, but no streams of its own */
    const accel_device *base;
    struct padded_device *next;
    uint32_t number; /* from 1, in the order of making */
    uint32_t pitch;  /* 0 for a user's function */
    uint64_t key;    /* as in accel_shm_padding */
    accel_padded_shape_fn *function;
    void *state;
    void (*deleter)(void *state);
};

static inline const struct padded_device *as_padded(const accel_device *device)
{
    return (const struct padded_device *)device;
}

/* What has the streams and threads, and a place in the context's array of devices. */
static inline const accel_device *device_base(const accel_device *device)
{
    return unlikely(device->is_padded) ? as_padded(device)->base : device;
}

/* The device that was derived from `base` with that key or, if there is none, `base`. */
const accel_device *padded_device_by_key(const accel_device *base, uint64_t key);

/* The device whose name is that of `base`, a '+' and `suffix`. NULL on failure. */
const accel_device *padded_device_by_name(const accel_device *base, const char *suffix);

/* Frees a list whose context has gone. */
void padded_devices_free(struct padded_device *newest);

#endif
