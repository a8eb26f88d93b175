/* sysfs comes first: it needs no scan of the buses, and names the node itself. hwloc goes by CPUs,
 * which a node may lack. */
#include "topology/bus.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "topology/cgroup.h"

/* How deep interfaces can be stacked, as a VLAN is on a bond. The kernel's limit is the same. */
enum { MOST_LAYERS = 8 };

/* Takes a hexadecimal number up to `most`, and the character after it, from the text. */
static bool take_field(const char **text, unsigned long most, char after, unsigned long *field)
{
    size_t digits = strspn(*text, "0123456789abcdefABCDEF");
    *field = strtoul(*text, NULL, 16);
    if (digits == 0 || (*text)[digits] != after || *field > most)
        return false;
    *text += digits + 1;
    return true;
}

/* Spells it as sysfs does. CUDA has capitals, and nvidia-smi eight digits for the domain. */
static bool normalise(const char *text, struct short_text *address)
{
    unsigned long domain = 0, bus, slot, function;
    bool has_domain = strchr(text, ':') != strrchr(text, ':');
    if ((has_domain && !take_field(&text, UINT32_MAX, ':', &domain)) ||
        !take_field(&text, 0xff, ':', &bus) || !take_field(&text, 0x1f, '.', &slot) ||
        !take_field(&text, 7, '\0', &function))
        return false;
    snprintf(address->text, sizeof address->text, "%04lx:%02lx:%02lx.%lx", domain, bus, slot,
             function);
    return true;
}

bool bus_is_pci_address(const char *text)
{
    struct short_text address;
    return normalise(text, &address);
}

/* False if there is no such device. One on a bus of its own, like virtio or USB, is on the node of
 * whatever is above it. */
static bool read_node(const char *device, size_t *position)
{
    char folder[PATH_MAX];
    if (!realpath(device, folder))
        return false;
    *position = NO_NODE;
    for (char *last; *position == NO_NODE && (last = strrchr(folder, '/')); *last = '\0')
        *position = topology_find_node(read_kernel_number(folder, "numa_node", "", UINT64_MAX));
    return true;
}

accel_status bus_locate_pci(const char *address, size_t *position)
{
    struct short_text known;
    char device[PATH_MAX];
    if (!normalise(address, &known))
        return fail(ACCEL_INVALID_ARGUMENT, "%s is no PCI address of the form 0000:3b:00.0",
                    quoted(address).text);
    snprintf(device, sizeof device, "/sys/bus/pci/devices/%s", known.text);
    bool exists = read_node(device, position);
    if (exists && (*position != NO_NODE || topology_node_count() == 1))
        return ACCEL_OK;
    if (topology_search_buses(known.text, position) || exists)
        return ACCEL_OK;
    return fail(ACCEL_NOT_FOUND, "there is no PCI device %s; see lspci -D", known.text);
}

/* Replaces an interface's folder by that of the first one under it. */
static bool descend(char folder[PATH_MAX])
{
    char pattern[PATH_MAX + 16];
    glob_t lower;
    snprintf(pattern, sizeof pattern, "%s/lower_*", folder);
    bool exists = glob(pattern, 0, NULL, &lower) == 0 && realpath(lower.gl_pathv[0], folder);
    globfree(&lower);
    return exists;
}

static bool find_interface(const char *name, char folder[PATH_MAX])
{
    static const char *const classes[] = {"net", "infiniband"};
    for (size_t i = 0; i < ARRAY_LENGTH(classes); i++) {
        snprintf(folder, PATH_MAX, "/sys/class/%s/%s", classes[i], name);
        if (access(folder, F_OK) == 0)
            return true;
    }
    return false;
}

accel_status bus_locate_nic(const char *name, size_t *position)
{
    char folder[PATH_MAX], device[PATH_MAX + 16];
    if (name[strspn(name, ".")] == '\0' || strchr(name, '/') || strlen(name) > NAME_MAX)
        return fail(ACCEL_INVALID_ARGUMENT, "%s cannot be the name of a network interface",
                    quoted(name).text);
    if (!find_interface(name, folder))
        return fail(ACCEL_NOT_FOUND, "there is no network interface or RDMA device %s; see ip link",
                    quoted(name).text);
    for (int layers = 0; layers <= MOST_LAYERS; layers++) {
        snprintf(device, sizeof device, "%s/device", folder);
        if (read_node(device, position))
            return ACCEL_OK;
        if (!descend(folder))
            break;
    }
    return fail(
        ACCEL_FAILED_PRECONDITION,
        "the network interface %s is virtual, and so on no node; name the card that carries "
        "its traffic, or that card's PCI address",
        quoted(name).text);
}
