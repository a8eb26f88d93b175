#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "domain/gpu_device.h"
#include "domain/growth.h"
#include "domain/padded_device.h"
#include "topology/topology.h"

accel_status devices_create(accel_context *context, uint32_t policy)
{
    accel_status status = topology_load();
    if (status != ACCEL_OK)
        return status;
    context->device_count = topology_node_count();
    context->devices = calloc(context->device_count + ACCEL_SHM_MAX_GPUS, sizeof *context->devices);
    if (!context->devices)
        return fail_no_memory();
    for (size_t i = 0; i < context->device_count; i++) {
        accel_device *device = &context->devices[i];
        unsigned node = topology_node_number(i) % ACCEL_SHM_MAX_NODES;
        context->device_of_node[node] = (uint16_t)i;
        device->context = context;
        device->is_plain_node = true;
        device->pool = ACCEL_SHM_POOL_HOST | policy | node;
        /* The daemon's cpuset may well allow it, and the pool have blocks there. */
        if ((policy & ACCEL_SHM_POOL_STRICT) && !topology_is_usable(i))
            device->pool |= ACCEL_SHM_POOL_BARRED;
        snprintf(device->name, sizeof device->name, "CPU:%u", node);
    }
    for (uint32_t i = 0; i < ACCEL_SHM_MAX_GPUS; i++) {
        accel_device *device = &context->devices[context->device_count + i];
        device->context = context;
        device->pool = ACCEL_SHM_POOL_GPU | i;
        context->device_of_node[device->pool] = (uint16_t)(context->device_count + i);
    }
    return ACCEL_OK;
}

static bool has_form(const char *name, const char *type)
{
    if (strncmp(name, type, strlen(type)) != 0)
        return false;
    const char *number = name + strlen(type);
    return *number && number[strspn(number, "0123456789")] == '\0';
}

/* For a name like "CPU:0+pitch64". */
/* NOLINTNEXTLINE(misc-no-recursion): the base's name has no '+' */
static const accel_device *find_padded(accel_context *context, const char *name, const char *plus)
{
    char *base_name = strndup(name, (size_t)(plus - name));
    if (!base_name)
        (void)fail_no_memory();
    const accel_device *base = base_name ? device_find_local(context, base_name) : NULL;
    const accel_device *device = base ? padded_device_by_name(base, plus + 1) : NULL;
    free(base_name);
    return device;
}

static const accel_device *refuse_node(const accel_context *context, const char *name)
{
    error_set(ACCEL_NOT_FOUND, "there is no device %s; this host's NUMA nodes are %s to %s",
              quoted(name).text, context->devices[0].name,
              context->devices[context->device_count - 1].name);
    return NULL;
}

const accel_device *device_of_node_number(const accel_context *context, unsigned long node)
{
    const accel_device *device = device_of_bucket(context, node & ACCEL_SHM_POOL_NODE_MASK);
    if ((device->pool & ACCEL_SHM_POOL_NODE_MASK) == node)
        return device;
    char name[32];
    snprintf(name, sizeof name, "CPU:%lu", node);
    return refuse_node(context, name);
}

/* NOLINTNEXTLINE(misc-no-recursion): as find_padded() */
const accel_device *device_find_local(accel_context *context, const char *name)
{
    for (size_t i = 0; i < context->device_count; i++)
        if (strcmp(context->devices[i].name, name) == 0)
            return &context->devices[i];

    if (strchr(name, '+'))
        return find_padded(context, name, strchr(name, '+'));
    if (has_form(name, "GPU:"))
        return device_of_ordinal(context, strtoul(name + 4, NULL, 10));
    if (strncmp(name, "GPU-", strlen("GPU-")) == 0)
        return device_of_uuid(context, name);
    if (has_form(name, "CPU:"))
        return refuse_node(context, name);
    error_set(ACCEL_INVALID_ARGUMENT, "the device name %s is not of the form CPU:N or GPU:N",
              quoted(name).text);
    return NULL;
}

const accel_device *device_here(const accel_context *context)
{
    return &context->devices[topology_current_node()];
}

const accel_device *accel_device_host(accel_context *context)
{
    return REPORT_IF_NULL(context) ? NULL : device_here(context);
}

size_t accel_device_count(const accel_context *context)
{
    return REPORT_IF_NULL(context) ? 0 : context->device_count;
}

const accel_device *accel_device_at(accel_context *context, size_t index)
{
    if (REPORT_IF_NULL(context))
        return NULL;
    if (index < context->device_count)
        return &context->devices[index];
    error_set(ACCEL_INVALID_ARGUMENT, "index %zu is out of range for %zu devices", index,
              context->device_count);
    return report_pointer(__func__, NULL);
}

const char *accel_device_name(const accel_device *device)
{
    return REPORT_IF_NULL(device) ? NULL : device_name(device);
}

accel_context *accel_device_context(const accel_device *device)
{
    return REPORT_IF_NULL(device) ? NULL : device->context;
}

accel_status accel_device_bind_thread(const accel_device *device)
{
    if (REPORT_IF_NULL(device))
        return error_status();
    const accel_device *node = device_nearest(device);
    return report(__func__, node ? topology_bind_thread((size_t)(node - node->context->devices))
                                 : error_status());
}

accel_status accel_device_reserve(const accel_device *device, size_t bytes)
{
    if (REPORT_IF_NULL(device))
        return error_status();
    return bytes == 0 ? ACCEL_OK : report(__func__, device_reserve(device, bytes));
}
