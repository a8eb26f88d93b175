#include "memory/headroom.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "base/text.h"
#include "base/util.h"
#include "uapi/layout.h"

/* Left for page tables, and for the processes themselves. */
#define LARGEST_MARGIN (256 * MIB)
#define SMALLEST_MARGIN (4 * MIB)

struct cgroup_files {
    const char *mount;
    const char *limit;
    const char *usage;
    const char *inactive_cache; /* keys in memory.stat */
    const char *active_cache;
};

static const struct cgroup_files cgroup_v2 = {"/sys/fs/cgroup", "memory.max", "memory.current",
                                              "inactive_file ", "active_file "};
static const struct cgroup_files cgroup_v1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                              "memory.usage_in_bytes", "total_inactive_file ",
                                              "total_active_file "};

/* The number after `key` on the first line that starts with it, or `otherwise`. */
static uint64_t read_number(const char *folder, const char *name, const char *key,
                            uint64_t otherwise)
{
    char path[PATH_MAX + 64];
    char line[256];
    uint64_t number = otherwise;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *end;
        uint64_t found = strtoull(line + strlen(key), &end, 10);
        if (end != line + strlen(key))
            number = found;
        break;
    }
    fclose(file);
    return number;
}

static void consider(struct headroom *least, uint64_t spare, uint64_t total, const char *limit)
{
    uint64_t margin = min_u64(max_u64(total / 32, SMALLEST_MARGIN), LARGEST_MARGIN);
    uint64_t bytes = spare - min_u64(spare, margin);
    if (bytes < least->bytes) {
        least->bytes = bytes;
        snprintf(least->limit, sizeof least->limit, "%s of %s", limit, bytes_text(total).text);
    }
}

static void consider_cgroup(struct headroom *least, const struct cgroup_files *files,
                            const char *folder)
{
    uint64_t limit = read_number(folder, files->limit, "", UINT64_MAX);
    if (limit >= host_memory_bytes())
        return;
    uint64_t used = read_number(folder, files->usage, "", 0);
    uint64_t cache = read_number(folder, "memory.stat", files->inactive_cache, 0) +
                     read_number(folder, "memory.stat", files->active_cache, 0);
    used -= min_u64(used, cache);
    consider(least, limit - min_u64(limit, used), limit, "the daemon's cgroup memory limit");
}

/* Any ancestor's limit applies too. In a container the mount often starts below the root that the
 * path is relative to; then the deeper folders are missing, and the mount's own is the container's.
 */
static void consider_ancestors(struct headroom *least, const struct cgroup_files *files,
                               const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", files->mount, path);
    for (;;) {
        consider_cgroup(least, files, folder);
        char *last = strrchr(folder + strlen(files->mount), '/');
        if (!last)
            return;
        *last = '\0';
    }
}

static void consider_cgroups(struct headroom *least)
{
    char line[PATH_MAX / 2];
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        const char *v1 = strstr(line, ":memory:");
        if (v1)
            consider_ancestors(least, &cgroup_v1, v1 + strlen(":memory:"));
        else if (strncmp(line, "0::", 3) == 0)
            consider_ancestors(least, &cgroup_v2, line + 3);
    }
    fclose(file);
}

static uint64_t node_bytes(unsigned node, const char *field)
{
    char folder[64];
    char key[64];
    snprintf(folder, sizeof folder, "/sys/devices/system/node/node%u", node);
    snprintf(key, sizeof key, "Node %u %s:", node, field);
    return KIB * read_number(folder, "meminfo", key, 0);
}

static void consider_node(struct headroom *least, unsigned node)
{
    char limit[64];
    uint64_t total = node_bytes(node, "MemTotal");
    uint64_t spare = node_bytes(node, "MemFree") + node_bytes(node, "Inactive(file)") +
                     node_bytes(node, "Active(file)");
    snprintf(limit, sizeof limit, "NUMA node %u's memory", node);
    if (total > 0)
        consider(least, spare, total, limit);
}

struct headroom headroom_for(uint32_t pool)
{
    struct headroom least = {.bytes = UINT64_MAX};
    uint64_t total = host_memory_bytes();
    consider(&least, KIB * read_number("/proc", "meminfo", "MemAvailable:", total / KIB), total,
             "the host's memory");
    consider_cgroups(&least);
    if (pool & ACCEL_SHM_POOL_STRICT)
        consider_node(&least, pool & ACCEL_SHM_POOL_NODE_MASK);
    return least;
}

uint64_t host_memory_bytes(void)
{
    struct sysinfo info = {0};
    sysinfo(&info);
    return (uint64_t)info.totalram * info.mem_unit;
}
