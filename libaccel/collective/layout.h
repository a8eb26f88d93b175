/* A value's dense items side by side in one block, so that work on any number of them can be cut
 * anywhere, and sent as one message. */
#ifndef ACCEL_COLLECTIVE_LAYOUT_H
#define ACCEL_COLLECTIVE_LAYOUT_H

#include "variable/leaves.h"

enum { LAYOUT_ALIGNMENT = 64 }; /* of each part, and of wherever the block is cut */

struct part {
    uint64_t begin, end; /* in bytes */
    accel_dtype given;   /* the item's dtype */
    accel_dtype kept;    /* the block's */
};

/* It starts zeroed, and can be planned again and again. */
struct layout {
    struct part *parts;
    size_t count, room;
    uint64_t bytes;
};

/* If it `widens`, the block keeps half precision as float32. */
accel_status layout_plan(struct layout *layout, const struct leaves *leaves, bool widens);
void layout_free(struct layout *layout);

/* The first part that ends after that offset, or the count. */
size_t layout_find(const struct layout *layout, uint64_t offset);

/* A new block on the calling thread's node: for a dense value, a tensor of its shape. */
accel_tensor *layout_new_block(const struct layout *layout, const struct leaves *leaves,
                               accel_context *context);

/* A new handle on what a filled block holds, with the structure and dtypes of `value`. */
accel_tensor *layout_unfold(const struct layout *layout, struct leaves *leaves,
                            const accel_tensor *value, const accel_tensor *block);

/* A tensor of that many bytes, on the calling thread's node. */
accel_tensor *byte_tensor_new(accel_context *context, uint64_t count);

/* A row-major view of such a tensor's bytes from an aligned offset on, as any dtype. */
accel_tensor *bytes_view(const accel_tensor *bytes, uint64_t offset, accel_dtype dtype, int ndim,
                         const int64_t *shape);

#endif
