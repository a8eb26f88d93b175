/* How much more memory this process can take before the kernel would have to kill for it. Shared
 * memory gives no ENOMEM: whoever overfills it meets the OOM killer, so the daemon asks first. */
#ifndef ACCEL_MEMORY_HEADROOM_H
#define ACCEL_MEMORY_HEADROOM_H

#include <accel/status.h>

struct headroom {
    uint64_t bytes;
    char limit[192]; /* what sets it, as the subject of a sentence */
};

/* The least that the host, this process's cgroups, the nodes of its cpuset and, for a strict pool,
 * its node have to spare. */
struct headroom headroom_for(uint32_t pool);

/* What that node alone has to spare, or UINT64_MAX if the kernel does not say. */
struct headroom headroom_of_node(unsigned node);

/* All the memory that the host has. */
uint64_t host_memory_bytes(void);

#endif
