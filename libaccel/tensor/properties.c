/* What a caller can ask about a tensor and its memory. */
#include <accel/private/binding.h>
#include <search.h>

#include "base/clock.h"
#include "domain/point.h"
#include "domain/streams.h"
#include "memory/host.h"
#include "shm/bell.h"
#include "shm/segment.h"
#include "tensor/gpu.h"
#include "tensor/variant.h"

static_assert((int)ACCEL_STORAGE_BOUND == (int)ACCEL_SHM_SEGMENT_BOUND &&
                  (int)ACCEL_STORAGE_LOCKED == (int)ACCEL_SHM_SEGMENT_LOCKED &&
                  (int)ACCEL_STORAGE_PINNED == (int)ACCEL_SHM_SEGMENT_PINNED &&
                  (int)ACCEL_STORAGE_INTERLEAVED == (int)ACCEL_SHM_SEGMENT_INTERLEAVED &&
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
    struct region *region = &tensor_context(tensor)->region;
    uint64_t offset = slab_field(record_slab(region, tensor->hold->record), offset);
    unsigned flags = 0;
    struct accel_msg_range segment;
    if (segment_find(region, offset, &segment))
        flags =
            atomic_load(&region_segment(region, segment.segment)->flags) & ACCEL_SHM_SEGMENT_GRANTS;
    return flags | (tensor_is_aliased(tensor) ? ACCEL_STORAGE_ALIASED : 0);
}

static accel_status prefault_elements(const accel_tensor *tensor, int64_t deadline)
{
    (void)deadline;
    if (tensor_is_on_gpu(tensor))
        return tensor_gpu_address(tensor) ? ACCEL_OK : error_status();
    int64_t size = (int64_t)dtype_size(tensor->dtype);
    int64_t low;
    int64_t high;
    if (tensor->elements > 0 &&
        shape_span(tensor->ndim, tensor->shape, tensor->strides, &low, &high))
        host_prefault((char *)tensor->data + low * size, (uint64_t)((high - low + 1) * size));
    return ACCEL_OK;
}

static accel_status wait_for_elements(const accel_tensor *tensor, int64_t deadline)
{
    return tensor_is_on_gpu(tensor) ? tensor_gpu_wait(tensor, deadline) : ACCEL_OK;
}

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void keep_block(void *block)
{
    (void)block;
}

struct visit {
    accel_status (*act)(const accel_tensor *dense, int64_t deadline);
    int64_t deadline;
    void *
        seen; /* a tsearch tree of variants' blocks. One may be an item of others many times over */
};

/* NOLINTNEXTLINE(misc-no-recursion): as deep as variants nest */
static accel_status descend(const accel_tensor *tensor, struct visit *visit)
{
    if (tensor->dtype != ACCEL_VARIANT)
        return visit->act(tensor, visit->deadline);
    if (tfind(tensor->data, &visit->seen, compare_addresses))
        return ACCEL_OK;
    accel_status status =
        tsearch(tensor->data, &visit->seen, compare_addresses) ? ACCEL_OK : fail_no_memory();
    for (size_t i = 0; i < variant_count(tensor) && status == ACCEL_OK; i++) {
        accel_tensor *item = variant_item(tensor, i);
        status = item ? descend(item, visit) : error_status();
        accel_tensor_release(item);
    }
    return status;
}

static accel_status visit_dense(const accel_tensor *tensor, struct visit visit)
{
    accel_status status = context_check(tensor_context(tensor));
    if (status == ACCEL_OK)
        status = descend(tensor, &visit);
    tdestroy(visit.seen, keep_block);
    return status;
}

accel_status accel_tensor_prefault(const accel_tensor *tensor)
{
    if (REPORT_IF_NULL(tensor))
        return error_status();
    return report(__func__, visit_dense(tensor, (struct visit){.act = prefault_elements}));
}

accel_status accel_tensor_wait(const accel_tensor *tensor, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(tensor) || report(__func__, wait_check_timeout(timeout_ns)) != ACCEL_OK)
        return error_status();
    int64_t deadline = clock_after(clock_now(), timeout_ns);
    return report(__func__, visit_dense(tensor, (struct visit){wait_for_elements, deadline, NULL}));
}

accel_status accel_tensor_wait_to_use(const accel_tensor *tensor, int64_t timeout_ns)
{
    if (REPORT_IF_NULL(tensor) || report(__func__, wait_check_timeout(timeout_ns)) != ACCEL_OK)
        return error_status();
    if (!device_is_gpu(tensor->device))
        return ACCEL_OK;
    if (report(__func__, tensor_check_dense(tensor)) != ACCEL_OK)
        return error_status();
    accel_context *context = tensor_context(tensor);
    const accel_stream *stream = stream_find_current(tensor->device);
    uint64_t ready =
        record_ready_point(&context->region, record_at(&context->region, tensor->hold->record));
    if (streams_find(context, point_timeline(ready)) ||
        (stream && atomic_load_explicit(&stream->waits_in_stream, memory_order_relaxed)))
        return ACCEL_OK;
    return report(__func__,
                  record_wait(context, tensor->hold->record, clock_after(clock_now(), timeout_ns)));
}
