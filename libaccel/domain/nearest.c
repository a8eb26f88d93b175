/* The nearest node to a CPU, a network interface or a PCI device. */
#include <accel/numa.h>

#include "domain/context.h"
#include "topology/bus.h"

const accel_device *accel_device_nearest_to_cpu(accel_context *context, unsigned cpu)
{
    if (REPORT_IF_NULL(context))
        return NULL;
    size_t position = topology_local_to_cpu(cpu);
    if (position != NO_NODE)
        return &context->devices[position];
    error_set(ACCEL_NOT_FOUND, "this host has no CPU %u online; see lscpu", cpu);
    return report_pointer(__func__, NULL);
}

const accel_device *accel_device_nearest_to_nic(accel_context *context, const char *name)
{
    size_t position = NO_NODE;
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(name) ||
        report(__func__, bus_locate_nic(name, &position)) != ACCEL_OK)
        return NULL;
    return &context->devices[topology_local_to_node(position)];
}

const accel_device *accel_device_nearest_to_pci(accel_context *context, const char *address)
{
    size_t position = NO_NODE;
    if (REPORT_IF_NULL(context) || REPORT_IF_NULL(address) ||
        report(__func__, bus_locate_pci(address, &position)) != ACCEL_OK)
        return NULL;
    return &context->devices[topology_local_to_node(position)];
}
