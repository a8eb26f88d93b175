/* Broadcast channels: which subscriptions each has, and who is in them. A subscription is a name
 * of its own, so its ring is counted, polled and taken over as a channel's is. */
#ifndef ACCELD_BROADCASTS_H
#define ACCELD_BROADCASTS_H

#include "uapi/message.h"

struct actor;
struct name;
struct names;

/* The daemon's own copy of the list that senders follow. */
struct roster {
    struct name *next;    /* of a channel: its newest subscription; of that: the one before */
    struct name *channel; /* of a subscription, unless no list has it */
    uint32_t member;      /* the latest to open it */
    uint32_t length;      /* of a channel */
};

/* A broadcast channel's subscriptions, vacant or not. An ordinary channel has none. */
#define FOR_EACH_IN_ROSTER(each, channel)                                                          \
    for (struct name * (each) = (channel)->roster.next; (each); (each) = (each)->roster.next)

/* Rebuilds every roster from the store, which may hold anything. */
void broadcasts_adopt(struct names *names);

/* Shows senders a new, vacant subscription. */
void broadcast_add(struct name *channel, struct name *subscription);

/* One that nobody has open, or NULL. */
struct name *broadcast_find_vacant(const struct name *channel);

uint32_t broadcast_count_subscribers(const struct name *channel);

/* From here on senders fill the ring; and from here on they do not, and it is empty. */
void broadcast_subscribe(struct name *subscription, uint32_t overflow);
void broadcast_unsubscribe(struct actor *actor, struct name *subscription);

/* Fills in what is particular to a name of either kind. */
void broadcast_describe(const struct name *name, struct accel_msg_entry *entry);

#endif
