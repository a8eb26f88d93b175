/* The host's NUMA nodes, from hwloc. Nodes and CPUs go by the kernel's numbers. */
#ifndef ACCEL_TOPOLOGY_TOPOLOGY_H
#define ACCEL_TOPOLOGY_TOPOLOGY_H

#include <accel/status.h>

/* Reads the topology, once for the process. The other functions need it to have succeeded. */
accel_status topology_load(void);

/* The nodes in order of their numbers, including those that this process may not use. */
size_t topology_node_count(void);
unsigned topology_node_number(size_t position);

#define NO_NODE SIZE_MAX

/* The position of the node of that number, or NO_NODE. */
size_t topology_find_node(uint64_t number);

/* A node is usable if it has memory, and the process's cpuset allowed that at the time of loading.
 * The check fails with RESOURCE_EXHAUSTED, and says which is missing. */
bool topology_has_memory(size_t position);
bool topology_is_usable(size_t position);
accel_status topology_check_usable(size_t position);

/* The local node is the nearest that is usable and, if the process's memory was bound to some,
 * among those. These give its position: for a node, where NO_NODE stands for the first; for a CPU,
 * or NO_NODE if none such is online; and for this thread. */
size_t topology_local_to_node(size_t position);
size_t topology_local_to_cpu(unsigned cpu);
size_t topology_current_node(void);

/* Whether hwloc finds a PCI device, whose node is then *position, or NO_NODE if that is unknown. It
 * reads the buses each time, which takes milliseconds. */
bool topology_search_buses(const char *address, size_t *position);

/* Restricts this thread to the node's CPUs or, if it has none, to the nearest. */
accel_status topology_bind_thread(size_t position);

/* Restricts this thread, and what it starts, to the node's memory. */
accel_status topology_bind_memory(size_t position);

/* Ops on a node run on those of its CPUs that the process had or, if it had none, on all that it
 * had. These count the whole cores among them, at least 1, and move this thread there if it can. */
size_t topology_worker_cores(size_t position);
void topology_bind_worker(size_t position);

#endif
