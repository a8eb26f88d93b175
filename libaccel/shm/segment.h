/* Segments, as members see them, and attachment: how a member that has given one to its CUDA driver
 * keeps the daemon from changing it.
 *
 * An attachment is a lock of the member's own description of the file. So it needs no message, a
 * new daemon finds it, and it ends with the member. */
#ifndef ACCEL_SHM_SEGMENT_H
#define ACCEL_SHM_SEGMENT_H

#include "shm/region.h"
#include "uapi/message.h"

static inline bool offset_is_on_gpu(uint64_t offset)
{
    return offset >= ACCEL_SHM_WINDOWS_OFFSET;
}

static inline uint64_t window_of(uint64_t offset)
{
    return (offset - ACCEL_SHM_WINDOWS_OFFSET) / ACCEL_SHM_WINDOW_BYTES;
}

static inline uint64_t window_offset(uint32_t window)
{
    return ACCEL_SHM_WINDOWS_OFFSET + window * ACCEL_SHM_WINDOW_BYTES;
}

static inline struct accel_shm_segment *region_segment(const struct region *region, uint32_t id)
{
    return (struct accel_shm_segment *)region_table(region, ACCEL_SHM_SEGMENTS) + id;
}

/* Finds the segment around an offset in a block that the caller holds. Until the caller is
 * attached, the daemon may split it. */
bool segment_find(struct region *region, uint64_t offset, struct accel_msg_range *found);

/* Whether the table still has that very segment, and it has not been recalled. */
bool segment_is_current(const struct region *region, struct accel_msg_range segment);

/* In these, `memory` is the caller's own description of the file. None of them waits. */

/* For a member. False while the daemon is changing the range. */
bool segment_attach(int memory, uint64_t offset, uint64_t bytes);

/* For the daemon: keeps members from attaching. False if one is attached. */
bool segment_claim(int memory, uint64_t offset, uint64_t bytes);

/* Undoes either. */
void segment_let_go(int memory, uint64_t offset, uint64_t bytes);

bool segment_has_attachments(int memory, uint64_t offset, uint64_t bytes);

/* Wakes every thread in recalls_wait(), which sleeps while the header's count is `seen`. */
void recalls_announce(struct accel_shm_header *header);
void recalls_wait(struct accel_shm_header *header, uint32_t seen);

#endif
