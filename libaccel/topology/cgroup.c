#include "topology/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

bool read_kernel_line(const char *folder, const char *name, const char *key,
                      char line[KERNEL_LINE_BYTES])
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = false;
    while (!found && fgets(line, KERNEL_LINE_BYTES, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    return found;
}

uint64_t read_kernel_number(const char *folder, const char *name, const char *key,
                            uint64_t otherwise)
{
    char line[KERNEL_LINE_BYTES];
    if (!read_kernel_line(folder, name, key, line))
        return otherwise;
    char *end;
    uint64_t number = strtoull(line + strlen(key), &end, 10);
    return end != line + strlen(key) ? number : otherwise;
}

/* In a container the mount often starts below the root that the path is relative to; then the
 * deeper folders are missing, and the mount's own is the container's. */
static void visit_ancestors(const char *mount, const char *path, int version, cgroup_visitor *visit,
                            void *argument)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", mount, path);
    for (;;) {
        visit(argument, folder, version);
        char *last = strrchr(folder + strlen(mount), '/');
        if (!last)
            return;
        *last = '\0';
    }
}

static bool is_listed(const char *controller, char *list)
{
    while (list)
        if (strcmp(strsep(&list, ","), controller) == 0)
            return true;
    return false;
}

void cgroups_visit(const char *controller, cgroup_visitor *visit, void *argument)
{
    char line[PATH_MAX / 2];
    char old_mount[64];
    snprintf(old_mount, sizeof old_mount, CGROUP_MOUNT "/%s", controller);
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return;
    while (fgets(line, sizeof line, file)) { /* "hierarchy:controller,controller:path" */
        line[strcspn(line, "\n")] = '\0';
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (path && !*controllers)
            visit_ancestors(CGROUP_MOUNT, path, 2, visit, argument);
        else if (path && is_listed(controller, controllers))
            visit_ancestors(old_mount, path, 1, visit, argument);
    }
    fclose(file);
}

/* With no quota, version 1 has -1 and version 2 has "max". */
static void consider_quota(void *argument, const char *folder, int version)
{
    uint64_t *least = argument;
    uint64_t quota = UINT64_MAX, period = 0;
    char line[KERNEL_LINE_BYTES];
    if (version == 1) {
        quota = read_kernel_number(folder, "cpu.cfs_quota_us", "", UINT64_MAX);
        period = read_kernel_number(folder, "cpu.cfs_period_us", "", 0);
    } else if (read_kernel_line(folder, "cpu.max", "", line)) {
        char *rest;
        quota = strtoull(line, &rest, 10);
        period = strtoull(rest, NULL, 10);
    }
    if (quota > 0 && quota < UINT64_MAX && period > 0)
        *least = min_u64(*least, (quota - 1) / period + 1);
}

uint64_t cgroup_cpu_quota(void)
{
    uint64_t least = UINT64_MAX;
    cgroups_visit("cpu", consider_quota, &least);
    return least;
}
