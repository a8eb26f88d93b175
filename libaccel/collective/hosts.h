/* A group's hosts: which ranks each has, and how their leaders tell each other of its end. */
#ifndef ACCEL_COLLECTIVE_HOSTS_H
#define ACCEL_COLLECTIVE_HOSTS_H

#include <accel/private/bridge.h>

#include "collective/group.h"

/* Hosts are numbered in the order of their leaders. */
struct hosts {
    accel_bridge bridge;
    int count, own;
    int *starts; /* host H has ranks[starts[H]] to ranks[starts[H + 1] - 1], in rising order */
    int *ranks;
    /* The rest is the leader's. A notice is an ending, below the number of calls that its sender
     * has finished. Those can still finish here, since all that it owed for them is on its way. */
    struct exchange *exchange;
    uint64_t finished;
    uint64_t notice; /* the first that has come */
    bool has_notified;
};

static inline int hosts_size(const struct hosts *hosts, int host)
{
    return hosts->starts[host + 1] - hosts->starts[host];
}

static inline int hosts_rank(const struct hosts *hosts, int host, int local_rank)
{
    return hosts->ranks[hosts->starts[host] + local_rank];
}

/* Where a rank is. */
void hosts_find(const struct hosts *hosts, int rank, int *host, int *local_rank);

/* Keeps a notice, or 0, during a call. True if it has ended the group here. */
bool hosts_take_notice(accel_group *group, uint64_t notice);

/* Between calls: ends the group here if a notice has come. */
void hosts_apply_notice(accel_group *group);

/* If the group has ended here, and this is its leader, tells the other hosts. */
void hosts_spread_ending(accel_group *group);

/* A fork's child, which is no `owner`, leaves the bridge alone. */
void hosts_close(accel_group *group, bool is_owner);

#endif
