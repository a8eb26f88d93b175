/* Channel: a named, bounded queue of tensors, with any number of senders and receivers.
 *
 * Each tensor goes to one receiver, at most once, in the order sent, and outlives its sender. A
 * side may open before the other, and waits for it. Once a peer has come and all have gone, an
 * empty receive or a full send fails with CLOSED, or with PEER_DIED if the last peer ended without
 * closing, until another peer opens. A backlog counts as a sender having come.
 *
 * As with a pipe, a fork's child has its parent's channels open until it closes them, calls exec or
 * exits. If it has not used a tensor or opened anything by then, it does not count as the last
 * peer.
 *
 * On a broadcast channel, each handle with ACCEL_RECV is a subscriber with a queue of its own,
 * which lasts until it is closed or its process ends. It gets every tensor sent after it was
 * opened, and each sender's in order. A send reaches all subscribers or, if it fails, none; only a
 * sender that dies may reach some. With no subscriber it reaches nobody and succeeds, so it never
 * fails with CLOSED or PEER_DIED. In a fork's child, an inherited handle subscribes anew at its
 * first receive or accel_channel_fd(). */
#ifndef ACCEL_CHANNEL_H
#define ACCEL_CHANNEL_H

#include <accel/tensor.h>

ACCEL_BEGIN_DECLS

typedef struct accel_channel accel_channel;

/* Roles. */
enum { ACCEL_SEND = 1, ACCEL_RECV = 2 };

/* Capacities count tensors. */
enum {
    ACCEL_CHANNEL_DEFAULT_CAPACITY = 64,
    ACCEL_CHANNEL_MAX_CAPACITY = 1 << 20,
    ACCEL_CHANNEL_MAX_SUBSCRIBERS = 1024
};

/* What a send does when the channel is full. On a broadcast channel, a subscriber's choice holds
 * for its own queue, and a sender's for the subscribers that have made none. */
typedef enum accel_overflow {
    ACCEL_OVERFLOW_DEFAULT = 0,    /* what the channel already does; a new one blocks */
    ACCEL_OVERFLOW_BLOCK = 1,      /* waits for room */
    ACCEL_OVERFLOW_DROP_OLDEST = 2 /* releases the oldest queued tensor */
} accel_overflow;

/* Flags of accel_channel_options. */
enum {
    /* Discard whatever is queued, and forget peers that have gone. If nobody has the channel open,
     * its capacity and overflow are set anew too. For the side that starts a run. A handle that
     * only subscribes discards nothing. */
    ACCEL_CHANNEL_RESET = 1,
    /* Wait for the next peer, instead of failing with CLOSED or PEER_DIED. */
    ACCEL_CHANNEL_KEEP_OPEN = 2,
    /* Sleep at once, whatever spin_ns says. */
    ACCEL_CHANNEL_NO_SPIN = 4,
    /* Every receiver gets every tensor. All handles on a channel must agree on this. */
    ACCEL_CHANNEL_BROADCAST = 8
};

typedef struct accel_channel_options {
    size_t size;
    uint64_t flags;    /* ACCEL_CHANNEL_* */
    uint32_t capacity; /* in tensors; 0 takes the channel's own, or the default */
    accel_overflow overflow;
    /* How long this handle spins before it sleeps, or ACCEL_FOREVER. With 0 it adapts to the
     * traffic, up to 200 microseconds. */
    int64_t spin_ns;
} accel_channel_options;

/* Opens the channel for ACCEL_SEND, ACCEL_RECV or both, creating it if need be. The caller closes
 * the result. Channels, variables, services and groups share one set of names, each of 1 to 255
 * bytes with no control characters.
 *
 * Errors: INVALID_ARGUMENT for a bad name, roles or options; FAILED_PRECONDITION if the name is of
 * another kind, or the options contradict the existing channel; RESOURCE_EXHAUSTED past the limit
 * of subscribers. */
accel_channel *accel_channel_open(accel_context *context, const char *name, unsigned roles,
                                  const accel_channel_options *options);

/* Frees the handle. Queued tensors stay for the next receiver, but a subscriber's are released. */
void accel_channel_close(accel_channel *channel);

/* Ends this handle's current waits or, if there is none, its next one, with INTERRUPTED. Safe in a
 * signal handler. Does nothing for NULL. */
void accel_channel_interrupt(accel_channel *channel);

/* Queues a sharing copy of the tensor.
 *
 * Errors: while the channel is full, TIMED_OUT, INTERRUPTED, CLOSED, PEER_DIED, or UNAVAILABLE once
 * the domain is stopped; FAILED_PRECONDITION without the role; INVALID_ARGUMENT for a tensor of
 * another domain. */
accel_status accel_channel_send(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns);

/* As send, but on success the handle is gone, so the receiver can be the only holder. On failure
 * the caller still owns it. */
accel_status accel_channel_give(accel_channel *channel, accel_tensor *tensor, int64_t timeout_ns);

/* Takes the oldest queued tensor. Errors: as send, while the channel is empty. */
accel_tensor *accel_channel_recv(accel_channel *channel, int64_t timeout_ns);

/* A descriptor for poll or epoll, or -1 on failure. It is readable whenever a call in `role`
 * (ACCEL_SEND or ACCEL_RECV) would not wait, and stays so until one fails with TIMED_OUT: on each
 * event, call with a timeout of 0 until then. The handle owns it; do not read or close it.
 * FAILED_PRECONDITION without the role. */
int accel_channel_fd(accel_channel *channel, unsigned role);

/* How many tensors the channel can hold, holds now, and has dropped to make room; 0 on failure. A
 * subscriber gets its own figures, and any other handle on a broadcast channel the slowest
 * subscriber's length and the drops of all. */
size_t accel_channel_capacity(const accel_channel *channel);
size_t accel_channel_length(const accel_channel *channel);
uint64_t accel_channel_dropped(const accel_channel *channel);

/* How many subscribers a broadcast channel has; 0 on failure. FAILED_PRECONDITION for a channel
 * that does not broadcast. */
size_t accel_channel_subscribers(const accel_channel *channel);

/* Waits until it has at least `count`, so that they miss nothing that is sent next. Errors: as
 * above; TIMED_OUT, INTERRUPTED or UNAVAILABLE; INVALID_ARGUMENT for a count past the limit. */
accel_status accel_channel_wait_subscribers(accel_channel *channel, size_t count,
                                            int64_t timeout_ns);

ACCEL_END_DECLS

#endif
