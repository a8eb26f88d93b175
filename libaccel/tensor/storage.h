/* The name and the sizes of a tensor's storage, as in <accel/debug.h>. The tensor's context has
 * passed context_check(). */
#ifndef ACCEL_TENSOR_STORAGE_H
#define ACCEL_TENSOR_STORAGE_H

#include "tensor/pack.h"

/* The domain's part keeps two domains' records apart. */
static inline uint64_t record_storage_id(const struct region *region, uint32_t index)
{
    return region->header->id << ACCEL_SHM_RECORD_BITS | index;
}

static inline uint64_t storage_id(const accel_tensor *tensor)
{
    return record_storage_id(&tensor_context(tensor)->region, tensor->hold->record);
}

static inline uint64_t storage_reserved_bytes(const accel_tensor *tensor)
{
    return slab_field(record_slab(&tensor_context(tensor)->region, tensor->hold->record),
                      block_bytes);
}

uint64_t storage_logical_bytes(const accel_tensor *tensor);
uint64_t storage_padding_bytes(const accel_tensor *tensor);

/* What a device's padding made of the storage, or NULL if it is not from such a device. */
static inline const struct accel_shm_padding *storage_padding(const accel_tensor *tensor)
{
    uint32_t link = tensor->dtype == ACCEL_VARIANT ? 0 : cell_load(&tensor_record(tensor)->link);
    return link ? record_block(&tensor_context(tensor)->region, link) : NULL;
}

/* Given that: whether the tensor is just what the storage was made for, with no axis moved or cut.
 */
bool storage_is_corner(const accel_tensor *tensor, const struct accel_shm_padding *padding);

#endif
