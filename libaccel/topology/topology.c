#include "topology/topology.h"

#include <errno.h>
#include <hwloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "base/error.h"

/* Written once, under load_once. */
static struct {
    hwloc_topology_t hwloc;
    hwloc_bitmap_t given_cpus; /* what the process had then, from taskset or mpirun perhaps */
    hwloc_obj_t *nodes;
    size_t node_count;
    size_t *local_to_node; /* these two hold positions in nodes */
    size_t *local_to_cpu;
    size_t cpu_count;
    int load_errno;
} host;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;

static int compare_nodes(const void *a, const void *b)
{
    unsigned left = (*(const hwloc_obj_t *)a)->os_index;
    unsigned right = (*(const hwloc_obj_t *)b)->os_index;
    return (left > right) - (left < right);
}

static bool has_memory(hwloc_obj_t node)
{
    return node->attr->numanode.local_memory > 0;
}

static bool is_usable(hwloc_obj_t node)
{
    return has_memory(node) &&
           hwloc_bitmap_isset(hwloc_topology_get_allowed_nodeset(host.hwloc), node->os_index);
}

/* Without the firmware's distances, as in some virtual machines, hwloc's tree still has packages.
 */
static uint64_t distance(struct hwloc_distances_s *matrix, hwloc_obj_t from, hwloc_obj_t to)
{
    hwloc_uint64_t there;
    hwloc_uint64_t back;
    if (matrix && hwloc_distances_obj_pair_values(matrix, from, to, &there, &back) == 0)
        return there;
    uint64_t steps = 0;
    for (; !hwloc_bitmap_isset(from->nodeset, to->os_index) && from->parent; from = from->parent)
        steps++;
    return steps;
}

static size_t nearest_among(hwloc_const_nodeset_t choice, struct hwloc_distances_s *matrix,
                            size_t home)
{
    size_t nearest = home;
    uint64_t shortest = UINT64_MAX;
    for (size_t i = 0; i < host.node_count; i++) {
        uint64_t length = distance(matrix, host.nodes[home], host.nodes[i]);
        if (hwloc_bitmap_isset(choice, host.nodes[i]->os_index) &&
            (length < shortest || (length == shortest && i == home))) {
            nearest = i;
            shortest = length;
        }
    }
    return nearest;
}

/* The usable nodes, but only those that numactl or accelctl run has bound this thread's memory to,
 * if there are any. */
static void choose_nodes(hwloc_nodeset_t choice)
{
    hwloc_membind_policy_t policy = HWLOC_MEMBIND_DEFAULT;
    bool is_bound = hwloc_get_membind(host.hwloc, choice, &policy,
                                      HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) == 0 &&
                    policy == HWLOC_MEMBIND_BIND &&
                    hwloc_bitmap_intersects(choice, hwloc_topology_get_allowed_nodeset(host.hwloc));
    if (!is_bound)
        hwloc_bitmap_fill(choice);
    for (size_t i = 0; i < host.node_count; i++)
        if (!is_usable(host.nodes[i]))
            hwloc_bitmap_clr(choice, host.nodes[i]->os_index);
}

/* hwloc also lists a CPU under memory-only nodes near it. Its own is the one with the fewest CPUs,
 * and among equals the first, since the kernel numbers nodes with CPUs first. */
static size_t home_of(unsigned cpu)
{
    size_t home = 0;
    int fewest = INT_MAX;
    for (size_t i = 0; i < host.node_count; i++) {
        int cpus = hwloc_bitmap_weight(host.nodes[i]->cpuset);
        if (hwloc_bitmap_isset(host.nodes[i]->cpuset, cpu) && cpus < fewest) {
            home = i;
            fewest = cpus;
        }
    }
    return home;
}

