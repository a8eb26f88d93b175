/* Keeping segments in memory: by a pin of the kernel module, which also keeps their pages from
 * moving, or else by mlock. A segment never has both, and together they stay within one limit. */
#ifndef ACCELD_PINNING_H
#define ACCELD_PINNING_H

#include "daemon/acceld/heap.h"

/* Pins or locks the next `bytes` of a segment that is being filled, as its pool asks, and clears
 * from its flags what is no longer true. It fails if the pool required that. */
accel_status pinning_extend(struct heap *heap, struct segment *segment, uint64_t bytes);

/* Makes the flags of a predecessor's segment true again, before it enters the heap. */
void pinning_adopt(struct heap *heap, struct segment *segment);

/* Whether the segment has a pin that this daemon has no means to undo, and so must stay whole. */
bool pinning_is_stuck(const struct heap *heap, const struct segment *segment);

/* Stops counting that many of the segment's bytes against the limit. */
void pinning_forget(struct heap *heap, const struct segment *segment, uint64_t bytes);

/* Gives back the pages of a range that no segment has, once they are unpinned. */
void pinning_free(const struct heap *heap, uint64_t offset, uint64_t bytes);

#endif
