/* Opening and closing a service. */
#include "call/service.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sized.h"

static accel_status check_options(enum accel_shm_side side, const accel_service_options *options)
{
    const uint64_t for_clients = ACCEL_SERVICE_KEEP_OPEN | ACCEL_SERVICE_MUST_EXIST;
    uint64_t known = ACCEL_SERVICE_NO_SPIN | (side == CLIENTS ? for_clients : 0);
    if ((options->flags & ~known) || options->reserved != 0)
        return fail(ACCEL_INVALID_ARGUMENT,
                    "the flags %#llx or the reserved field do not suit a %s",
                    (unsigned long long)options->flags, side == CLIENTS ? "client" : "server");
    if (options->spin_ns < ACCEL_FOREVER)
        return fail(ACCEL_INVALID_ARGUMENT, "spin_ns is %lld; use 0 or more, or ACCEL_FOREVER",
                    (long long)options->spin_ns);
    return ACCEL_OK; /* the daemon, which must anyway, checks the capacity */
}

static accel_status join(struct service *service, accel_context *context, const char *name,
                         uint32_t capacity)
{
    struct accel_msg_open request = {
        .kind = ACCEL_SHM_SERVICE, .roles = 1U << service->side, .capacity = capacity};
    if (endpoint_open(&service->endpoint, context, name, &request) != ACCEL_OK)
        return error_status();
    struct accel_shm_name *shared = service->endpoint.name;
    char *slots = context->region.heap + shared->ring_offset;
    service->submissions = (struct ring){(accel_shm_slot *)slots, shared->cursor, shared->capacity};
    service->calls = calls_after(&service->submissions);
    service->port = region_port(&context->region, service->endpoint.port);
    pthread_mutex_init(&service->lock, NULL);
    return ACCEL_OK;
}

static void close_fifos(struct service *service)
{
    for (int fifo = 0; fifo < SERVICE_FIFOS; fifo++) {
        int fd = atomic_exchange(&service->fifo[fifo], -1);
        close_fd(&fd);
    }
    atomic_store(&service->polled, 0);
}

static void set_up(struct service *service, const char *name, const accel_service_options *options)
{
    snprintf(service->name, sizeof service->name, "%s", name);
    service->flags = options->flags;
    if (options->flags & ACCEL_SERVICE_NO_SPIN)
        waiter_init_fixed(&service->waiter, 0);
    else if (options->spin_ns != 0)
        waiter_init_fixed(&service->waiter, options->spin_ns);
    else
        waiter_init_adaptive(&service->waiter);
    for (int fifo = 0; fifo < SERVICE_FIFOS; fifo++)
        atomic_init(&service->fifo[fifo], -1);
    atomic_init(&service->forks, process_forks);
}

void *service_open(size_t size, accel_context *context, const char *name, enum accel_shm_side side,
                   const accel_service_options *options)
{
    accel_service_options known;
    if (sized_read(&known, sizeof known, options) != ACCEL_OK ||
        check_options(side, &known) != ACCEL_OK)
        return NULL;
    struct service *service = calloc(1, size);
    if (!service) {
        (void)fail_no_memory();
        return NULL;
    }
    service->side = side;
    if (join(service, context, name, known.capacity) != ACCEL_OK) {
        free(service);
        return NULL;
    }
    set_up(service, name, &known);
    return service;
}

/* A child inherits no port: one that never serves must not keep a dead server's callers waiting. */
accel_status service_rejoin(struct service *service)
{
    accel_status status = ACCEL_OK;
    fork_forbid(); /* as a lock that no fork can have left held */
    if (atomic_load(&service->forks) != process_forks) {
        accel_context *context = service_context(service);
        status = join(service, context, service->name, service->submissions.capacity);
        if (status == ACCEL_OK) {
            context_drop(context); /* for the parent's endpoint */
            close_fifos(service);
            atomic_store_explicit(&service->forks, process_forks, memory_order_release);
        }
    }
    fork_allow();
    return status;
}

void service_close(struct service *service)
{
    close_fifos(service);
    endpoint_close(&service->endpoint);
    free(service);
}

accel_status service_explain_wait(const struct service *service, accel_status status,
                                  const char *wanted, int64_t timeout_ns)
{
    if (status == ACCEL_UNAVAILABLE)
        return link_check_running(&service_context(service)->link);
    if (status == ACCEL_INTERRUPTED)
        return fail(status, "the wait on the service %s was interrupted",
                    quoted(service->name).text);
    return fail(status, "the service %s has no %s after %lld ns", quoted(service->name).text,
                wanted, (long long)timeout_ns);
}
