#include "daemon/acceld/heap.h"

#include <stdlib.h>

#include "base/text.h"
#include "daemon/acceld/pinning.h"
#include "memory/headroom.h"

#define FILL_STEP (8 * MIB)

static struct accel_shm_segment *shared_entry(const struct heap *heap, uint32_t id)
{
    return region_segment(&heap->store->region, id);
}

static uint64_t heap_bytes(const struct heap *heap)
{
    return heap->store->region.bytes - accel_shm_offset(ACCEL_SHM_HEAP);
}

static bool is_ready(const struct segment *segment)
{
    return segment->filled == segment->bytes;
}

bool heap_is_pool(uint32_t pool)
{
    const uint32_t locking = ACCEL_SHM_POOL_MUST_LOCK | ACCEL_SHM_POOL_NEVER_LOCK;
    const uint32_t placing = ACCEL_SHM_POOL_STRICT | ACCEL_SHM_POOL_INTERLEAVED;
    if (pool == ACCEL_SHM_CONTROL_POOL)
        return true;
    return (pool & locking) != locking && (pool & placing) != placing &&
           (pool & ~(locking | placing | ACCEL_SHM_POOL_NODE_MASK)) == ACCEL_SHM_POOL_HOST;
}

static void map_pages(struct heap *heap, uint32_t id)
{
    const struct segment *segment = &heap->segments[id];
    for (uint64_t done = 0; done < segment->bytes && !segment_is_on_gpu(segment);
         done += ACCEL_SHM_HUGE_PAGE)
        heap->segment_of_page[(segment->offset + done) / ACCEL_SHM_HUGE_PAGE] = id;
}

static uint64_t *total_for(struct heap *heap, const struct segment *segment)
{
    return segment_is_on_gpu(segment) ? &heap->gpu_bytes : &heap->reserved_bytes;
}

static void enter_segment(struct heap *heap, uint32_t id, struct segment segment)
{
    heap->segments[id] = segment;
    *total_for(heap, &segment) += segment.bytes;
    ids_take(&heap->ids, id);
}

/* Takes the offsets of an untrusted segment, if it is sound. */
static bool take_offsets(struct heap *heap, uint32_t id, struct segment *segment)
{
    if (segment_is_on_gpu(segment)) {
        segment->flags &= FATES;
        return segment->pool - ACCEL_SHM_POOL_GPU < ACCEL_SHM_MAX_GPUS && segment->bytes > 0 &&
               segment->bytes <= ACCEL_SHM_WINDOW_BYTES &&
               segment->bytes % ACCEL_SHM_HUGE_PAGE == 0 &&
               windows_take_at(&heap->windows, segment->offset, id);
    }
    /* Where a split was left half done, whichever entry comes first gets the upper part. */
    segment->bytes = min_u64(segment->bytes, gaps_room_at(&heap->unused, segment->offset));
    return (segment->offset | segment->bytes) % ACCEL_SHM_HUGE_PAGE == 0 &&
           heap_is_pool(segment->pool) &&
           gaps_take_at(&heap->unused, segment->offset, segment->bytes);
}

static void adopt_segment(struct heap *heap, uint32_t id)
{
    struct accel_shm_segment *entry = shared_entry(heap, id);
    struct segment segment = {.offset = atomic_load(&entry->offset),
                              .bytes = atomic_load(&entry->bytes),
                              .pool = entry->pool,
                              .flags =
                                  atomic_load(&entry->flags) & (ACCEL_SHM_SEGMENT_GRANTS | FATES),
                              .keeper = entry->keeper};
    bool is_sound = take_offsets(heap, id, &segment);
    atomic_store(&entry->bytes, is_sound ? segment.bytes : 0);
    if (!is_sound)
        return;
    segment.filled = segment.bytes;
    gaps_give(&segment.gaps, segment.offset, segment.bytes);
    if (segment.keeper >= ACCEL_SHM_MAX_MEMBERS ||
        !store_is_member_alive(heap->store, segment.keeper))
        segment.keeper = 0;
    pinning_adopt(heap, &segment);
    atomic_store(&entry->flags, segment.flags);
    enter_segment(heap, id, segment);
    map_pages(heap, id);
}

