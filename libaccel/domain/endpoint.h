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

/* A new descriptor, for the caller to close, of a FIFO that the daemon has made for a name or a
 * port. -1 on failure. */
int endpoint_open_fifo(const struct endpoint *endpoint, uint32_t owner, unsigned fifo);

/* The same, but it is opened once, and stays in *kept, which starts as -1. The CAS that sets that
 * pairs with other threads' loads. */
int endpoint_keep_fifo(const struct endpoint *endpoint, uint32_t owner, unsigned fifo,
                       _Atomic int *kept);

/* Leaves the last error as it is. */
void endpoint_close(struct endpoint *endpoint);

#endif
