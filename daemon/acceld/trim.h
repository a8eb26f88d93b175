/* Giving idle memory back.
 *
 * A segment that a member is attached to cannot be cut, so it is recalled once it is empty, and
 * goes when the last member has let go. GPU segments and condemned ones also go only whole. */
#ifndef ACCELD_TRIM_H
#define ACCELD_TRIM_H

#include "daemon/acceld/heap.h"

/* Gives back what is free in each segment that nobody keeps: of the pool's, or with 0 of all the
 * host's. heap_sweep() does so, on every device, for those that nothing was taken from lately. */
void heap_trim(struct heap *heap, uint32_t pool);
void heap_sweep(struct heap *heap);

/* Whether a segment of the pool, or with 0 of the host, was recalled or is being freed, and so
 * lately that it is worth asking again. Removes those that members have let go of. */
bool heap_expects_memory(struct heap *heap, uint32_t pool);

#endif
