#include "domain/growth.h"

#include <unistd.h>

#include "base/text.h"
#include "cuda/mapping.h"
#include "domain/fork.h"
#include "domain/gpu_device.h"
#include "domain/gpu_memory.h"
#include "memory/host.h"
#include "shm/block.h"
#include "shm/segment.h"
#include "topology/topology.h"

static struct wire_call memory_call(enum accel_msg_type type, uint32_t pool, uint64_t bytes)
{
    struct wire_call call;
    wire_call_init(&call, type);
    call.request.memory = (struct accel_msg_memory){.bytes = bytes, .bucket = pool};
    return call;
}

static uint64_t segment_size(const struct gpu *gpu, uint64_t bytes)
{
    return align_up(bytes, max_u64(gpu->granularity, ACCEL_SHM_HUGE_PAGE));
}

/* Repeats the call with a new segment, which the daemon then holds. It keeps no state in between,
 * so a death at any point leaves nothing behind. A fork's child must not inherit the descriptor. */
static accel_status supply(accel_context *context, const struct gpu *gpu, struct wire_call *call,
                           uint64_t bytes)
{
    int descriptor = -1;
    fork_forbid();
    accel_status status = mapping_create(gpu, bytes, &descriptor);
    if (status == ACCEL_OK) {
        struct wire_call repeated = *call;
        repeated.request.memory.attached_bytes = bytes;
        repeated.attached = (struct wire_fds){1, {descriptor}};
        status = context_call(context, &repeated);
        call->reply = repeated.reply;
        close(descriptor);
    }
    fork_allow();
    return status;
}

/* Makes the call, and meets any shortage: with the size that the daemon likes, or else `least`. */
static accel_status ask_and_supply(accel_context *context, const struct gpu *gpu,
                                   struct wire_call *call, uint64_t least)
{
    accel_status status = context_call(context, call);
    if (status != ACCEL_OK || call->reply.range.shortage == 0)
        return status;
    uint64_t best = segment_size(gpu, call->reply.range.shortage);
    status = supply(context, gpu, call, best);
    if (status == ACCEL_RESOURCE_EXHAUSTED && least && segment_size(gpu, least) < best)
        status = supply(context, gpu, call, segment_size(gpu, least));
    return status;
}

/* When the GPU is full, every member first gives back what is idle. */
static accel_status call_for_gpu(const accel_device *device, struct wire_call *call, uint64_t least)
{
    const struct gpu *gpu = device_gpu(device);
    if (!gpu)
        return error_status();
    accel_status status = ask_and_supply(device->context, gpu, call, 0);
    if (status != ACCEL_RESOURCE_EXHAUSTED || least > ACCEL_SHM_WINDOW_BYTES)
        return status;
    struct wire_call recall = memory_call(ACCEL_MSG_RECALL, device->pool, 0);
    status = context_call(device->context, &recall);
    if (status == ACCEL_OK)
        status = ask_and_supply(device->context, gpu, call, least);
    if (status != ACCEL_RESOURCE_EXHAUSTED)
        return status;
    return fail(status, "cannot reserve %s on %s, even with idle memory given back: %s",
                bytes_text(least).text, device_name(device), accel_last_error());
}

static accel_status call_for_host(accel_context *context, struct wire_call *call)
{
    uint32_t pool = call->request.memory.bucket;
    if (!(pool & ACCEL_SHM_POOL_BARRED))
        return context_call(context, call);
    accel_status status =
        topology_check_usable(topology_find_node(pool & ACCEL_SHM_POOL_NODE_MASK));
    return fail(status, "strict placement is impossible: %s", accel_last_error());
}

accel_status context_grow(accel_context *context, uint32_t pool, uint64_t bytes)
{
    struct wire_call call = memory_call(ACCEL_MSG_GROW, pool, bytes);
    if (!(pool & ACCEL_SHM_POOL_GPU))
        return call_for_host(context, &call);
    return call_for_gpu(device_of_bucket(context, pool), &call, block_class_of(pool, bytes).bytes);
}

/* One that cannot be mapped is given up, so that the failed call keeps nothing. */
static accel_status map_reserve(const accel_device *device, uint64_t offset)
{
    if (gpu_address(device, device->context->region.heap + offset))
        return ACCEL_OK;
    struct error_trap cause;
    struct wire_call call;
    error_save(&cause);
    wire_call_init(&call, ACCEL_MSG_UNRESERVE);
    call.request.window = (uint32_t)window_of(offset);
    context_call(device->context, &call);
    error_restore(&cause);
    return error_status();
}

accel_status device_reserve(const accel_device *device, uint64_t bytes)
{
    struct wire_call call = memory_call(ACCEL_MSG_RESERVE, device->pool, bytes);
    accel_status status = device_is_gpu(device) ? call_for_gpu(device, &call, bytes)
                                                : call_for_host(device->context, &call);
    if (status != ACCEL_OK)
        return status;
    if (device_is_gpu(device))
        return map_reserve(device, call.reply.range.offset);
    host_prefault(device->context->region.heap + call.reply.range.offset, call.reply.range.bytes);
    return ACCEL_OK;
}
