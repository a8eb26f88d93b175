/* accelctl run: binds itself to a node, and becomes the job. So the job has accelctl's pid, and its
 * signals and exit status need no passing on. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda/gpu.h"
#include "daemon/accelctl/ctl.h"
#include "topology/bus.h"

/* The number that the text is after the prefix, or -1. One too large is LONG_MAX. */
static long number_after(const char *prefix, const char *text)
{
    const char *digits = strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : "";
    return *digits && !digits[strspn(digits, "0123456789")] ? strtol(digits, NULL, 10) : -1;
}

static accel_status locate_node(long number, const char *text, size_t *position)
{
    *position = topology_find_node((uint64_t)number);
    if (*position != NO_NODE)
        return ACCEL_OK;
    return fail(ACCEL_NOT_FOUND, "there is no NUMA node %s; this host's are %u to %u",
                quoted(text).text, topology_node_number(0),
                topology_node_number(topology_node_count() - 1));
}

static accel_status locate_gpu(long ordinal, size_t *position)
{
    struct gpu *gpus;
    size_t count = 0;
    if (gpu_list(&gpus, &count) != ACCEL_OK)
        return fail(error_status(), "GPU:%ld is unavailable: %s", ordinal, accel_last_error());
    if ((size_t)ordinal >= count)
        return fail(ACCEL_NOT_FOUND, "there is no GPU:%ld; the last is GPU:%zu", ordinal,
                    count - 1);
    return gpu_nearest_node(&gpus[ordinal], position);
}

static accel_status locate_hardware(const char *text, size_t *position)
{
    if (number_after("GPU:", text) >= 0)
        return locate_gpu(number_after("GPU:", text), position);
    accel_status status =
        bus_is_pci_address(text) ? bus_locate_pci(text, position) : bus_locate_nic(text, position);
    if (status != ACCEL_OK)
        return fail(status, "--node takes N, CPU:N, GPU:N, an interface or a PCI address: %s",
                    accel_last_error());
    *position = topology_local_to_node(*position);
    return ACCEL_OK;
}

static accel_status bind_to(const char *text)
{
    size_t position = NO_NODE;
    long number = number_after(strncmp(text, "CPU:", 4) == 0 ? "CPU:" : "", text);
    if (topology_load() != ACCEL_OK ||
        (number >= 0 ? locate_node(number, text, &position) : locate_hardware(text, &position)) !=
            ACCEL_OK ||
        topology_bind_thread(position) != ACCEL_OK)
        return error_status();
    return topology_bind_memory(topology_has_memory(position) ? position
                                                              : topology_local_to_node(position));
}

accel_status command_run(const struct invocation *invocation)
{
    enum { CANNOT_RUN = 126, NO_SUCH_COMMAND = 127 }; /* as a shell has them */
    if (bind_to(invocation->node) != ACCEL_OK)
        return error_status();
    if (!runtime_is_default(&invocation->folder) &&
        setenv("ACCEL_RUNTIME_DIR", invocation->folder.path, 1) != 0)
        return fail_no_memory();
    execvp(invocation->arguments[0], invocation->arguments);
    const int cause = errno;
    fprintf(stderr, "accelctl: cannot run %s: %s\n", quoted(invocation->arguments[0]).text,
            strerror(cause));
    exit(cause == ENOENT ? NO_SUCH_COMMAND : CANNOT_RUN);
}
