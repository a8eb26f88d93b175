#include "daemon/acceld/broadcasts.h"

#include <accel/channel.h>

#include "daemon/acceld/names.h"
#include "shm/subscription.h"

static_assert(ACCEL_SHM_FOLLOWS_SENDER + ACCEL_OVERFLOW_BLOCK == ACCEL_SHM_BLOCKS &&
                  ACCEL_SHM_FOLLOWS_SENDER + ACCEL_OVERFLOW_DROP_OLDEST == ACCEL_SHM_DROPS_OLDEST,
              "a subscriber's state follows from its overflow");

/* The subscription that a `next` field names, if no list has it yet. */
static struct name *unlisted_at(const struct names *names, const struct name *from)
{
    uint32_t index = atomic_load(&from->shared->next) - 1;
    struct name *name = ids_has(&names->ids, index) ? names->by_index[index] : NULL;
    return name && name->kind == ACCEL_SHM_SUBSCRIPTION && !name->roster.channel ? name : NULL;
}

void broadcasts_adopt(struct names *names)
{
    FOR_EACH_ID (index, &names->ids) {
        struct name *channel = names->by_index[index];
        if (channel->kind != ACCEL_SHM_BROADCAST_CHANNEL)
            continue;
        for (struct name *last = channel; (last->roster.next = unlisted_at(names, last));) {
            last = last->roster.next;
            last->roster.channel = channel;
            channel->roster.length++;
        }
    }
}

void broadcast_add(struct name *channel, struct name *subscription)
{
    struct name *newest = channel->roster.next;
    subscription->roster = (struct roster){.next = newest, .channel = channel};
    subscription->shared->position = channel->roster.length++;
    atomic_store(&subscription->shared->next, newest ? newest->index + 1 : 0);
    atomic_store(&channel->shared->next, subscription->index + 1); /* pairs with senders' loads */
    channel->roster.next = subscription;
}

struct name *broadcast_find_vacant(const struct name *channel)
{
    struct name *oldest = NULL;
    FOR_EACH_IN_ROSTER (each, channel)
        if (each->handles == 0)
            oldest = each;
    return oldest;
}

uint32_t broadcast_count_subscribers(const struct name *channel)
{
    uint32_t count = 0;
    FOR_EACH_IN_ROSTER (each, channel)
        count += each->handles > 0;
    return count;
}

/* How many slots that side has passed since the present subscriber came. */
static uint64_t passed_since(const struct name *subscription, enum accel_shm_side side)
{
    return ring_passed(&subscription->ring, side) - subscription->shared->passed_before;
}

void broadcast_subscribe(struct name *subscription, uint32_t overflow)
{
    struct accel_shm_name *shared = subscription->shared;
    shared->passed_before = ring_passed(&subscription->ring, ACCEL_SHM_SENDERS);
    atomic_store(&shared->dropped, 0);
    atomic_store(&shared->subscriber, ACCEL_SHM_FOLLOWS_SENDER + overflow);
}

void broadcast_unsubscribe(struct actor *actor, struct name *subscription)
{
    const struct name *channel = subscription->roster.channel;
    if (channel && atomic_exchange(&subscription->shared->subscriber, ACCEL_SHM_VACANT))
        atomic_fetch_add(&channel->shared->total[ACCEL_SHM_RECEIVERS].word,
                         passed_since(subscription, ACCEL_SHM_RECEIVERS));
    subscription_end(actor, subscription->shared, &subscription->ring);
}

static void describe_channel(const struct name *channel, struct accel_msg_entry *entry)
{
    entry->kind = ACCEL_SHM_CHANNEL;
    entry->is_broadcast = true;
    entry->open[ACCEL_SHM_RECEIVERS] = broadcast_count_subscribers(channel);
    entry->sent = atomic_load(&channel->shared->total[ACCEL_SHM_SENDERS].word);
    entry->received = atomic_load(&channel->shared->total[ACCEL_SHM_RECEIVERS].word);
    FOR_EACH_IN_ROSTER (each, channel) {
        if (each->handles == 0)
            continue;
        entry->length = (uint32_t)max_u64(entry->length, ring_length(&each->ring));
        entry->received += passed_since(each, ACCEL_SHM_RECEIVERS);
    }
}

void broadcast_describe(const struct name *name, struct accel_msg_entry *entry)
{
    if (name->kind == ACCEL_SHM_BROADCAST_CHANNEL) {
        describe_channel(name, entry);
        return;
    }
    entry->member = name->roster.member;
    entry->capacity = name->roster.channel->ring.capacity;
    entry->length = ring_length(&name->ring);
    entry->received = passed_since(name, ACCEL_SHM_RECEIVERS);
    entry->sent = passed_since(name, ACCEL_SHM_SENDERS);
}