accel_status heap_open(struct heap *heap, struct store *store)
{
    heap->store = store;
    heap->segments = calloc(ACCEL_SHM_MAX_SEGMENTS, sizeof *heap->segments);
    heap->segment_of_page = calloc(heap_bytes(heap) / ACCEL_SHM_HUGE_PAGE, sizeof(uint32_t));
    if (!heap->segments || !heap->segment_of_page || !ids_init(&heap->ids, ACCEL_SHM_MAX_SEGMENTS))
        return fail_no_memory();
    if (windows_open(&heap->windows, store) != ACCEL_OK)
        return error_status();
    gaps_give(&heap->unused, 0, heap_bytes(heap));
    uint32_t count = store_entries(store, ACCEL_SHM_SEGMENTS, sizeof(struct accel_shm_segment),
                                   ACCEL_SHM_MAX_SEGMENTS);
    for (uint32_t id = 0; id < count; id++)
        adopt_segment(heap, id);
    /* The daemon before may have died while it filled, freed or recalled a segment. */
    recalls_announce(store->region.header);
    for (size_t i = 0; i < heap->unused.count; i++)
        pinning_free(heap, heap->unused.items[i].offset, heap->unused.items[i].bytes);
    return ACCEL_OK;
}

void heap_close(struct heap *heap)
{
    FOR_EACH_ID (id, &heap->ids)
        gaps_free(&heap->segments[id].gaps);
    windows_close(&heap->windows);
    gaps_free(&heap->unused);
    ids_free(&heap->ids);
    free(heap->segment_of_page);
    free(heap->segments);
}

/* A large tensor's GPU segment is not for smaller ones, which would keep all of it alive. */
static bool suits(const struct segment *segment, uint64_t bytes)
{
    bool is_single = segment_is_on_gpu(segment) && !segment->keeper &&
                     segment->bytes > LARGEST_SHARED_GPU_SEGMENT;
    return segment_is_open(segment) && !(is_single && bytes < segment->bytes / 4 * 3);
}

bool heap_take_from(struct heap *heap, uint32_t segment, uint64_t bytes, struct heap_range *range)
{
    *range = (struct heap_range){.bytes = align_up(bytes, HEAP_GRAIN)};
    if (!suits(&heap->segments[segment], bytes) ||
        !gaps_take(&heap->segments[segment].gaps, range->bytes, &range->offset))
        return false;
    heap->segments[segment].idle_sweeps = 0;
    return true;
}

bool heap_take(struct heap *heap, uint32_t pool, uint64_t bytes, struct heap_range *range)
{
    /* Kept segments first, since nothing in them is given up for being idle. */
    for (int kept = 1; kept >= 0; kept--)
        FOR_EACH_ID (id, &heap->ids)
            if (heap->segments[id].pool == pool && (heap->segments[id].keeper != 0) == kept &&
                heap_take_from(heap, id, bytes, range))
                return true;
    return false;
}

bool heap_take_at(struct heap *heap, uint32_t pool, struct heap_range range)
{
    bool is_in_window = window_of(range.offset) < ACCEL_SHM_MAX_WINDOWS &&
                        ids_has(&heap->windows.ids, (uint32_t)window_of(range.offset));
    if ((range.offset >= heap_bytes(heap) && !is_in_window) ||
        (range.offset | range.bytes) % HEAP_GRAIN != 0)
        return false;
    struct segment *segment = &heap->segments[heap_segment_at(heap, range.offset)];
    return segment->pool == pool && gaps_take_at(&segment->gaps, range.offset, range.bytes);
}

void heap_give(struct heap *heap, struct heap_range range)
{
    gaps_give(&heap->segments[heap_segment_at(heap, range.offset)].gaps, range.offset, range.bytes);
}

/* What is promised to segments that are still being filled, and whose pools are like `pool` in the
 * bits of `mask`. */
static uint64_t unfilled_bytes(const struct heap *heap, uint32_t pool, uint32_t mask)
{
    uint64_t bytes = 0;
    FOR_EACH_ID (id, &heap->ids)
        if (!((heap->segments[id].pool ^ pool) & mask))
            bytes += heap->segments[id].bytes - heap->segments[id].filled;
    return bytes;
}

/* What is on its way to one node takes nothing from another. */
static struct headroom unpromised_headroom(const struct heap *heap, uint32_t pool)
{
    const uint32_t place =
        ACCEL_SHM_POOL_KIND_MASK | ACCEL_SHM_POOL_INTERLEAVED | ACCEL_SHM_POOL_NODE_MASK;
    struct headroom all = headroom_for(pool & ~(uint32_t)ACCEL_SHM_POOL_STRICT);
    all.bytes -= min_u64(all.bytes, unfilled_bytes(heap, 0, 0));
    if (!(pool & ACCEL_SHM_POOL_STRICT))
        return all;
    struct headroom node = headroom_of_node(pool & ACCEL_SHM_POOL_NODE_MASK);
    node.bytes -= min_u64(node.bytes, unfilled_bytes(heap, pool, place));
    return node.bytes < all.bytes ? node : all;
}

