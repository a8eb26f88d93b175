#include "tensor/placement.h"

#include "tensor/pack.h"

/* The ACCEL_STORAGE_* bits without which the pool hands out nothing. */
static unsigned required_by(uint32_t pool)
{
    return (pool & ACCEL_SHM_POOL_STRICT ? ACCEL_STORAGE_BOUND : 0) |
           (pool & ACCEL_SHM_POOL_MUST_LOCK ? ACCEL_STORAGE_LOCKED : 0);
}

/* A handle's device has its own context's placement, but the storage may be another member's work.
 */
bool tensor_is_placed(const accel_tensor *tensor, const accel_device *device)
{
    const uint32_t place =
        ACCEL_SHM_POOL_NODE_MASK | ACCEL_SHM_POOL_GPU | ACCEL_SHM_POOL_INTERLEAVED;
    const struct region *region = &tensor_context(tensor)->region;
    uint32_t pool = slab_field(record_slab(region, tensor->hold->record), bucket);
    if (region->header->id != device->context->region.header->id || ((pool ^ device->pool) & place))
        return false;
    unsigned required = required_by(device->pool);
    return !required || (accel_tensor_storage_flags(tensor) & required) == required;
}
