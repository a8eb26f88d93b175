#include "daemon/acceld/trim.h"

#include "base/clock.h"
#include "daemon/acceld/closer.h"
#include "daemon/acceld/pinning.h"

#define RECALL_PATIENCE (2 * SECOND)

enum { IDLE_SWEEPS = 3 };

static struct gap huge_pages_in(struct gap gap)
{
    uint64_t start = align_up(gap.offset, ACCEL_SHM_HUGE_PAGE);
    uint64_t end = (gap.offset + gap.bytes) / ACCEL_SHM_HUGE_PAGE * ACCEL_SHM_HUGE_PAGE;
    return (struct gap){start, end - min_u64(start, end)};
}

static bool can_be_cut(const struct segment *segment)
{
    if (segment_is_on_gpu(segment) || (segment->flags & ACCEL_SHM_SEGMENT_CONDEMNED))
        return false;
    for (size_t i = 0; i < segment->gaps.count; i++)
        if (huge_pages_in(segment->gaps.items[i]).bytes > 0)
            return true;
    return false;
}

/* From the top down, so that each gap's huge pages are the segment's last when they go. */
static void cut(struct heap *heap, uint32_t id)
{
    struct segment *segment = &heap->segments[id];
    for (size_t position = segment->gaps.count; position-- > 0;) {
        struct gap pages = huge_pages_in(segment->gaps.items[position]);
        uint64_t end = pages.offset + pages.bytes;
        if (pages.bytes > 0 &&
            (end == segment->offset + segment->bytes || heap_split(heap, id, position, end)) &&
            gaps_take_at(&segment->gaps, pages.offset, pages.bytes))
            heap_shrink(heap, id, pages.offset - segment->offset);
    }
}

static void recall(struct heap *heap, uint32_t id)
{
    heap_mark(heap, id, ACCEL_SHM_SEGMENT_RECALLED);
    heap->segments[id].recalled_at = clock_now();
    recalls_announce(heap->store->region.header);
}

static void trim(struct heap *heap, uint32_t id)
{
    const struct segment segment = heap->segments[id];
    bool is_empty = gaps_room_at(&segment.gaps, segment.offset) == segment.bytes;
    if (segment.keeper || pinning_is_stuck(heap, &segment) || !(is_empty || can_be_cut(&segment)))
        return;
    if (segment_claim(heap->store->fd, segment.offset, segment.bytes)) {
        if (is_empty)
            heap_remove_segment(heap, id);
        else
            cut(heap, id);
        segment_let_go(heap->store->fd, segment.offset, segment.bytes);
    } else if (is_empty && !(segment.flags & ACCEL_SHM_SEGMENT_RECALLED)) {
        recall(heap, id);
    }
}

static bool is_in(const struct segment *segment, uint32_t pool)
{
    return pool == 0 ? !segment_is_on_gpu(segment) : segment->pool == pool;
}

void heap_trim(struct heap *heap, uint32_t pool)
{
    FOR_EACH_ID (id, &heap->ids)
        if (is_in(&heap->segments[id], pool))
            trim(heap, id);
}

void heap_sweep(struct heap *heap)
{
    FOR_EACH_ID (id, &heap->ids) {
        struct segment *segment = &heap->segments[id];
        if (segment->idle_sweeps < IDLE_SWEEPS - 1 && segment_is_open(segment))
            segment->idle_sweeps++;
        else
            trim(heap, id);
    }
}

bool heap_expects_memory(struct heap *heap, uint32_t pool)
{
    int64_t now = clock_now();
    bool any = false;
    FOR_EACH_ID (id, &heap->ids) {
        const struct segment *segment = &heap->segments[id];
        if ((segment->flags & ACCEL_SHM_SEGMENT_RECALLED) && is_in(segment, pool)) {
            any |= now - segment->recalled_at < RECALL_PATIENCE;
            trim(heap, id);
        }
    }
    return any || ((pool & ACCEL_SHM_POOL_GPU) && closer_is_busy(RECALL_PATIENCE));
}
