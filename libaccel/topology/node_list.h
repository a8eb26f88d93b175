/* Sets of NUMA nodes as the kernel has them just now, since a cpuset can change under a daemon. A
 * list that cannot be read is empty. */
#ifndef ACCEL_TOPOLOGY_NODE_LIST_H
#define ACCEL_TOPOLOGY_NODE_LIST_H

#include <stddef.h>

#include "uapi/layout.h"

struct node_list {
    size_t count;
    uint16_t at[ACCEL_SHM_MAX_NODES]; /* the kernel's numbers, in order */
};

void node_list_with_memory(struct node_list *list);

/* Those of them that this process's cpuset allows. */
void node_list_allowed(struct node_list *list);

#endif
