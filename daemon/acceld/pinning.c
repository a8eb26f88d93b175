#include "daemon/acceld/pinning.h"

#include <sys/resource.h>

#include "base/text.h"
#include "memory/placement.h"

static void withdraw(struct segment *segment, uint32_t grants)
{
    segment->flags &= ~grants;
}

static bool needs_lock(const struct segment *segment)
{
    return (segment->flags & (ACCEL_SHM_SEGMENT_LOCKED | ACCEL_SHM_SEGMENT_PINNED)) ==
           ACCEL_SHM_SEGMENT_LOCKED;
}

static void count(struct heap *heap, const struct segment *segment, uint64_t bytes)
{
    heap->pinned_bytes += segment->flags & ACCEL_SHM_SEGMENT_PINNED ? bytes : 0;
    heap->mlocked_bytes += needs_lock(segment) ? bytes : 0;
}

void pinning_forget(struct heap *heap, const struct segment *segment, uint64_t bytes)
{
    count(heap, segment, -bytes);
}

/* The kernel counts pins and locks apart, each against all of RLIMIT_MEMLOCK, so a call for one
 * kind runs with the limit lowered by the other. That leaves it to the kernel to say who is exempt.
 * Returns the limit to restore. */
static struct rlimit lower_limit(uint64_t bytes)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    struct rlimit lowered = {limit.rlim_cur - min_u64(limit.rlim_cur, bytes), limit.rlim_max};
    if (bytes > 0 && limit.rlim_cur != RLIM_INFINITY)
        setrlimit(RLIMIT_MEMLOCK, &lowered);
    return limit;
}

static accel_status lock(const struct heap *heap, struct host_range range)
{
    struct rlimit limit = lower_limit(heap->pinned_bytes);
    bool is_locked = host_lock(range);
    setrlimit(RLIMIT_MEMLOCK, &limit);
    if (is_locked)
        return ACCEL_OK;
    return fail(ACCEL_RESOURCE_EXHAUSTED,
                "pinning is required, but the daemon may lock only %s in all (RLIMIT_MEMLOCK); "
                "raise ulimit -l before it starts, or give it CAP_IPC_LOCK",
                bytes_text(limit.rlim_cur).text);
}

/* Pages may have moved since they were placed, even by the pinning itself, so this is the look at
 * their node that counts. */
static bool pin(const struct heap *heap, struct segment *segment, struct host_range range)
{
    int node = ACCELMEM_NO_NODE;
    struct rlimit limit = lower_limit(heap->mlocked_bytes);
    bool is_pinned = accelmem_pin(&heap->store->module, range, &node) == ACCEL_OK;
    setrlimit(RLIMIT_MEMLOCK, &limit);
    if (is_pinned && node != (int)(segment->pool & ACCEL_SHM_POOL_NODE_MASK))
        withdraw(segment, ACCEL_SHM_SEGMENT_BOUND);
    return is_pinned;
}

static bool unpin(const struct heap *heap, struct host_range range)
{
    const struct accelmem *module = &heap->store->module;
    return !accelmem_is_attached(module) || accelmem_unpin(module, range);
}

/* For a range that is pinned, which pinning again only asks about. */
static bool is_interleaved(const struct heap *heap, struct host_range range)
{
    struct node_list nodes;
    node_list_allowed(&nodes);
    for (uint64_t done = 0; done < range.bytes; done += ACCEL_SHM_HUGE_PAGE) {
        struct host_range page = {range.fd, range.offset + done, range.address + done,
                                  ACCEL_SHM_HUGE_PAGE};
        int node = ACCELMEM_NO_NODE;
        if (nodes.count < 2 || accelmem_pin(&heap->store->module, page, &node) != ACCEL_OK ||
            node != nodes.at[placement_turn(&nodes, page.offset)])
            return false;
    }
    return true;
}

