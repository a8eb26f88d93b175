/* Which node a PCI device or a network interface is attached to. Each function stores its position,
 * or NO_NODE if the firmware does not say. They need topology_load() to have succeeded. */
#ifndef ACCEL_TOPOLOGY_BUS_H
#define ACCEL_TOPOLOGY_BUS_H

#include "topology/topology.h"

/* Whether the text has the form "0000:3b:00.0" or "3b:00.0". */
bool bus_is_pci_address(const char *text);

/* Errors: as accel_device_nearest_to_pci(). */
accel_status bus_locate_pci(const char *address, size_t *position);

/* Errors: as accel_device_nearest_to_nic(). */
accel_status bus_locate_nic(const char *name, size_t *position);

#endif
