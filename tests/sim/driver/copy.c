/* Copies and memsets. Pinned memory is read and written when the stream gets there. Pageable memory
 * goes through a staging buffer: a source is read at once, and a destination is waited for. */
#include "tests/sim/driver/driver.h"

#include <string.h>
#include <sys/mman.h>

struct side {
    uint64_t address, pitch;
    CUmemorytype type;
    bool is_pageable;
};

#define DEVICE(address) ((struct side){address, .type = CU_MEMORYTYPE_DEVICE})
#define HOST(pointer) ((struct side){(uintptr_t)(pointer), .type = CU_MEMORYTYPE_HOST})
#define EITHER(address) ((struct side){address, .type = CU_MEMORYTYPE_UNIFIED})

/* Leaves a device address in the side, unless it is pageable. */
static CUresult locate(struct side *side, uint64_t width, uint64_t height, int protection)
{
    uint64_t span = (height - 1) * side->pitch + width;
    bool is_device = side->address - DEVICE_BASE < DEVICE_SPAN;
    REQUIRE(side->address && side->type != (is_device ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE));
    const struct pinned *pinned = is_device ? NULL : pinned_at(at(side->address));
    if (pinned) {
        uint64_t offset = side->address - (uintptr_t)pinned->start;
        REQUIRE(span <= pinned->bytes - offset);
        side->address = pinned->address + offset;
    }
    side->is_pageable = !is_device && !pinned;
    REQUIRE(side->is_pageable || mapping_allows(side->address, span, -1, protection));
    return CUDA_SUCCESS;
}

static void move_rows(char *to, uint64_t to_pitch, const char *from, uint64_t from_pitch,
                      const struct copy *copy)
{
    for (uint64_t row = 0; row < copy->height; row++)
        memcpy(to + row * to_pitch, from + row * from_pitch, copy->width);
}

static CUresult submit_copy(struct side to, struct side from, uint64_t width, uint64_t height,
                            CUstream stream, bool is_synchronous)
{
    TRY(stream_resolve(&stream));
    if (width == 0 || height == 0)
        return CUDA_SUCCESS;
    bool has_host = to.type == CU_MEMORYTYPE_HOST || from.type == CU_MEMORYTYPE_HOST;
    TRY(locate(&to, width, height, PROT_WRITE));
    TRY(locate(&from, width, height, PROT_READ));
    struct copy copy = {to.address, from.address, to.pitch, from.pitch, width, height};
    if (to.is_pageable && from.is_pageable) {
        link_wait(stream_end(stream));
        move_rows(at(copy.to), to.pitch, at(copy.from), from.pitch, &copy);
        return CUDA_SUCCESS;
    }
    struct pinned *staging = NULL;
    if (from.is_pageable) {
        TRY(pinned_borrow(width * height, &staging));
        move_rows(staging->start, width, at(copy.from), from.pitch, &copy);
        copy.from = staging->address;
        copy.from_pitch = width;
    } else if (to.is_pageable) {
        TRY(pinned_borrow(width * height, &staging));
        copy.to = staging->address;
        copy.to_pitch = width;
    }
    struct point end = stream_submit(stream, &(struct message){MESSAGE_COPY, .copy = copy}, NULL);
    if (to.is_pageable || (is_synchronous && has_host && !from.is_pageable))
        link_wait(end);
    CUresult result = context_check(stream->context);
    if (staging) {
        if (to.is_pageable && result == CUDA_SUCCESS)
            move_rows(at(to.address), to.pitch, staging->start, width, &copy);
        staging->last_use = end;
        staging->owner = NULL;
    }
    return result;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    return submit_copy(EITHER(to), EITHER(from), bytes, 1, stream, false);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    return submit_copy(DEVICE(to), HOST(from), bytes, 1, stream, false);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    return submit_copy(HOST(to), DEVICE(from), bytes, 1, stream, false);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    return submit_copy(DEVICE(to), DEVICE(from), bytes, 1, stream, false);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    TRY(context_check(to_context));
    TRY(context_check(from_context));
    REQUIRE(bytes == 0 || (mapping_allows(to, bytes, to_context->gpu, PROT_WRITE) &&
                           mapping_allows(from, bytes, from_context->gpu, PROT_READ)));
    return submit_copy(DEVICE(to), DEVICE(from), bytes, 1, stream, false);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    CALL(NEEDS_CONTEXT);
    return submit_copy(DEVICE(to), HOST(from), bytes, 1, NULL, true);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    CALL(NEEDS_CONTEXT);
    return submit_copy(HOST(to), DEVICE(from), bytes, 1, NULL, true);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    CALL(NEEDS_CONTEXT);
    return submit_copy(DEVICE(to), DEVICE(from), bytes, 1, NULL, true);
}

static CUresult place(struct side *side, const void *host, uint64_t x, uint64_t y, uint64_t width)
{
    if (side->type == CU_MEMORYTYPE_HOST)
        side->address = (uintptr_t)host;
    else
        REQUIRE(side->type == CU_MEMORYTYPE_DEVICE || side->type == CU_MEMORYTYPE_UNIFIED);
    REQUIRE(side->pitch >= x + width && side->pitch <= INT32_MAX);
    side->address += y * side->pitch + x;
    return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(copy);
    struct side to = {copy->dstDevice, copy->dstPitch, copy->dstMemoryType, false};
    struct side from = {copy->srcDevice, copy->srcPitch, copy->srcMemoryType, false};
    TRY(place(&to, copy->dstHost, copy->dstXInBytes, copy->dstY, copy->WidthInBytes));
    TRY(place(&from, copy->srcHost, copy->srcXInBytes, copy->srcY, copy->WidthInBytes));
    return submit_copy(to, from, copy->WidthInBytes, copy->Height, stream, false);
}

static CUresult submit_fill(struct value fill, CUstream stream)
{
    TRY(stream_resolve(&stream));
    if (fill.count == 0)
        return CUDA_SUCCESS;
    REQUIRE(fill.address % fill.width == 0 && fill.count < DEVICE_SPAN);
    REQUIRE(
        mapping_allows(fill.address, fill.count * fill.width, stream->context->gpu, PROT_WRITE));
    stream_submit(stream, &(struct message){MESSAGE_FILL, .value = fill}, NULL);
    return CUDA_SUCCESS;
}

#define DEFINE_MEMSET(name, type)                                                                  \
    CUresult name(CUdeviceptr address, type value, size_t count, CUstream stream)                  \
    {                                                                                              \
        CALL(NEEDS_CONTEXT);                                                                       \
        return submit_fill((struct value){address, value, count, sizeof value, 0}, stream);        \
    }
DEFINE_MEMSET(cuMemsetD8Async, unsigned char)
DEFINE_MEMSET(cuMemsetD16Async, unsigned short)
DEFINE_MEMSET(cuMemsetD32Async, unsigned)
