#include "memory/headroom.h"

#include <stdio.h>
#include <sys/sysinfo.h>

#include "base/text.h"
#include "base/util.h"
#include "topology/cgroup.h"
#include "topology/node_list.h"

/* Left for page tables, and for the processes themselves. */
#define LARGEST_MARGIN (256 * MIB)
#define SMALLEST_MARGIN (4 * MIB)

struct cgroup_files {
    const char *limit;
    const char *usage;
    const char *inactive_cache; /* keys in memory.stat */
    const char *active_cache;
};

static const struct cgroup_files cgroup_v2 = {"memory.max", "memory.current", "inactive_file ",
                                              "active_file "};
static const struct cgroup_files cgroup_v1 = {"memory.limit_in_bytes", "memory.usage_in_bytes",
                                              "total_inactive_file ", "total_active_file "};

static void consider(struct headroom *least, uint64_t spare, uint64_t total, const char *limit)
{
    uint64_t margin = min_u64(max_u64(total / 32, SMALLEST_MARGIN), LARGEST_MARGIN);
    uint64_t bytes = spare - min_u64(spare, margin);
    if (bytes < least->bytes) {
        least->bytes = bytes;
        snprintf(least->limit, sizeof least->limit, "%s of %s", limit, bytes_text(total).text);
    }
}

static void consider_cgroup(void *least, const char *folder, int version)
{
    const struct cgroup_files *files = version == 1 ? &cgroup_v1 : &cgroup_v2;
    uint64_t limit = read_kernel_number(folder, files->limit, "", UINT64_MAX);
    if (limit >= host_memory_bytes())
        return;
    uint64_t used = read_kernel_number(folder, files->usage, "", 0);
    uint64_t cache = read_kernel_number(folder, "memory.stat", files->inactive_cache, 0) +
                     read_kernel_number(folder, "memory.stat", files->active_cache, 0);
    used -= min_u64(used, cache);
    consider(least, limit - min_u64(limit, used), limit, "the daemon's cgroup memory limit");
}

static uint64_t node_bytes(unsigned node, const char *field)
{
    char folder[64];
    char key[64];
    snprintf(folder, sizeof folder, "/sys/devices/system/node/node%u", node);
    snprintf(key, sizeof key, "Node %u %s:", node, field);
    return KIB * read_kernel_number(folder, "meminfo", key, 0);
}

/* Unlike MemAvailable, a node's MemFree includes what the kernel keeps free: its share of
 * min_free_kbytes, and half as much again. */
static void consider_nodes(struct headroom *least, const uint16_t *nodes, size_t count,
                           const char *limit)
{
    uint64_t total = 0, spare = 0;
    for (size_t i = 0; i < count; i++) {
        total += node_bytes(nodes[i], "MemTotal");
        spare += node_bytes(nodes[i], "MemFree") + node_bytes(nodes[i], "Inactive(file)") +
                 node_bytes(nodes[i], "Active(file)");
    }
    double share = (double)total / (double)host_memory_bytes();
    uint64_t kept_free = KIB * read_kernel_number("/proc/sys/vm", "min_free_kbytes", "", 0) / 2 * 3;
    if (total > 0)
        consider(least, spare - min_u64(spare, (uint64_t)(share * (double)kept_free)), total,
                 limit);
}

struct headroom headroom_of_node(unsigned node)
{
    struct headroom least = {.bytes = UINT64_MAX};
    char limit[64];
    snprintf(limit, sizeof limit, "NUMA node %u's memory", node);
    consider_nodes(&least, &(uint16_t){(uint16_t)node}, 1, limit);
    return least;
}

static void consider_cpuset(struct headroom *least)
{
    struct node_list allowed, all;
    node_list_allowed(&allowed);
    node_list_with_memory(&all);
    if (allowed.count < all.count)
        consider_nodes(least, allowed.at, allowed.count, "the daemon's cpuset's memory");
}

struct headroom headroom_for(uint32_t pool)
{
    struct headroom least = {.bytes = UINT64_MAX};
    uint64_t total = host_memory_bytes();
    consider(&least, KIB * read_kernel_number("/proc", "meminfo", "MemAvailable:", total / KIB),
             total, "the host's memory");
    cgroups_visit("memory", consider_cgroup, &least);
    consider_cpuset(&least);
    if (!(pool & ACCEL_SHM_POOL_STRICT))
        return least;
    struct headroom node = headroom_of_node(pool & ACCEL_SHM_POOL_NODE_MASK);
    return node.bytes < least.bytes ? node : least;
}

uint64_t host_memory_bytes(void)
{
    struct sysinfo info = {0};
    sysinfo(&info);
    return (uint64_t)info.totalram * info.mem_unit;
}
