/* A service's descriptors for poll and epoll. They are FIFOs, for the reasons in channel/poll.c. */
#include <unistd.h>

#include "call/service.h"

int service_open_fifo(const struct service *service, uint32_t owner, unsigned number)
{
    const struct link *link = &service_context(service)->link;
    int folder;
    if (runtime_open(&link->folder, &folder) != ACCEL_OK)
        return -1;
    int fd = runtime_open_fifo(folder, link->domain, owner, number);
    if (fd < 0)
        error_set_errno("cannot open the service's FIFO in %s", link->folder.path);
    close(folder);
    return fd;
}

/* The handle's own descriptor of that FIFO, or -1. */
static int own_fifo(struct service *service, enum service_fifo fifo)
{
    int known = atomic_load(&service->fifo[fifo]);
    if (known >= 0)
        return known;
    int fd =
        fifo == FIFO_ANSWERS
            ? service_open_fifo(service, port_fifo_owner(service->endpoint.port), 0)
            : service_open_fifo(service, service->endpoint.index, fifo * ACCEL_SHM_POLLER_KINDS);
    if (fd < 0 || atomic_compare_exchange_strong(&service->fifo[fifo], &known, fd))
        return fd;
    close(fd);
    return known;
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
