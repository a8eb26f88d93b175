/* The heap: segments, and the ranges inside them that slabs and rings occupy. */
#ifndef ACCELD_HEAP_H
#define ACCELD_HEAP_H

#include "daemon/acceld/gaps.h"
#include "daemon/acceld/windows.h"

#define HEAP_GRAIN (4 * KIB) /* ranges are multiples of this */
#define NO_SEGMENT UINT32_MAX

/* One tensor keeps its whole GPU segment alive, so those that tensors share are no larger. */
#define LARGEST_SHARED_GPU_SEGMENT (512 * MIB)

enum { FATES = ACCEL_SHM_SEGMENT_CONDEMNED | ACCEL_SHM_SEGMENT_RECALLED };

struct segment {
    uint64_t offset;
    uint64_t bytes;
    uint64_t filled; /* nothing is handed out until this reaches `bytes` */
    uint32_t pool;
    uint32_t flags;
    uint32_t keeper;
    uint32_t idle_sweeps;
    int64_t recalled_at;
    struct gaps gaps;
};

static inline bool segment_is_on_gpu(const struct segment *segment)
{
    return offset_is_on_gpu(segment->offset);
}

/* Whether ranges may be taken from it. */
static inline bool segment_is_open(const struct segment *segment)
{
    return !(segment->flags & FATES);
}

struct heap {
    struct store *store;
    struct segment *segments;
    uint32_t *segment_of_page; /* by huge page; valid inside segments that are ready */
    struct ids ids;
    struct gaps unused;      /* the heap outside every segment */
    uint64_t reserved_bytes; /* on the host */
    uint64_t pinned_bytes;   /* of those, as far as they are filled */
    uint64_t mlocked_bytes;  /* likewise; none is both */
    uint64_t gpu_bytes;
    struct windows windows;
};

struct heap_range {
    uint64_t offset;
    uint64_t bytes;
};

/* Takes over the segments that the store lists, with all their space free, and locks them again. */
accel_status heap_open(struct heap *heap, struct store *store);
void heap_close(struct heap *heap);

static inline struct host_range heap_memory(const struct heap *heap, uint64_t offset,
                                            uint64_t bytes)
{
    return store_range(heap->store, ACCEL_SHM_HEAP, offset, bytes);
}

/* Whether a member's pool is one that the host can have. */
bool heap_is_pool(uint32_t pool);

/* The segment that a range taken from the heap is in now. */
static inline uint32_t heap_segment_at(const struct heap *heap, uint64_t offset)
{
    return offset_is_on_gpu(offset) ? heap->windows.segment[window_of(offset)]
                                    : heap->segment_of_page[offset / ACCEL_SHM_HUGE_PAGE];
}

static inline struct accel_msg_range heap_describe(const struct heap *heap, uint32_t id)
{
    return (struct accel_msg_range){
        .offset = heap->segments[id].offset, .bytes = heap->segments[id].bytes, .segment = id};
}

/* Takes a range from the pool's segments, or from that one. False if it does not fit. */
bool heap_take(struct heap *heap, uint32_t pool, uint64_t bytes, struct heap_range *range);
bool heap_take_from(struct heap *heap, uint32_t segment, uint64_t bytes, struct heap_range *range);

/* Takes that very range, which may be untrusted, if it is free in a segment of the pool. */
bool heap_take_at(struct heap *heap, uint32_t pool, struct heap_range range);

void heap_give(struct heap *heap, struct heap_range range);

/* Fails, with the limit's name, if `bytes` would not fit even with `freeable` given back first. */
accel_status heap_check_room(const struct heap *heap, uint32_t pool, uint64_t bytes,
                             uint64_t freeable);

/* Begins a segment with room for `bytes`. It stays while `keeper`, unless that is 0, is a member.
 */
accel_status heap_begin_segment(struct heap *heap, uint32_t pool, uint64_t bytes, uint32_t keeper,
                                uint32_t *segment);

/* Fills a little more of it, so that a large one holds up nobody else. A failure removes it. */
accel_status heap_fill_segment(struct heap *heap, uint32_t id, bool *ready);

/* Adds a GPU segment that a member has made, and holds a copy of its descriptor. */
accel_status heap_add_gpu_segment(struct heap *heap, uint32_t pool, uint64_t bytes, uint32_t keeper,
                                  int descriptor, uint32_t *segment);

void heap_remove_segment(struct heap *heap, uint32_t segment);

/* Gives back all of a segment from `bytes` on, which has been taken from its gaps. For a GPU
 * segment that can only be 0. */
void heap_shrink(struct heap *heap, uint32_t id, uint64_t bytes);

/* Makes a segment of its own of all from `offset` on, which is in the gap of that position. */
bool heap_split(struct heap *heap, uint32_t id, size_t position, uint64_t offset);

/* Gives a segment one of the FATES. Nobody keeps it any more. */
void heap_mark(struct heap *heap, uint32_t id, uint32_t fate);

/* The member no longer keeps that segment, or any. */
void heap_unkeep(struct heap *heap, uint32_t id, uint32_t member);
void heap_forget_keeper(struct heap *heap, uint32_t member);

/* The bytes in segments that have an ACCEL_SHM_SEGMENT_* flag. */
uint64_t heap_flagged_bytes(const struct heap *heap, uint32_t flag);

#endif