static bool find_local_nodes(void)
{
    hwloc_nodeset_t choice = hwloc_bitmap_alloc();
    if (!choice)
        return false;
    choose_nodes(choice);
    unsigned count = 1;
    struct hwloc_distances_s *matrix = NULL;
    if (hwloc_distances_get_by_type(host.hwloc, HWLOC_OBJ_NUMANODE, &count, &matrix,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0)
        matrix = NULL;
    for (size_t i = 0; i < host.node_count; i++)
        host.local_to_node[i] = nearest_among(choice, matrix, i);
    for (unsigned cpu = 0; cpu < host.cpu_count; cpu++)
        host.local_to_cpu[cpu] = host.local_to_node[home_of(cpu)];
    if (matrix)
        hwloc_distances_release(host.hwloc, matrix);
    hwloc_bitmap_free(choice);
    return true;
}

/* The caller destroys *topology unless it is NULL, whatever the result. */
static bool read_topology(hwloc_topology_t *topology, enum hwloc_type_filter_e pci)
{
    /* Disallowed nodes are kept, since another member's tensor may be on one. */
    const unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
    return hwloc_topology_init(topology) == 0 && hwloc_topology_set_flags(*topology, flags) == 0 &&
           hwloc_topology_set_cache_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE) == 0 &&
           hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_PCI_DEVICE, pci) == 0 &&
           hwloc_topology_load(*topology) == 0;
}

static bool discover(void)
{
    if (!read_topology(&host.hwloc, HWLOC_TYPE_FILTER_KEEP_NONE))
        return false;

    host.node_count = hwloc_get_nbobjs_by_depth(host.hwloc, HWLOC_TYPE_DEPTH_NUMANODE);
    host.cpu_count = (size_t)hwloc_bitmap_last(hwloc_topology_get_complete_cpuset(host.hwloc)) + 1;
    host.nodes = calloc(host.node_count, sizeof(hwloc_obj_t));
    host.local_to_node = calloc(host.node_count, sizeof *host.local_to_node);
    host.local_to_cpu = calloc(host.cpu_count, sizeof *host.local_to_cpu);
    host.given_cpus = hwloc_bitmap_alloc();
    if (!host.nodes || !host.local_to_node || !host.local_to_cpu || !host.given_cpus)
        return false;
    hwloc_get_cpubind(host.hwloc, host.given_cpus, HWLOC_CPUBIND_PROCESS);
    for (unsigned i = 0; i < host.node_count; i++)
        host.nodes[i] = hwloc_get_obj_by_type(host.hwloc, HWLOC_OBJ_NUMANODE, i);
    qsort(host.nodes, host.node_count, sizeof(hwloc_obj_t), compare_nodes);
    return find_local_nodes();
}

static void load(void)
{
    if (!discover())
        host.load_errno = errno ? errno : EINVAL;
}

accel_status topology_load(void)
{
    pthread_once(&load_once, load);
    errno = host.load_errno;
    return host.load_errno ? fail_errno("hwloc cannot read this host's topology") : ACCEL_OK;
}

size_t topology_node_count(void)
{
    return host.node_count;
}

unsigned topology_node_number(size_t position)
{
    return host.nodes[position]->os_index;
}

size_t topology_find_node(uint64_t number)
{
    for (size_t i = 0; i < host.node_count; i++)
        if (host.nodes[i]->os_index == number)
            return i;
    return NO_NODE;
}

bool topology_has_memory(size_t position)
{
    return has_memory(host.nodes[position]);
}

bool topology_is_usable(size_t position)
{
    return is_usable(host.nodes[position]);
}

accel_status topology_check_usable(size_t position)
{
    hwloc_obj_t node = host.nodes[position];
    if (is_usable(node))
        return ACCEL_OK;
    return fail(ACCEL_RESOURCE_EXHAUSTED, "NUMA node %u %s; the nearest that can be used is %u",
                node->os_index,
                has_memory(node) ? "is outside this process's cpuset (cpuset.mems)"
                                 : "has no memory",
                topology_node_number(host.local_to_node[position]));
}

size_t topology_local_to_node(size_t position)
{
    return host.local_to_node[position == NO_NODE ? 0 : position];
}

size_t topology_local_to_cpu(unsigned cpu)
{
    bool exists = hwloc_bitmap_isset(hwloc_topology_get_topology_cpuset(host.hwloc), cpu);
    return exists ? host.local_to_cpu[cpu] : NO_NODE;
}

size_t topology_current_node(void)
{
    if (host.node_count == 1)
        return 0;
    size_t cpu = (size_t)sched_getcpu();
    return host.local_to_cpu[cpu < host.cpu_count ? cpu : 0];
}

