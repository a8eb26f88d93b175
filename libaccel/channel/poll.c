/* A channel's descriptors for poll and epoll.
 *
 * Each side has a FIFO in the runtime folder. Unlike an eventfd, any member can open it without the
 * daemon's help, and it survives the daemon. It is written only while a poller has armed the bell.
 */
#include <unistd.h>

#include "channel/channel.h"

/* The side's FIFO, which the daemon has made, or -1. */
static int open_fifo(accel_channel *channel, enum accel_shm_side side)
{
    const struct link *link = &channel->endpoint.context->link;
    int folder;
    int known = atomic_load(&channel->fifo[side]);
    if (known >= 0 || runtime_open(&link->folder, &folder) != ACCEL_OK)
        return known;
    int fifo = runtime_open_fifo(folder, link->domain, channel->endpoint.index, side);
    if (fifo < 0)
        error_set_errno("cannot open the channel's FIFO in %s", link->folder.path);
    close(folder);
    if (fifo < 0 || atomic_compare_exchange_strong(&channel->fifo[side], &known, fifo))
        return fifo;
    close(fifo);
    return known;
}

void channel_ring_pollers(accel_channel *channel, enum accel_shm_side side)
{
    int fifo = open_fifo(channel, side);
    if (fifo >= 0)
        bell_ring_fifo(&channel->endpoint.name->bell[side], fifo);
    else /* out of descriptors, perhaps: let the daemon ring */
        endpoint_call(&channel->endpoint, ACCEL_MSG_RING);
}

void channel_rearm_pollers(accel_channel *channel, enum accel_shm_side side)
{
    if (!(atomic_load(&channel->polled_roles) & 1U << side))
        return;
    bell_arm_fifo(&channel->endpoint.name->bell[side], atomic_load(&channel->fifo[side]));
    if (channel_is_ready(channel, side))
        channel_ring_pollers(channel, side);
}

static accel_status start_polling(accel_channel *channel, enum accel_shm_side side)
{
    accel_status status = channel_check(channel, side);
    if (status != ACCEL_OK || (atomic_load(&channel->polled_roles) & 1U << side))
        return status;
    if (endpoint_call(&channel->endpoint, ACCEL_MSG_FIFO) != ACCEL_OK ||
        open_fifo(channel, side) < 0)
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
    return report(__func__, status) == ACCEL_OK ? atomic_load(&channel->fifo[side]) : -1;
}
