/* Bridge: how libaccel-mpi extends a group over several domains, called hosts
 * here. It only moves bytes between the hosts' leaders, which are their lowest ranks. It is
 * not installed, and may change in any release. */
#ifndef ACCEL_PRIVATE_BRIDGE_H
#define ACCEL_PRIVATE_BRIDGE_H

#include <accel/group.h>

ACCEL_BEGIN_DECLS

enum { ACCEL_BRIDGE_MAX_RANKS = 1 << 20 };

/* No function but `close` may wait, and only that is called in a rank that is no leader. They run
 * in the thread that uses the group. Each of the first three returns NULL, or the cause of a
 * failure, which ends the group; the bridge owns that text. */
typedef struct accel_bridge {
    size_t size;
    void *state;
    /* Each starts a transfer, of any size but 0, with the leader of that rank. Transfers between
     * two leaders are paired in the order in which they were started. */
    const char *(*send)(void *state, int leader, const void *data, size_t bytes);
    const char *(*receive)(void *state, int leader, void *data, size_t bytes);
    /* Says whether all transfers have finished, and stores a notice if one has come. */
    const char *(*poll)(void *state, bool *finished, uint64_t *notice);
    /* Sends a notice, which is never 0, at most once to each leader. It is no transfer. */
    void (*notify)(void *state, int leader, uint64_t notice);
    /* Frees the state. False if a transfer may still use its memory, which is then never freed. */
    bool (*close)(void *state);
} accel_bridge;

/* A random number that is the same in all members of a domain, and so tells apart the domains of
 * one name on several hosts. 0 on failure. */
uint64_t accel_context_domain_id(const accel_context *context);

/* As accel_group_open(), for ranks that are in the domains domain_ids[0..size). On success the
 * group has a copy of *bridge, and closes it, except in a fork's child. */
accel_group *accel_group_open_bridged(accel_context *context, const char *name, int rank, int size,
                                      const uint64_t *domain_ids, const accel_bridge *bridge);

/* Makes "function: cause" the thread's last error, as a failed call does, and returns `status`. */
accel_status accel_bridge_fail(accel_status status, const char *function, const char *cause);

ACCEL_END_DECLS

#endif