/* A pin that an earlier daemon could not undo would be of other pages, and pass for this one. */
static bool pin_new(const struct heap *heap, struct segment *segment, struct host_range range)
{
    if (!accelmem_is_attached(&heap->store->module) || !unpin(heap, range) ||
        !pin(heap, segment, range))
        return false;
    if ((segment->flags & ACCEL_SHM_SEGMENT_INTERLEAVED) && !is_interleaved(heap, range))
        withdraw(segment, ACCEL_SHM_SEGMENT_INTERLEAVED);
    return true;
}

static accel_status hold_more(const struct heap *heap, struct segment *segment, uint64_t bytes)
{
    struct host_range next = heap_memory(heap, segment->offset + segment->filled, bytes);
    struct host_range all = heap_memory(heap, segment->offset, segment->filled + bytes);
    if (segment->pool & ACCEL_SHM_POOL_NEVER_LOCK)
        withdraw(segment, ACCEL_SHM_SEGMENT_PINNED | ACCEL_SHM_SEGMENT_LOCKED);
    if ((segment->flags & ACCEL_SHM_SEGMENT_PINNED) && !pin_new(heap, segment, next)) {
        withdraw(segment, ACCEL_SHM_SEGMENT_PINNED);
        unpin(heap, all);
        next = all;
    }
    if ((segment->pool & ACCEL_SHM_POOL_STRICT) && !(segment->flags & ACCEL_SHM_SEGMENT_BOUND))
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "strict placement failed: once pinned, pages were outside NUMA node %u",
                    (unsigned)(segment->pool & ACCEL_SHM_POOL_NODE_MASK));
    if (!needs_lock(segment) || lock(heap, next) == ACCEL_OK)
        return ACCEL_OK;
    withdraw(segment, ACCEL_SHM_SEGMENT_LOCKED);
    host_unlock(all);
    return segment->pool & ACCEL_SHM_POOL_MUST_LOCK ? error_status() : ACCEL_OK;
}

/* What is filled already may change from pinned to locked, or to neither. */
accel_status pinning_extend(struct heap *heap, struct segment *segment, uint64_t bytes)
{
    pinning_forget(heap, segment, segment->filled);
    accel_status status = hold_more(heap, segment, bytes);
    count(heap, segment, segment->filled + (status == ACCEL_OK ? bytes : 0));
    return status;
}

/* Pinning again costs nothing, and makes sure. A daemon that cannot ask the module believes its
 * predecessor, since a pin lasts as long as the file. */
static bool is_still_pinned(const struct heap *heap, struct segment *segment, bool exists)
{
    struct host_range all = heap_memory(heap, segment->offset, segment->bytes);
    if (!accelmem_is_attached(&heap->store->module))
        return !accelmem_is_absent();
    if (exists && pin(heap, segment, all))
        return true;
    unpin(heap, all);
    return false;
}

void pinning_adopt(struct heap *heap, struct segment *segment)
{
    /* Holding more than the file has, as only a damaged entry can ask, would bring pages into
     * being. */
    bool exists = heap->reserved_bytes + segment->bytes <= store_allocated_bytes(heap->store);
    if (!(segment->flags & ACCEL_SHM_SEGMENT_LOCKED) ||
        ((segment->flags & ACCEL_SHM_SEGMENT_PINNED) && !is_still_pinned(heap, segment, exists)))
        withdraw(segment, ACCEL_SHM_SEGMENT_PINNED);
    /* The locks died with the daemon before. */
    if (needs_lock(segment) &&
        (!exists || lock(heap, heap_memory(heap, segment->offset, segment->bytes)) != ACCEL_OK))
        withdraw(segment, ACCEL_SHM_SEGMENT_LOCKED);
    count(heap, segment, segment->bytes);
}

bool pinning_is_stuck(const struct heap *heap, const struct segment *segment)
{
    return (segment->flags & ACCEL_SHM_SEGMENT_PINNED) &&
           !accelmem_is_attached(&heap->store->module);
}

/* Pages that stay pinned are left in the file, for the next segment there. */
void pinning_free(const struct heap *heap, uint64_t offset, uint64_t bytes)
{
    struct host_range range = heap_memory(heap, offset, bytes);
    if (unpin(heap, range))
        host_free(range);
}
