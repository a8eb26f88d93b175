/* The control groups that this process is in. */
#ifndef ACCEL_TOPOLOGY_CGROUP_H
#define ACCEL_TOPOLOGY_CGROUP_H

#include <accel/status.h>

/* `version` is 1 or 2. The folder may be missing. */
typedef void cgroup_visitor(void *argument, const char *folder, int version);

/* Visits each group whose limits for the controller, such as "memory", apply to this process. */
void cgroups_visit(const char *controller, cgroup_visitor *visit, void *argument);

enum { KERNEL_LINE_BYTES = 256 };

/* Finds the file's first line that starts with `key`. */
bool read_kernel_line(const char *folder, const char *name, const char *key,
                      char line[KERNEL_LINE_BYTES]);

/* The number after `key` on that line, or `otherwise`. */
uint64_t read_kernel_number(const char *folder, const char *name, const char *key,
                            uint64_t otherwise);

/* How many CPUs the quota can keep busy, rounded up, or UINT64_MAX if there is no quota. */
uint64_t cgroup_cpu_quota(void);

#endif
