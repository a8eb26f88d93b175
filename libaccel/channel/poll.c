/* A channel's descriptors for poll and epoll.
 *
 * Each is a FIFO in the runtime folder. Unlike an eventfd, any member can open it without the
 * daemon's help, and it survives the daemon. It is written only while a poller has armed the bell.
 */
#include <unistd.h>

#include "channel/channel.h"

/* The FIFO that this handle polls for that side. */
static unsigned own_fifo(const accel_channel *channel, enum accel_shm_side side)
{
    return side * ACCEL_SHM_POLLER_KINDS + channel->keeps_open;
}

/* The descriptor of a FIFO that the daemon has made, or -1. */
static int open_fifo(accel_channel *channel, unsigned fifo)
{
    const struct link *link = &channel->endpoint.context->link;
    int folder;
    int known = atomic_load(&channel->fifo[fifo]);
    if (known >= 0 || runtime_open(&link->folder, &folder) != ACCEL_OK)
        return known;
    int fd = runtime_open_fifo(folder, link->domain, channel->endpoint.index, fifo);
    if (fd < 0)
        error_set_errno("cannot open the channel's FIFO in %s", link->folder.path);
    close(folder);
    if (fd < 0 || atomic_compare_exchange_strong(&channel->fifo[fifo], &known, fd))
        return fd;
    close(fd);
    return known;
}

void channel_ring_pollers(accel_channel *channel, enum accel_shm_side side)
{
    for (unsigned kind = 0; kind < ACCEL_SHM_POLLER_KINDS; kind++) {
        unsigned fifo = side * ACCEL_SHM_POLLER_KINDS + kind;
        _Atomic uint32_t *pollers = bell_pollers(channel->endpoint.name->bell, fifo);
        if (!bell_is_armed(pollers))
            continue;
        int fd = open_fifo(channel, fifo);
        if (fd >= 0)
            bell_ring_fifo(pollers, fd);
        else /* out of descriptors, perhaps: let the daemon ring */
            endpoint_call(&channel->endpoint, ACCEL_MSG_RING);
    }
}

void channel_rearm_pollers(accel_channel *channel, enum accel_shm_side side)
{
    if (!(atomic_load(&channel->polled_roles) & 1U << side))
        return;
    unsigned fifo = own_fifo(channel, side);
    _Atomic uint32_t *pollers = bell_pollers(channel->endpoint.name->bell, fifo);
    int fd = atomic_load(&channel->fifo[fifo]);
    bell_arm_fifo(pollers, fd);
    if (channel_is_ready(channel, side))
        bell_ring_fifo(pollers, fd);
}

static accel_status start_polling(accel_channel *channel, enum accel_shm_side side)
{
    accel_status status = channel_check(channel, side);
    if (status != ACCEL_OK || (atomic_load(&channel->polled_roles) & 1U << side))
        return status;
    if (endpoint_call(&channel->endpoint, ACCEL_MSG_FIFO) != ACCEL_OK ||
        open_fifo(channel, own_fifo(channel, side)) < 0)
        return error_status();
    atomic_fetch_or(&channel->polled_roles, 1U << side);
    channel_rearm_pollers(channel, side);
    return ACCEL_OK;
}

int accel_channel_fd(accel_channel *channel, unsigned role)
{
    if (REPORT_IF_NULL(channel))
        return -1;
    enum accel_shm_side side = role == ACCEL_SEND ? ACCEL_SHM_SENDERS : ACCEL_SHM_RECEIVERS;
    accel_status status =
        role == ACCEL_SEND || role == ACCEL_RECV
            ? start_polling(channel, side)
            : fail(ACCEL_INVALID_ARGUMENT, "role is %u; use ACCEL_SEND or ACCEL_RECV", role);
    if (report(__func__, status) != ACCEL_OK)
        return -1;
    return atomic_load(&channel->fifo[own_fifo(channel, side)]);
}
