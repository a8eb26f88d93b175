/* Looking at a domain without holding what is seen, for reports.
 *
 * Any record may be freed and reused under the reader, who must check each index before following
 * it. The heap is read with pread() on the domain's `memory`, since touching a page that has just
 * been given back would bring it into being again. */
#ifndef ACCEL_SHM_PEEK_H
#define ACCEL_SHM_PEEK_H

#include "shm/region.h"

/* How many entries of a table can be read, up to `limit`. */
uint32_t peek_entries(const struct region *region, enum accel_shm_table table, size_t entry_bytes,
                      uint32_t limit);

/* How many records, with their slabs, and how many pages, with their owners. */
uint32_t peek_record_count(const struct region *region);
uint32_t peek_page_count(const struct region *region);

/* What cannot be read is zero. */
void peek_heap(int memory, void *to, size_t bytes, uint64_t offset);

/* Is told of each cell or slot that is not empty. */
typedef void peek_fn(void *state, uint32_t record, uint64_t position);

/* An array of cells in the heap. */
void peek_cells(int memory, uint64_t offset, uint64_t count, peek_fn *see, void *state);

/* What a name of that kind holds. A broadcast channel's subscriptions are names of their own. */
void peek_name(int memory, const struct accel_shm_name *name, uint32_t kind, peek_fn *see,
               void *state);

#endif
