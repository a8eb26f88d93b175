/* Everything that the daemon knows of its domain, and the work that is due at certain times. */
#ifndef ACCELD_DOMAIN_H
#define ACCELD_DOMAIN_H

#include "daemon/acceld/endpoints.h"
#include "daemon/acceld/repair.h"
#include "daemon/acceld/timelines.h"

/* Work that is tried again at growing intervals. */
struct retry {
    int64_t due; /* or NEVER */
    int64_t interval;
};

struct domain {
    struct store store;
    struct heap heap;
    struct slabs slabs;
    struct growth growth;
    struct members members;
    struct timelines timelines;
    struct names names;
    struct endpoints endpoints;
    struct exports exports;
    struct retry probe;  /* of members that have no connection */
    struct retry repair; /* of suspect records */
    int64_t sweep_due;
};

/* A new domain, or the one whose memory a surviving member has brought. NULL on failure. */
struct domain *domain_create(const struct home *home, uint64_t quota_bytes);
struct domain *domain_adopt(const struct home *home, int memory);
void domain_free(struct domain *domain);

/* Releases all that a member held and had open. `how` is CLOSED or PEER_DIED. */
void domain_remove_member(struct domain *domain, uint32_t member, accel_status how);

/* Removes the member if its lock has gone, and says whether it had. */
bool domain_reap_if_dead(struct domain *domain, uint32_t member);

/* Notes that one of a member's connections has ended. It is removed once its lock has gone. */
void domain_disconnect(struct domain *domain, uint32_t member);

/* Does what is due, and returns when the next thing is. */
int64_t domain_tick(struct domain *domain);

/* Ends the domain for good, and wakes whoever waits in it. */
void domain_stop(struct domain *domain);

void domain_stats(const struct domain *domain, struct accel_msg_stats *stats);
accel_status domain_check(struct domain *domain, struct accel_msg_check *found);

#endif
