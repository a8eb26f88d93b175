/* The host's NUMA nodes, from hwloc. Nodes and CPUs go by the kernel's numbers. */
#ifndef ACCEL_TOPOLOGY_TOPOLOGY_H
#define ACCEL_TOPOLOGY_TOPOLOGY_H

#include <accel/status.h>

/* Reads the topology, once for the process. The other functions need it to have succeeded. */
accel_status topology_load(void);

/* The nodes in order of their numbers, including those that this process may not use. */
size_t topology_node_count(void);
unsigned topology_node_number(size_t position);

/* The position of the nearest node to this thread that has memory which this process may use. */
size_t topology_current_node(void);

/* Finds the position of the node that a PCI device such as "0000:3b:00.0" is nearest to. It reads
 * the buses each time, which takes milliseconds. False if it does not find the device. */
bool topology_node_of_pci(const char *bus_id, size_t *position);

/* Restricts this thread to the node's CPUs. */
accel_status topology_bind_thread(size_t position);

/* Ops on a node run on those of its CPUs that the process had or, if it had none, on all that it
 * had. These count the whole cores among them, at least 1, and move this thread there if it can. */
size_t topology_worker_cores(size_t position);
void topology_bind_worker(size_t position);

#endif
