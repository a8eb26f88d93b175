/* A channel's descriptors for poll and epoll.
 *
 * Each is a FIFO in the runtime folder. Unlike an eventfd, any member can open it without the
 * daemon's help, and it survives the daemon. It is written only while a poller has armed the bell.
 */
#include <fcntl.h>
#include <unistd.h>

#include "channel/broadcast.h"

/* The FIFO that this handle polls for that side. Handles that share one must agree on when they are
 * ready, and for a broadcast's senders that depends on their overflow. */
static unsigned own_fifo(const accel_channel *channel, enum accel_shm_side side)
{
    bool kind = channel->broadcast && side == ACCEL_SHM_SENDERS
                    ? channel->broadcast->overflow == ACCEL_OVERFLOW_DROP_OLDEST
                    : channel->keeps_open;
    return side * ACCEL_SHM_POLLER_KINDS + kind;
}

static void ring_if_armed(accel_channel *channel, uint32_t name, unsigned fifo, _Atomic int *kept)
{
    struct accel_shm_bell *bells = region_name(&channel->endpoint.context->region, name)->bell;
    _Atomic uint32_t *pollers = bell_pollers(bells, fifo);
    if (!bell_is_armed(pollers))
        return;
    int fd = endpoint_keep_fifo(&channel->endpoint, name, fifo, kept);
    if (fd >= 0)
        bell_ring_fifo(pollers, fd);
    else /* out of descriptors, perhaps: let the daemon ring */
        endpoint_call(&channel->endpoint, ACCEL_MSG_RING);
}

void channel_ring_pollers(accel_channel *channel, enum accel_shm_side side)
{
    for (unsigned kind = 0; kind < ACCEL_SHM_POLLER_KINDS; kind++) {
        unsigned fifo = side * ACCEL_SHM_POLLER_KINDS + kind;
        ring_if_armed(channel, channel->endpoint.index, fifo, &channel->fifo[fifo]);
    }
}

void broadcast_ring_pollers(accel_channel *channel, const struct subscription *subscription)
{
    uint32_t position = subscription->name->position;
    for (unsigned kind = 0; kind < ACCEL_SHM_POLLER_KINDS; kind++) {
        _Atomic int once = -1;
        ring_if_armed(
            channel, subscription->index, ACCEL_SHM_RECEIVERS * ACCEL_SHM_POLLER_KINDS + kind,
            position < BROADCAST_KEPT_FIFOS ? &channel->broadcast->fifos[position][kind] : &once);
        if (once >= 0)
            close(once);
    }
}

void channel_rearm_pollers(accel_channel *channel, enum accel_shm_side side)
{
    if (!(atomic_load(&channel->polled_roles) & 1U << side))
        return;
    unsigned fifo = own_fifo(channel, side);
    _Atomic uint32_t *pollers = bell_pollers(channel_end(channel, side)->name->bell, fifo);
    int fd = atomic_load(&channel->fifo[fifo]);
    bell_arm_fifo(pollers, fd);
    if (channel->broadcast && side == ACCEL_SHM_SENDERS ? broadcast_can_send(channel)
                                                        : channel_is_ready(channel, side))
        bell_ring_fifo(pollers, fd);
}

accel_status broadcast_renew_polling(accel_channel *channel)
{
    const struct endpoint *end = channel_end(channel, ACCEL_SHM_RECEIVERS);
    unsigned fifo = own_fifo(channel, ACCEL_SHM_RECEIVERS);
    int inherited = atomic_load(&channel->fifo[fifo]);
    if (inherited < 0)
        return ACCEL_OK;
    int fd = endpoint_call(end, ACCEL_MSG_FIFO) == ACCEL_OK
                 ? endpoint_open_fifo(end, end->index, fifo)
                 : -1;
    if (fd < 0)
        return error_status();
    accel_status status = dup3(fd, inherited, O_CLOEXEC) < 0
                              ? fail_errno("cannot replace the channel's descriptor")
                              : ACCEL_OK;
    close(fd);
    if (status == ACCEL_OK)
        channel_rearm_pollers(channel, ACCEL_SHM_RECEIVERS);
    return status;
}

static accel_status start_polling(accel_channel *channel, enum accel_shm_side side)
{
    accel_status status =
        channel->broadcast ? broadcast_check(channel, side) : channel_check(channel, side);
    if (status != ACCEL_OK || (atomic_load(&channel->polled_roles) & 1U << side))
        return status;
    const struct endpoint *end = channel_end(channel, side);
    unsigned fifo = own_fifo(channel, side);
    if (endpoint_call(end, ACCEL_MSG_FIFO) != ACCEL_OK ||
        endpoint_keep_fifo(&channel->endpoint, end->index, fifo, &channel->fifo[fifo]) < 0)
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
