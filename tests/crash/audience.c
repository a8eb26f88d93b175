#include "tests/crash/audience.h"

#include "tests/crash/stage.h"

enum { STEADY = 2, MOST_SEEN = 32 };

#define feed(roles, ...)                                                                           \
    channel_with("feed", roles, .flags = ACCEL_CHANNEL_BROADCAST, .capacity = QUEUE_CAPACITY,      \
                 __VA_ARGS__)

static struct subscriber {
    accel_channel *channel;
    uint64_t seen[MOST_SEEN];
    size_t count;
} steady[STEADY], latest, visitor;

static accel_channel *sender;

/* The victim's. */
static accel_tensor *parcel;
static accel_channel *own;

static void try_give(accel_tensor **tensor)
{
    accel_status status = accel_channel_give(sender, *tensor, 0);
    require(status == ACCEL_OK || status == ACCEL_TIMED_OUT);
    if (status == ACCEL_OK)
        *tensor = NULL;
}

/* The ledger knows them as values, since those can be claimed many times. */
static void offer(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        accel_tensor *tensor = stage_parcel(PARCEL_VALUE);
        try_give(&tensor);
        accel_tensor_release(tensor);
    }
}

static void drain(struct subscriber *subscriber)
{
    for (accel_tensor *tensor;
         subscriber->channel && (tensor = accel_channel_recv(subscriber->channel, 0));) {
        uint64_t digest = payload_digest(tensor);
        ledger_claim(tensor, PARCEL_VALUE);
        accel_tensor_release(tensor);
        for (size_t i = 0; i < subscriber->count; i++)
            require(subscriber->seen[i] != digest);
        require(subscriber->count < MOST_SEEN);
        subscriber->seen[subscriber->count++] = digest;
    }
}

/* All but the one that drops, which so is always full. */
static void drain_those_that_block(void)
{
    for (size_t i = 0; i < STEADY; i++)
        drain(&steady[i]);
    drain(&visitor);
}

void audience_open(void)
{
    sender = feed(ACCEL_SEND, );
    steady[0] = (struct subscriber){.channel = feed(ACCEL_RECV, )};
    visitor = (struct subscriber){.channel = feed(ACCEL_RECV, )};
    latest =
        (struct subscriber){.channel = feed(ACCEL_RECV, .overflow = ACCEL_OVERFLOW_DROP_OLDEST)};
    steady[1] = (struct subscriber){.channel = feed(ACCEL_RECV, )};
    offer(QUEUE_CAPACITY);
    drain_those_that_block();
}

void audience_work(size_t leaves_queued, bool may_call_daemon)
{
    /* First, since a send would use up the place that a stopped sender has found there. */
    if (may_call_daemon) {
        accel_channel_close(visitor.channel);
        visitor.channel = NULL;
    }
    drain_those_that_block();
    offer(QUEUE_CAPACITY);
    drain_those_that_block();
    offer(leaves_queued);
}

void audience_close(bool sender_died)
{
    drain_those_that_block();
    drain(&latest);
    require(accel_channel_subscribers(sender) == (size_t)STEADY + 1 + (visitor.channel != NULL));
    require(accel_channel_length(sender) == 0);
    /* A sender serves the newest subscriber first. */
    require(steady[1].count - steady[0].count <= (size_t)sender_died);
    require(sender_died || latest.count + accel_channel_dropped(latest.channel) == steady[0].count);
    for (size_t i = 0; i < STEADY; i++)
        accel_channel_close(steady[i].channel);
    accel_channel_close(latest.channel);
    accel_channel_close(visitor.channel);
    accel_channel_close(sender);
}

void audience_hold_parcel(void)
{
    parcel = stage_parcel(PARCEL_VALUE);
}

void audience_hold_view(void)
{
    accel_tensor *vector = payload_new(ledger_ticket(), SMALL_WORDS);
    parcel = payload_view(vector, 1, 2);
    accel_tensor_release(vector);
    ledger_enter(parcel, PARCEL_VALUE);
}

void audience_subscribe_with_backlog(void)
{
    own = feed(ACCEL_RECV, );
    offer(1);
    require(accel_channel_length(own) == 1);
}

void audience_give(void)
{
    try_give(&parcel);
}

void audience_receive(void)
{
    parcel = accel_channel_recv(own, 0);
    require(parcel);
}

/* An operation runs twice, and a handle subscribes only once. */
void audience_subscribe_inherited(void)
{
    static size_t runs;
    parcel = accel_channel_recv(steady[runs++].channel, 0);
    require(parcel || accel_last_status() == ACCEL_TIMED_OUT);
}

void audience_unsubscribe(void)
{
    accel_channel_close(own);
    own = NULL;
}

void audience_conclude(void)
{
    if (parcel)
        ledger_claim(parcel, PARCEL_VALUE);
    accel_tensor_release(parcel);
    parcel = NULL;
    audience_unsubscribe();
}
