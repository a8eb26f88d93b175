#include "io/pages.h"

#include <string.h>
#include <unistd.h>

#include "tensor/copy.h"
#include "tensor/hook.h"
#include "tensor/padded.h"
#include "tensor/storage.h"

static uint64_t page_bytes(void)
{
    return (uint64_t)getpagesize();
}

struct pages pages_for(const accel_tensor *tensor)
{
    const struct accel_shm_padding *padding = storage_padding(tensor);
    struct pages pages = {.is_padded = storage_is_corner(tensor, padding)};
    int64_t stride = 1;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        pages.strides[axis] = stride;
        stride *= pages.is_padded ? padding->axes[axis].padded : tensor->shape[axis];
    }
    pages.array_bytes = (uint64_t)stride * dtype_size(tensor->dtype);
    pages.bytes = align_up(pages.array_bytes, page_bytes());
    return pages;
}

/* What follows a view may be the elements of its base. */
bool pages_are_own(const accel_tensor *tensor, const struct pages *pages)
{
    bool is_all_of_storage = pages->is_padded || tensor->whole;
    return (is_all_of_storage || (tensor->contiguous && pages->array_bytes == pages->bytes)) &&
           (uintptr_t)tensor->data % page_bytes() == 0 &&
           tensor_offset_in_block(tensor) + pages->bytes <= storage_reserved_bytes(tensor);
}

/* It also has room to start on a page where those are larger than the grain of the heap. */
static accel_tensor *new_in_larger_block(const accel_tensor *like, const struct pages *pages)
{
    const uint64_t grain = 4 * KIB;
    int64_t size = (int64_t)dtype_size(like->dtype);
    int64_t room = (int64_t)(pages->bytes + page_bytes() - grain) / size;
    accel_tensor *flat = tensor_new(like->device, like->dtype, 1, &room);
    if (!flat)
        return NULL;
    int64_t skipped = (int64_t)(-(uintptr_t)flat->data % page_bytes()) / size;
    accel_tensor *view = tensor_view(flat, like->ndim, like->shape, pages->strides, skipped);
    accel_tensor_release(flat);
    return view;
}

/* An ordinary tensor if that will do, since a view costs more to send. */
static accel_tensor *new_on_own_pages(const accel_tensor *like, const struct pages *pages)
{
    if (block_class_of(0, pages->array_bytes).bytes % page_bytes() != 0 ||
        (pages->is_padded && !like->device->is_padded))
        return new_in_larger_block(like, pages);
    accel_tensor *plain = pages->is_padded
                              ? padded_new_like(like)
                              : tensor_new(like->device, like->dtype, like->ndim, like->shape);
    if (!plain || pages_are_own(plain, pages))
        return plain;
    accel_tensor_release(plain);
    return new_in_larger_block(like, pages);
}

accel_tensor *pages_copy(const accel_tensor *tensor, const struct pages *pages)
{
    if (tensor_is_aliased(tensor)) {
        (void)fail(ACCEL_INVALID_ARGUMENT,
                   "the tensor is aliased, so it cannot be copied to pages of its own; make it "
                   "row-major, and a multiple of %llu bytes",
                   (unsigned long long)page_bytes());
        return NULL;
    }
    accel_tensor *copy = new_on_own_pages(tensor, pages);
    hook_note_copy(copy, "dma-buf");
    return release_unless(copy && tensor_copy_into(copy, tensor) == ACCEL_OK, copy);
}

/* Clears what the `bytes` at `start` have beside the tensor's part from that axis on. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the rank */
static void clear_padding(const accel_tensor *tensor, const struct pages *pages, int axis,
                          char *start, size_t bytes)
{
    size_t length = (size_t)tensor->shape[axis];
    size_t step = (size_t)pages->strides[axis] * dtype_size(tensor->dtype);
    for (size_t i = 0; i < length && axis + 1 < tensor->ndim; i++)
        clear_padding(tensor, pages, axis + 1, start + i * step, step);
    memset(start + length * step, 0, bytes - length * step);
}

void pages_clear_gaps(const accel_tensor *tensor, const struct pages *pages)
{
    if (pages->is_padded)
        clear_padding(tensor, pages, 0, tensor->data, pages->array_bytes);
    memset((char *)tensor->data + pages->array_bytes, 0, pages->bytes - pages->array_bytes);
}
