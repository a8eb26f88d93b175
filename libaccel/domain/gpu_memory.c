/* Mapping GPU segments. */
#include <stdlib.h>

#include "cuda/mapping.h"
#include "domain/attachment.h"

static accel_status map_fetched(struct gpu_memory *memory, const struct attachment *attachment,
                                int descriptor)
{
    struct region *region = &memory->context->region;
    CUdeviceptr address;
    if (region_sync(region) != ACCEL_OK)
        return error_status();
    if (!segment_is_current(region, attachment->range)) /* only a reserve has no block to keep it */
        return fail(ACCEL_UNAVAILABLE, "the GPU segment was taken back before it could be mapped");
    if (mapping_open(attachment->gpu, descriptor, attachment->range.bytes, &address) != ACCEL_OK)
        return fail(error_status(), "cannot map GPU memory: %s", accel_last_error());
    atomic_store_explicit(&memory->window_address[window_of(attachment->range.offset)], address,
                          memory_order_release);
    return ACCEL_OK;
}

static accel_status map_window(struct gpu_memory *memory, const struct gpu *gpu, uint32_t window)
{
    struct link *link = &memory->context->link;
    struct attachment *attachment = malloc(sizeof *attachment);
    if (!attachment)
        return fail_no_memory();
    *attachment = (struct attachment){.kind = ATTACHED_WINDOW, .gpu = gpu};
    int descriptor = -1;
    if (link_fetch_window(link, window, &attachment->range, &descriptor) == ACCEL_OK &&
        map_fetched(memory, attachment, descriptor) == ACCEL_OK) {
        attachment_add(memory, attachment);
        return ACCEL_OK;
    }
    link_drop_window(link, window);
    free(attachment);
    return error_status();
}

static COLD CUdeviceptr map_first(const accel_device *device, uint32_t window)
{
    const struct gpu *gpu = device_gpu(device);
    struct gpu_memory *memory = gpu ? gpu_memory_lock(device->context) : NULL;
    if (!memory)
        return 0;
    if (!atomic_load(&memory->window_address[window]))
        map_window(memory, gpu, window);
    CUdeviceptr address = atomic_load(&memory->window_address[window]);
    gpu_memory_unlock(memory);
    return address;
}

uint64_t gpu_address(const accel_device *device, const void *address)
{
    const struct gpu_memory *memory = gpu_memory_of(device->context);
    uint64_t offset = (uintptr_t)address - (uintptr_t)device->context->region.heap;
    uint32_t window = window_of(offset) % ACCEL_SHM_MAX_WINDOWS;
    CUdeviceptr start =
        memory ? atomic_load_explicit(&memory->window_address[window], memory_order_acquire) : 0;
    if (unlikely(!start))
        start = map_first(device, window);
    return start ? start + offset % ACCEL_SHM_WINDOW_BYTES : 0;
}

accel_status gpu_quarantine(accel_context *context, uint32_t record)
{
    struct wire_call call;
    wire_call_init(&call, ACCEL_MSG_QUARANTINE);
    call.request.record = record;
    return context_call(context, &call);
}
