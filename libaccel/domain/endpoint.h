/* An open name: what channel and variable handles have in common. */
#ifndef ACCEL_DOMAIN_ENDPOINT_H
#define ACCEL_DOMAIN_ENDPOINT_H

#include "domain/context.h"

struct endpoint {
    accel_context *context; /* retained */
    struct accel_shm_name *name;
    uint32_t index;
    uint32_t handle;
    uint32_t port; /* on a service */
};

/* Opens `name` as the rest of `request` says. */
accel_status endpoint_open(struct endpoint *endpoint, accel_context *context, const char *name,
                           const struct accel_msg_open *request);

/* Makes a request that takes only the endpoint's handle. */
accel_status endpoint_call(const struct endpoint *endpoint, enum accel_msg_type type);

/* Leaves the last error as it is. */
void endpoint_close(struct endpoint *endpoint);

#endif