accel_status heap_check_room(const struct heap *heap, uint32_t pool, uint64_t bytes,
                             uint64_t freeable)
{
    uint64_t needed = bytes - min_u64(bytes, freeable);
    uint64_t quota = heap->store->quota_bytes;
    if (quota != 0 && needed > quota - min_u64(quota, heap->reserved_bytes))
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "cannot reserve %s: the domain's quota is %s, and %s of it is reserved",
                    bytes_text(bytes).text, bytes_text(quota).text,
                    bytes_text(heap->reserved_bytes).text);
    struct headroom headroom = unpromised_headroom(heap, pool);
    if (needed > headroom.bytes)
        return fail(ACCEL_RESOURCE_EXHAUSTED,
                    "cannot reserve %s: %s has only %s to spare; release tensors, or use less",
                    bytes_text(bytes).text, headroom.limit, bytes_text(headroom.bytes).text);
    return ACCEL_OK;
}

uint64_t heap_flagged_bytes(const struct heap *heap, uint32_t flag)
{
    uint64_t bytes = 0;
    FOR_EACH_ID (id, &heap->ids)
        bytes += heap->segments[id].flags & flag ? heap->segments[id].filled : 0;
    return bytes;
}

static accel_status find_entry(struct heap *heap, uint32_t *id)
{
    if (!ids_find(&heap->ids, 0, id))
        return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain has its limit of %d segments",
                    ACCEL_SHM_MAX_SEGMENTS);
    return store_add_entry(heap->store, ACCEL_SHM_SEGMENTS, *id, sizeof(struct accel_shm_segment));
}

static accel_status take_unused(struct heap *heap, struct segment *segment)
{
    if (gaps_take(&heap->unused, segment->bytes, &segment->offset))
        return ACCEL_OK;
    return fail(ACCEL_RESOURCE_EXHAUSTED, "the domain's address space has no gap of %s left",
                bytes_text(segment->bytes).text);
}

accel_status heap_begin_segment(struct heap *heap, uint32_t pool, uint64_t bytes, uint32_t keeper,
                                uint32_t *segment)
{
    struct segment added = {.pool = pool, .flags = ACCEL_SHM_SEGMENT_GRANTS, .keeper = keeper};
    added.bytes = align_up(bytes, ACCEL_SHM_HUGE_PAGE);
    uint32_t id;
    if (heap_check_room(heap, pool, added.bytes, 0) != ACCEL_OK ||
        find_entry(heap, &id) != ACCEL_OK || take_unused(heap, &added) != ACCEL_OK) {
        heap->store->is_starved = true;
        return error_status();
    }
    enter_segment(heap, id, added);
    *segment = id;
    return ACCEL_OK;
}

static void publish(struct heap *heap, uint32_t id)
{
    const struct segment *segment = &heap->segments[id];
    struct accel_shm_segment *entry = shared_entry(heap, id);
    map_pages(heap, id);
    entry->pool = segment->pool;
    entry->keeper = segment->keeper;
    /* These pair with the loads of a member that asks for a tensor's storage flags. */
    atomic_store(&entry->offset, segment->offset);
    atomic_store(&entry->flags, segment->flags);
    atomic_store(&entry->bytes, segment->bytes);
}

accel_status heap_add_gpu_segment(struct heap *heap, uint32_t pool, uint64_t bytes, uint32_t keeper,
                                  int descriptor, uint32_t *segment)
{
    uint32_t id;
    uint32_t window = 0;
    if (find_entry(heap, &id) != ACCEL_OK || windows_find(&heap->windows, &window) != ACCEL_OK)
        return error_status();
    struct segment added = {.offset = window_offset(window),
                            .bytes = bytes,
                            .filled = bytes,
                            .pool = pool,
                            .keeper = keeper};
    if (!take_offsets(heap, id, &added))
        return fail(ACCEL_INVALID_ARGUMENT, "no GPU segment can have %s", bytes_text(bytes).text);
    if (windows_hold(&heap->windows, window, descriptor) != ACCEL_OK) {
        windows_give(&heap->windows, window);
        return error_status();
    }
    gaps_give(&added.gaps, added.offset, bytes);
    enter_segment(heap, id, added);
    publish(heap, id);
    *segment = id;
    return ACCEL_OK;
}

static void finish_filling(struct heap *heap, uint32_t id)
{
    struct segment *segment = &heap->segments[id];
    store_extend(heap->store, ACCEL_SHM_HEAP, segment->offset + segment->bytes);
    publish(heap, id);
    gaps_give(&segment->gaps, segment->offset, segment->bytes);
}

