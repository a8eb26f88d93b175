/* Opening and closing channels, and their properties. */
#include "channel/channel.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/sized.h"
#include "channel/broadcast.h"

static accel_status check_options(unsigned roles, const accel_channel_options *options)
{
    const uint64_t known = ACCEL_CHANNEL_RESET | ACCEL_CHANNEL_KEEP_OPEN | ACCEL_CHANNEL_NO_SPIN |
                           ACCEL_CHANNEL_BROADCAST;
    if (roles == 0 || roles > (ACCEL_SEND | ACCEL_RECV))
        return fail(ACCEL_INVALID_ARGUMENT, "roles is %u; use ACCEL_SEND, ACCEL_RECV or both",
                    roles);
    if (options->flags & ~known)
        return fail(ACCEL_INVALID_ARGUMENT, "unknown flags in %#llx",
                    (unsigned long long)options->flags);
    if (options->spin_ns < ACCEL_FOREVER)
        return fail(ACCEL_INVALID_ARGUMENT, "spin_ns is %lld; use 0 or more, or ACCEL_FOREVER",
                    (long long)options->spin_ns);
    return ACCEL_OK; /* the daemon, which must anyway, checks the capacity and the overflow */
}

static void set_up(accel_channel *channel, unsigned roles, const accel_channel_options *options)
{
    struct accel_shm_name *name = channel->endpoint.name;
    char *slots = channel->endpoint.context->region.heap + name->ring_offset;
    channel->ring = (struct ring){(accel_shm_slot *)slots, name->cursor, name->capacity};
    channel->capacity = name->capacity;
    channel->roles = roles;
    channel->keeps_open = options->flags & ACCEL_CHANNEL_KEEP_OPEN;
    channel->drops_oldest = name->drops_oldest;
    if (options->flags & ACCEL_CHANNEL_NO_SPIN)
        waiter_init_fixed(&channel->waiter, 0);
    else if (options->spin_ns != 0)
        waiter_init_fixed(&channel->waiter, options->spin_ns);
    else
        waiter_init_adaptive(&channel->waiter);
    for (int fifo = 0; fifo < ACCEL_SHM_FIFOS; fifo++)
        atomic_init(&channel->fifo[fifo], -1);
    atomic_init(&channel->polled_roles, 0);
    channel->broadcast = NULL;
}

static accel_channel *open_channel(accel_context *context, const char *name, unsigned roles,
                                   const accel_channel_options *options)
{
    bool broadcasts = options->flags & ACCEL_CHANNEL_BROADCAST;
    struct accel_msg_open request = {.kind = broadcasts ? ACCEL_SHM_BROADCAST_CHANNEL
                                                        : ACCEL_SHM_CHANNEL,
                                     .roles = broadcasts ? roles & ACCEL_SEND : roles,
                                     .capacity = options->capacity,
                                     .overflow = options->overflow,
                                     .reset = (options->flags & ACCEL_CHANNEL_RESET) != 0};
    accel_channel *channel = calloc(1, sizeof *channel);
    if (!channel) {
        (void)fail_no_memory();
        return NULL;
    }
    if (endpoint_open(&channel->endpoint, context, name, &request) != ACCEL_OK) {
        free(channel);
        return NULL;
    }
    set_up(channel, roles, options);
    if (broadcasts && broadcast_open(channel, roles, options->overflow) != ACCEL_OK) {
        accel_channel_close(channel);
        return NULL;
    }
    return channel;
}

accel_channel *accel_channel_open(accel_context *context, const char *name, unsigned roles,
                                  const accel_channel_options *options)
{
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(name))
        return NULL;
    accel_channel_options known;
    if (sized_read(&known, sizeof known, options) != ACCEL_OK ||
        check_options(roles, &known) != ACCEL_OK)
        return report_pointer(__func__, NULL);
    return report_pointer(__func__, open_channel(context, name, roles, &known));
}

void accel_channel_close(accel_channel *channel)
{
    if (!channel)
        return;
    for (int fifo = 0; fifo < ACCEL_SHM_FIFOS; fifo++)
        if (channel->fifo[fifo] >= 0)
            close(channel->fifo[fifo]);
    broadcast_close(channel);
    endpoint_close(&channel->endpoint);
    free(channel);
}

void accel_channel_interrupt(accel_channel *channel)
{
    if (channel && !channel->endpoint.context->orphaned_because)
        waiter_interrupt(&channel->waiter, channel->endpoint.name->bell, ACCEL_SHM_SIDES);
}

accel_status channel_lacks_role(const accel_channel *channel, enum accel_shm_side side)
{
    accel_status status = context_check(channel->endpoint.context);
    if (status != ACCEL_OK)
        return status;
    return fail(ACCEL_FAILED_PRECONDITION, "the channel %s was opened without %s",
                quoted(channel->endpoint.name->text).text,
                side == ACCEL_SHM_SENDERS ? "ACCEL_SEND" : "ACCEL_RECV");
}

size_t accel_channel_capacity(const accel_channel *channel)
{
    return REPORT_IF_NULL(channel) ? 0 : channel->capacity;
}

size_t accel_channel_length(const accel_channel *channel)
{
    if (REPORT_IF_NULL(channel) ||
        report(__func__, context_check(channel->endpoint.context)) != ACCEL_OK)
        return 0;
    return channel->broadcast ? broadcast_length(channel) : ring_length(&channel->ring);
}

uint64_t accel_channel_dropped(const accel_channel *channel)
{
    if (REPORT_IF_NULL(channel) ||
        report(__func__, context_check(channel->endpoint.context)) != ACCEL_OK)
        return 0;
    if (channel->broadcast)
        return broadcast_dropped(channel);
    return atomic_load_explicit(&channel->endpoint.name->dropped, memory_order_relaxed);
}
