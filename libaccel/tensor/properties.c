/* What a caller can ask about a tensor and its memory. */
#include "memory/host.h"
#include "tensor/dtype.h"
#include "tensor/pack.h"

static_assert((int)ACCEL_STORAGE_BOUND == (int)ACCEL_SHM_SEGMENT_BOUND &&
                  (int)ACCEL_STORAGE_LOCKED == (int)ACCEL_SHM_SEGMENT_LOCKED &&
                  (int)ACCEL_STORAGE_HUGE_PAGES == (int)ACCEL_SHM_SEGMENT_HUGE,
              "a segment's flags are passed on as they are");

accel_dtype accel_tensor_dtype(const accel_tensor *tensor)
{
    return REPORT_IF_NULL(tensor) ? 0 : tensor->dtype;
}

int accel_tensor_ndim(const accel_tensor *tensor)
{
    return REPORT_IF_NULL(tensor) ? -1 : tensor->ndim;
}

const int64_t *accel_tensor_shape(const accel_tensor *tensor)
{
    return REPORT_IF_NULL(tensor) ? NULL : tensor->shape;
}

const int64_t *accel_tensor_strides(const accel_tensor *tensor)
{
    return REPORT_IF_NULL(tensor) ? NULL : tensor->strides;
}

int64_t accel_tensor_elements(const accel_tensor *tensor)
{
    return REPORT_IF_NULL(tensor) ? -1 : tensor->elements;
}

bool accel_tensor_is_contiguous(const accel_tensor *tensor)
{
    return !REPORT_IF_NULL(tensor) && tensor->contiguous;
}

const accel_device *accel_tensor_device(const accel_tensor *tensor)
{
    return REPORT_IF_NULL(tensor) ? NULL : tensor->device;
}

unsigned accel_tensor_storage_flags(const accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tensor) ||
        report(__func__, context_check(tensor_context(tensor))) != ACCEL_OK)
        return 0;
    const struct region *region = &tensor_context(tensor)->region;
    const struct accel_shm_segment *segments = region_table(region, ACCEL_SHM_SEGMENTS);
    uint32_t segment = slab_field(record_slab(region, tensor->hold->record), segment);
    /* Only a new daemon changes the flags, and nothing else depends on them. */
    unsigned flags = atomic_load_explicit(&segments[segment].flags, memory_order_relaxed);
    return flags | (tensor_is_aliased(tensor) ? ACCEL_STORAGE_ALIASED : 0);
}

static void prefault_elements(const accel_tensor *tensor)
{
    int64_t size = (int64_t)dtype_size(tensor->dtype);
    int64_t low;
    int64_t high;
    if (tensor->elements > 0 &&
        shape_span(tensor->ndim, tensor->shape, tensor->strides, &low, &high))
        host_prefault((char *)tensor->data + low * size, (uint64_t)((high - low + 1) * size));
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as variants nest */
static accel_status prefault(const accel_tensor *tensor)
{
    accel_status status = context_check(tensor_context(tensor));
    if (status != ACCEL_OK)
        return status;
    if (tensor->dtype != ACCEL_VARIANT) {
        prefault_elements(tensor);
        return ACCEL_OK;
    }
    for (size_t i = 0; i < variant_count(tensor) && status == ACCEL_OK; i++) {
        accel_tensor *item = variant_item(tensor, i);
        status = item ? prefault(item) : error_status();
        accel_tensor_release(item);
    }
    return status;
}

accel_status accel_tensor_prefault(const accel_tensor *tensor)
{
    return REPORT_IF_NULL(tensor) ? error_status() : report(__func__, prefault(tensor));
}
