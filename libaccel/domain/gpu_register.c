/* Registering the host's memory with the CUDA driver, for every GPU at once. */
#include <stdlib.h>

#include "base/clock.h"
#include "domain/attachment.h"

static accel_status register_pages(struct gpu_memory *memory, struct attachment wanted,
                                   uint64_t bytes)
{
    struct attachment *attachment = malloc(sizeof *attachment);
    accel_status status = attachment ? gpu_enter(wanted.gpu) : fail_no_memory();
    if (status == ACCEL_OK) {
        status = CU(MemHostRegister, wanted.host, bytes,
                    CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
        gpu_leave();
    }
    if (status != ACCEL_OK) {
        free(attachment);
        return status;
    }
    *attachment = wanted;
    attachment_add(memory, attachment);
    return ACCEL_OK;
}

static enum page_state state_at(const struct gpu_memory *memory, uint64_t offset)
{
    return memory ? atomic_load_explicit(&memory->page_state[offset / ACCEL_SHM_HUGE_PAGE],
                                         memory_order_acquire)
                  : PAGE_UNKNOWN;
}

/* Two entries overlap if a daemon died while it split one. */
static bool overlaps_registered(const struct gpu_memory *memory, struct accel_msg_range range)
{
    for (uint64_t done = 0; done < range.bytes; done += ACCEL_SHM_HUGE_PAGE)
        if (state_at(memory, range.offset + done) == PAGE_REGISTERED)
            return true;
    return false;
}

/* False if the daemon is cutting the segment, or has just done so. */
static bool try_attach(struct gpu_memory *memory, uint64_t offset, struct accel_msg_range *range)
{
    accel_context *context = memory->context;
    if (!segment_find(&context->region, offset, range) || overlaps_registered(memory, *range) ||
        !segment_attach(context->link.self.memory, range->offset, range->bytes))
        return false;
    if (segment_is_current(&context->region, *range))
        return true;
    segment_let_go(context->link.self.memory, range->offset, range->bytes);
    return false;
}

static void register_segment(struct gpu_memory *memory, const struct gpu *gpu, uint64_t offset)
{
    enum { TRIES = 4 };
    accel_context *context = memory->context;
    struct attachment wanted = {.kind = ATTACHED_HOST, .gpu = gpu};
    for (int tries = 1; !try_attach(memory, offset, &wanted.range); tries++) {
        if (tries == TRIES)
            return;
        clock_sleep(MILLISECOND);
    }
    wanted.host = context->region.heap + wanted.range.offset;
    uint32_t pool = region_segment(&context->region, wanted.range.segment)->pool;
    bool is_registered = !(pool & ACCEL_SHM_POOL_NEVER_LOCK) &&
                         register_pages(memory, wanted, wanted.range.bytes) == ACCEL_OK;
    pages_set_state(memory, wanted.range, is_registered ? PAGE_REGISTERED : PAGE_REFUSED);
    if (!is_registered)
        segment_let_go(context->link.self.memory, wanted.range.offset, wanted.range.bytes);
}

static COLD bool register_first(const accel_device *gpu_device, uint64_t offset)
{
    struct error_trap last;
    error_save(&last);
    const struct gpu *gpu = device_gpu(gpu_device);
    struct gpu_memory *memory = gpu ? gpu_memory_lock(gpu_device->context) : NULL;
    if (memory && state_at(memory, offset) == PAGE_UNKNOWN)
        register_segment(memory, gpu, offset);
    if (memory)
        gpu_memory_unlock(memory);
    error_restore(&last);
    return state_at(memory, offset) == PAGE_REGISTERED;
}

bool gpu_register_host(const accel_device *gpu_device, const void *address)
{
    const struct region *region = &gpu_device->context->region;
    uint64_t offset = (uintptr_t)address - (uintptr_t)region->heap;
    if (offset >= region->bytes - accel_shm_offset(ACCEL_SHM_HEAP))
        return false;
    enum page_state state = state_at(gpu_memory_of(gpu_device->context), offset);
    return likely(state != PAGE_UNKNOWN) ? state == PAGE_REGISTERED
                                         : register_first(gpu_device, offset);
}

static accel_status register_table(accel_context *context, const struct gpu *gpu, void *start,
                                   uint64_t bytes)
{
    struct gpu_memory *memory = gpu_memory_lock(context);
    if (!memory)
        return error_status();
    const struct attachment *known = memory->attachments;
    while (known && known->host != start)
        known = known->next;
    struct attachment wanted = {.kind = ATTACHED_TABLE, .gpu = gpu, .host = start};
    accel_status status = known ? ACCEL_OK : register_pages(memory, wanted, bytes);
    gpu_memory_unlock(memory);
    return status;
}

uint64_t gpu_register_table(const accel_device *gpu_device, void *start, uint64_t bytes)
{
    const struct gpu *gpu = device_gpu(gpu_device);
    if (!gpu || register_table(gpu_device->context, gpu, start, bytes) != ACCEL_OK ||
        gpu_enter(gpu) != ACCEL_OK)
        return 0;
    CUdeviceptr address;
    accel_status status = CU(MemHostGetDevicePointer, &address, start, 0);
    gpu_leave();
    return status == ACCEL_OK ? address : 0;
}