/* Others under the same limit, such as another domain, may have grown since the last step. */
static accel_status check_rest_fits(const struct segment *segment)
{
    if (segment->filled == 0)
        return ACCEL_OK;
    struct headroom headroom = headroom_for(segment->pool);
    if (segment->bytes - segment->filled <= headroom.bytes)
        return ACCEL_OK;
    return fail(ACCEL_RESOURCE_EXHAUSTED,
                "%s has only %s to spare, since others took some meanwhile", headroom.limit,
                bytes_text(segment->filled + headroom.bytes).text);
}

accel_status heap_fill_segment(struct heap *heap, uint32_t id, bool *ready)
{
    struct segment *segment = &heap->segments[id];
    uint64_t step = min_u64(FILL_STEP, segment->bytes - segment->filled);
    accel_status status = check_rest_fits(segment);
    if (status == ACCEL_OK)
        status = host_commit(heap_memory(heap, segment->offset + segment->filled, step),
                             segment->pool, &segment->flags);
    if (status == ACCEL_OK)
        status = pinning_extend(heap, segment, step);
    if (status != ACCEL_OK) {
        status = fail(status, "cannot reserve %s: %s", bytes_text(segment->bytes).text,
                      accel_last_error());
        heap->store->is_starved = segment->pool & ACCEL_SHM_POOL_MUST_LOCK; /* ulimit -l */
        heap_remove_segment(heap, id);
        return status;
    }
    segment->filled += step;
    *ready = is_ready(segment);
    if (*ready)
        finish_filling(heap, id);
    return ACCEL_OK;
}

/* The table changes first, so that no successor counts on pages that are gone. */
void heap_shrink(struct heap *heap, uint32_t id, uint64_t bytes)
{
    struct segment *segment = &heap->segments[id];
    uint64_t freed = segment->bytes - bytes;
    atomic_store(&shared_entry(heap, id)->bytes, bytes);
    if (segment_is_on_gpu(segment)) {
        windows_give(&heap->windows, (uint32_t)window_of(segment->offset));
    } else {
        pinning_forget(heap, segment, segment->filled - bytes);
        pinning_free(heap, segment->offset + bytes, freed);
        gaps_give(&heap->unused, segment->offset + bytes, freed);
    }
    *total_for(heap, segment) -= freed;
    segment->bytes = bytes;
    segment->filled = bytes;
    if (bytes == 0) {
        gaps_free(&segment->gaps);
        ids_give(&heap->ids, id);
    }
}

void heap_remove_segment(struct heap *heap, uint32_t segment)
{
    heap_shrink(heap, segment, 0);
}

bool heap_split(struct heap *heap, uint32_t id, size_t position, uint64_t offset)
{
    uint32_t upper_id;
    if (find_entry(heap, &upper_id) != ACCEL_OK)
        return false;
    struct segment *lower = &heap->segments[id];
    struct segment *upper = &heap->segments[upper_id];
    *upper = *lower;
    upper->offset = offset;
    upper->filled = upper->bytes = lower->offset + lower->bytes - offset;
    upper->gaps = (struct gaps){0};
    for (size_t i = position; i < lower->gaps.count; i++) {
        struct gap gap = lower->gaps.items[i];
        uint64_t start = max_u64(gap.offset, offset);
        if (start < gap.offset + gap.bytes)
            gaps_give(&upper->gaps, start, gap.offset + gap.bytes - start);
    }
    lower->gaps.items[position].bytes = offset - lower->gaps.items[position].offset;
    lower->gaps.count = position + 1;
    lower->filled = lower->bytes = offset - lower->offset;
    ids_take(&heap->ids, upper_id);
    publish(heap, upper_id);
    atomic_store(&shared_entry(heap, id)->bytes, lower->bytes);
    return true;
}

void heap_mark(struct heap *heap, uint32_t id, uint32_t fate)
{
    struct segment *segment = &heap->segments[id];
    segment->flags |= fate;
    shared_entry(heap, id)->keeper = segment->keeper = 0;
    /* Pairs with the loads of the members that are attached. */
    atomic_store(&shared_entry(heap, id)->flags, segment->flags);
}

void heap_unkeep(struct heap *heap, uint32_t id, uint32_t member)
{
    if (heap->segments[id].keeper == member)
        shared_entry(heap, id)->keeper = heap->segments[id].keeper = 0;
}

void heap_forget_keeper(struct heap *heap, uint32_t member)
{
    FOR_EACH_ID (id, &heap->ids)
        heap_unkeep(heap, id, member);
}