/* hwloc hangs a device whose place it does not know from the root. */
static size_t home_of_device(hwloc_topology_t buses, hwloc_obj_t device)
{
    hwloc_const_cpuset_t cpus = hwloc_get_non_io_ancestor_obj(buses, device)->cpuset;
    if (hwloc_bitmap_iszero(cpus) || hwloc_bitmap_isequal(cpus, hwloc_get_root_obj(buses)->cpuset))
        return NO_NODE;
    return home_of((unsigned)hwloc_bitmap_first(cpus));
}

bool topology_search_buses(const char *address, size_t *position)
{
    hwloc_topology_t buses = NULL;
    hwloc_obj_t device = read_topology(&buses, HWLOC_TYPE_FILTER_KEEP_ALL)
                             ? hwloc_get_pcidev_by_busidstring(buses, address)
                             : NULL;
    *position = device ? home_of_device(buses, device) : NO_NODE;
    if (buses)
        hwloc_topology_destroy(buses);
    return device != NULL;
}

/* hwloc gives a node that has only memory the CPUs of the nearest others, but none if all are
 * equally far. */
static hwloc_const_cpuset_t cpus_of(hwloc_obj_t node)
{
    return hwloc_bitmap_iszero(node->cpuset) ? hwloc_topology_get_topology_cpuset(host.hwloc)
                                             : node->cpuset;
}

accel_status topology_bind_thread(size_t position)
{
    hwloc_obj_t node = host.nodes[position];
    if (!hwloc_bitmap_intersects(cpus_of(node), hwloc_topology_get_allowed_cpuset(host.hwloc)))
        return fail(ACCEL_FAILED_PRECONDITION,
                    "NUMA node %u has no CPU that this process's cpuset allows", node->os_index);
    hwloc_bitmap_t cpus = hwloc_bitmap_dup(cpus_of(node));
    if (!cpus)
        return fail_no_memory();
    if (hwloc_bitmap_intersects(cpus, host.given_cpus))
        hwloc_bitmap_and(cpus, cpus, host.given_cpus);
    accel_status status =
        hwloc_set_cpubind(host.hwloc, cpus, HWLOC_CPUBIND_THREAD) == 0
            ? ACCEL_OK
            : fail_errno("cannot bind this thread to NUMA node %u", node->os_index);
    hwloc_bitmap_free(cpus);
    return status;
}

/* With one usable node there is nothing to bind, and a container may well refuse the call. */
accel_status topology_bind_memory(size_t position)
{
    const int flags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_STRICT | HWLOC_MEMBIND_BYNODESET;
    size_t usable = 0;
    for (size_t i = 0; i < host.node_count; i++)
        usable += is_usable(host.nodes[i]);
    if (topology_check_usable(position) != ACCEL_OK)
        return error_status();
    hwloc_obj_t node = host.nodes[position];
    if (usable == 1 || hwloc_set_membind(host.hwloc, node->nodeset, HWLOC_MEMBIND_BIND, flags) == 0)
        return ACCEL_OK;
    return fail_errno("binding memory to NUMA node %u needs set_mempolicy (in a container, "
                      "CAP_SYS_NICE)",
                      node->os_index);
}

/* For the caller to free, or NULL. */
static hwloc_bitmap_t worker_cpus(size_t position)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_dup(host.given_cpus);
    if (cpus && hwloc_bitmap_intersects(cpus, host.nodes[position]->cpuset))
        hwloc_bitmap_and(cpus, cpus, host.nodes[position]->cpuset);
    return cpus;
}

size_t topology_worker_cores(size_t position)
{
    hwloc_bitmap_t cpus = worker_cpus(position);
    const int depth = hwloc_get_type_or_below_depth(host.hwloc, HWLOC_OBJ_CORE);
    size_t count = 0;
    hwloc_obj_t core = NULL;
    while (cpus &&
           (core = hwloc_get_next_obj_covering_cpuset_by_depth(host.hwloc, cpus, depth, core)))
        count++;
    hwloc_bitmap_free(cpus);
    return count > 0 ? count : 1;
}

void topology_bind_worker(size_t position)
{
    hwloc_bitmap_t cpus = worker_cpus(position);
    if (cpus)
        hwloc_set_cpubind(host.hwloc, cpus, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(cpus);
}
