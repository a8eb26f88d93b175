/* A host tensor on whole pages that show nothing else, as a device needs it. */
#ifndef ACCEL_IO_PAGES_H
#define ACCEL_IO_PAGES_H

#include "tensor/pack.h"

/* A row-major array with the tensor in its leading corner, and then the rest of the last page. */
struct pages {
    int64_t strides[ACCEL_MAX_RANK]; /* in elements */
    uint64_t array_bytes;
    uint64_t bytes;
    bool is_padded; /* by its device; otherwise the array has the tensor's shape */
};

static inline uint64_t tensor_offset_in_block(const accel_tensor *tensor)
{
    const char *block = record_block(&tensor_context(tensor)->region, tensor->hold->record);
    return (uint64_t)((const char *)tensor->data - block);
}

/* These take a dense tensor that is not empty, and the rest also take what pages_for() gave. */
struct pages pages_for(const accel_tensor *tensor);

/* Whether the tensor lies so already. */
bool pages_are_own(const accel_tensor *tensor, const struct pages *pages);

/* A copy that does, or NULL. */
accel_tensor *pages_copy(const accel_tensor *tensor, const struct pages *pages);

/* For such a tensor or copy: zeroes all but the elements, since earlier tensors have left that. */
void pages_clear_gaps(const accel_tensor *tensor, const struct pages *pages);

#endif
