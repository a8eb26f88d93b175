/* A service's descriptors for poll and epoll. They are FIFOs, for the reasons in channel/poll.c. */
#include "call/service.h"

/* The handle's own descriptor of that FIFO, or -1. */
static int own_fifo(struct service *service, enum service_fifo fifo)
{
    const struct endpoint *end = &service->endpoint;
    if (fifo == FIFO_ANSWERS)
        return endpoint_keep_fifo(end, port_fifo_owner(end->port), 0, &service->fifo[fifo]);
    return endpoint_keep_fifo(end, end->index, fifo * ACCEL_SHM_POLLER_KINDS, &service->fifo[fifo]);
}

void service_ring_pollers(struct service *service, enum service_fifo fifo)
{
    int fd = own_fifo(service, fifo);
    if (fd >= 0)
        bell_ring_fifo(&service_bell(service, fifo)->pollers[0], fd);
    else /* out of descriptors, perhaps: let the daemon ring */
        endpoint_call(&service->endpoint, ACCEL_MSG_RING);
}

void service_rearm(struct service *service, enum service_fifo fifo, wait_condition *is_ready)
{
    if (!(atomic_load(&service->polled) & 1U << fifo))
        return;
    _Atomic uint32_t *pollers = &service_bell(service, fifo)->pollers[0];
    int fd = atomic_load(&service->fifo[fifo]);
    bell_arm_fifo(pollers, fd);
    if (is_ready(service))
        bell_ring_fifo(pollers, fd);
}

int service_poll(struct service *service, enum service_fifo fifo, wait_condition *is_ready)
{
    if (service_check(service) != ACCEL_OK)
        return -1;
    if (!(atomic_load(&service->polled) & 1U << fifo)) {
        if (endpoint_call(&service->endpoint, ACCEL_MSG_FIFO) != ACCEL_OK ||
            own_fifo(service, fifo) < 0)
            return -1;
        atomic_fetch_or(&service->polled, 1U << fifo);
        service_rearm(service, fifo, is_ready);
    }
    return atomic_load(&service->fifo[fifo]);
}
