/* Putting a new range's pages on the NUMA nodes that its pool asks for, and finding out whether
 * they got there. The caller begins; aims, fills and verifies each huge page's worth in turn; and
 * ends.
 *
 * Pages are never allocated under MPOL_BIND, for which the kernel kills when a node runs out. They
 * are allocated with a preference, and strays are then moved, which can only fail. */
#ifndef ACCEL_MEMORY_PLACEMENT_H
#define ACCEL_MEMORY_PLACEMENT_H

#include "memory/host.h"
#include "topology/node_list.h"

struct placement {
    struct node_list nodes; /* they take turns; none if the range goes wherever it may */
    unsigned node;          /* whose turn it is */
    bool is_strict;
    bool has_strays;
};

/* Fails, with no page touched, if the pool is strict and the kernel will not have it. */
accel_status placement_begin(struct placement *placement, struct host_range range, uint32_t pool);

/* Which of several nodes has the huge page at that offset in the file. */
static inline size_t placement_turn(const struct node_list *nodes, uint64_t offset)
{
    return nodes->count > 1 ? offset / ACCEL_SHM_HUGE_PAGE % nodes->count : 0;
}

/* Comes before anything in that huge page is allocated. */
void placement_aim(struct placement *placement, struct host_range page);

/* Tries to bring the page at every `step` in it to its node, and says whether all are there. */
bool placement_settle(const struct placement *placement, struct host_range page, uint64_t step);

/* Does so for one that is full. Fails if the pool is strict and some are elsewhere. */
accel_status placement_verify(struct placement *placement, struct host_range page, bool is_huge);

/* Clears ACCEL_SHM_SEGMENT_BOUND and ACCEL_SHM_SEGMENT_INTERLEAVED, unless they are true. */
void placement_end(const struct placement *placement, struct host_range range, uint32_t *granted);

#endif
