#include "topology/node_list.h"

#include <hwloc.h>
#include <string.h>

#include "topology/cgroup.h"

static void read_list(struct node_list *list, const char *folder, const char *name, const char *key)
{
    char line[KERNEL_LINE_BYTES];
    hwloc_bitmap_t nodes = hwloc_bitmap_alloc();
    list->count = 0;
    if (nodes && read_kernel_line(folder, name, key, line)) {
        line[strcspn(line, "\n")] = '\0';
        hwloc_bitmap_list_sscanf(nodes, line + strlen(key));
        for (int node = hwloc_bitmap_first(nodes); node >= 0 && node < ACCEL_SHM_MAX_NODES;
             node = hwloc_bitmap_next(nodes, node))
            list->at[list->count++] = (uint16_t)node;
    }
    hwloc_bitmap_free(nodes);
}

void node_list_with_memory(struct node_list *list)
{
    read_list(list, "/sys/devices/system/node", "has_memory", "");
}

/* A container that refuses get_mempolicy() still shows this. */
void node_list_allowed(struct node_list *list)
{
    read_list(list, "/proc/self", "status", "Mems_allowed_list:\t");
}
