#include "memory/placement.h"

#include <errno.h>
#include <numaif.h>
#include <unistd.h>

#include "base/error.h"
#include "memory/headroom.h"

enum { MOST_SMALL_PAGES = ACCEL_SHM_HUGE_PAGE / 4096 };

/* The policy belongs to that range of the file, so it holds whichever process faults a page in. */
static bool set_policy(struct host_range range, int mode, const uint16_t *nodes, size_t count,
                       unsigned flags)
{
    enum { WORD_BITS = 8 * sizeof(unsigned long) };
    unsigned long mask[ACCEL_SHM_MAX_NODES / WORD_BITS] = {0};
    for (size_t i = 0; i < count; i++)
        mask[nodes[i] / WORD_BITS] |= 1UL << nodes[i] % WORD_BITS;
    return mbind(range.address, range.bytes, mode, mask, ACCEL_SHM_MAX_NODES + 1, flags) == 0;
}

static accel_status fail_to_bind(unsigned node)
{
    if (errno == EINVAL)
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "strict placement is impossible: NUMA node %u has no memory that the daemon's "
                    "cpuset allows",
                    node);
    return fail_errno("strict placement on NUMA node %u needs mbind (in a container, CAP_SYS_NICE)",
                      node);
}

accel_status placement_begin(struct placement *placement, struct host_range range, uint32_t pool)
{
    struct node_list *nodes = &placement->nodes;
    *placement = (struct placement){.is_strict = pool & ACCEL_SHM_POOL_STRICT};
    if ((pool & ACCEL_SHM_POOL_KIND_MASK) != ACCEL_SHM_POOL_HOST)
        return ACCEL_OK;
    if (pool & ACCEL_SHM_POOL_INTERLEAVED)
        node_list_allowed(nodes);
    if (nodes->count < 2) {
        nodes->count = 1;
        nodes->at[0] = pool & ACCEL_SHM_POOL_NODE_MASK;
    }
    if (set_policy(range, MPOL_PREFERRED, nodes->at, 1, 0))
        return ACCEL_OK;
    nodes->count = 0;
    return placement->is_strict ? fail_to_bind(nodes->at[0]) : ACCEL_OK;
}

/* MPOL_INTERLEAVE would not do. It goes by small pages, so with 2, 4 or 8 nodes the first of every
 * huge page, and hence all of it, would be on the same one. */
void placement_aim(struct placement *placement, struct host_range page)
{
    const struct node_list *nodes = &placement->nodes;
    size_t turn = placement_turn(nodes, page.offset);
    placement->node = nodes->at[turn];
    if (nodes->count > 1)
        set_policy(page, MPOL_PREFERRED, &nodes->at[turn], 1, 0);
}

/* Stores the addresses of the pages that are not known to be on the node, and returns their number.
 */
static size_t find_strays(struct host_range page, uint64_t step, unsigned node, void **strays)
{
    size_t count = 0;
    for (uint64_t offset = 0; offset < page.bytes; offset += step) {
        int found = -1;
        if (get_mempolicy(&found, NULL, 0, page.address + offset, MPOL_F_NODE | MPOL_F_ADDR) != 0 ||
            found != (int)node)
            strays[count++] = page.address + offset;
    }
    return count;
}

/* Docker refuses move_pages() even where it allows mbind(), which takes the node's last pages less
 * gently. */
static void move_strays(struct host_range page, unsigned node, void **strays, size_t count)
{
    int nodes[MOST_SMALL_PAGES], results[MOST_SMALL_PAGES];
    for (size_t i = 0; i < count; i++)
        nodes[i] = (int)node;
    if (move_pages(0, count, strays, nodes, results, MPOL_MF_MOVE) < 0 &&
        (errno == EPERM || errno == ENOSYS))
        set_policy(page, MPOL_BIND, &(uint16_t){(uint16_t)node}, 1, MPOL_MF_MOVE);
    set_policy(page, MPOL_PREFERRED, &(uint16_t){(uint16_t)node}, 1, 0);
}

/* A preference gives way as soon as the node has no free pages, however much file cache it has. A
 * move evicts that. */
bool placement_settle(const struct placement *placement, struct host_range page, uint64_t step)
{
    void *strays[MOST_SMALL_PAGES];
    if (placement->nodes.count == 0)
        return false;
    size_t count = find_strays(page, step, placement->node, strays);
    if (count == 0 || headroom_of_node(placement->node).bytes < page.bytes)
        return count == 0;
    move_strays(page, placement->node, strays, count);
    return find_strays(page, step, placement->node, strays) == 0;
}

accel_status placement_verify(struct placement *placement, struct host_range page, bool is_huge)
{
    if (placement_settle(placement, page, is_huge ? page.bytes : (uint64_t)getpagesize()))
        return ACCEL_OK;
    placement->has_strays = true;
    if (!placement->is_strict)
        return ACCEL_OK;
    return fail(ACCEL_RESOURCE_EXHAUSTED,
                "strict placement failed: NUMA node %u ran out of memory; release tensors, or use "
                "preferred placement",
                placement->node);
}

/* The lasting policy is for pages that come back from swap. With one for the whole range, the
 * kernel also needs only one mapping for it. */
void placement_end(const struct placement *placement, struct host_range range, uint32_t *granted)
{
    const struct node_list *nodes = &placement->nodes;
    if (nodes->count > 1 || placement->is_strict)
        set_policy(range, placement->is_strict ? MPOL_BIND : MPOL_INTERLEAVE, nodes->at,
                   nodes->count, 0);
    if (placement->has_strays || nodes->count != 1)
        *granted &= ~(uint32_t)ACCEL_SHM_SEGMENT_BOUND;
    if (placement->has_strays || nodes->count < 2)
        *granted &= ~(uint32_t)ACCEL_SHM_SEGMENT_INTERLEAVED;
}
