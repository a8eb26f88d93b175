#include "collective/layout.h"

#include <stdlib.h>

#include "kernels/convert.h"
#include "tensor/pack.h"

accel_status layout_plan(struct layout *layout, const struct leaves *leaves, bool widens)
{
    if (leaves->count > layout->room) {
        struct part *parts = reallocarray(layout->parts, leaves->count, sizeof *parts);
        if (!parts)
            return fail_no_memory();
        layout->parts = parts;
        layout->room = leaves->count;
    }
    layout->count = leaves->count;
    layout->bytes = 0;
    for (size_t i = 0; i < leaves->count; i++) {
        const accel_tensor *item = leaves->at[i].value;
        accel_dtype kept = widens ? dtype_computed(item->dtype) : item->dtype;
        uint64_t begin = align_up(layout->bytes, LAYOUT_ALIGNMENT);
        /* Views that repeat an element can be of any size. */
        uint64_t bytes = (uint64_t)item->elements * dtype_size(kept);
        if (begin > INT64_MAX / 2 || bytes > INT64_MAX / 2)
            return fail(ACCEL_RESOURCE_EXHAUSTED, "the value is larger than any memory");
        layout->bytes = begin + bytes;
        layout->parts[i] = (struct part){begin, layout->bytes, item->dtype, kept};
    }
    return ACCEL_OK;
}

void layout_free(struct layout *layout)
{
    free(layout->parts);
    *layout = (struct layout){0};
}

size_t layout_find(const struct layout *layout, uint64_t offset)
{
    size_t low = 0, high = layout->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (layout->parts[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

accel_tensor *byte_tensor_new(accel_context *context, uint64_t count)
{
    return tensor_new(device_here(context), ACCEL_UINT8, 1, &(int64_t){(int64_t)count});
}

accel_tensor *bytes_view(const accel_tensor *bytes, uint64_t offset, accel_dtype dtype, int ndim,
                         const int64_t *shape)
{
    accel_tensor *typed = tensor_alias(bytes);
    if (!typed)
        return NULL;
    const int64_t size = (int64_t)dtype_size(dtype);
    typed->dtype = dtype;
    typed->elements = typed->shape[0] = bytes->elements / size;
    accel_tensor *view = tensor_view(typed, ndim, shape, NULL, (int64_t)offset / size);
    accel_tensor_release(typed);
    return view;
}

accel_tensor *layout_new_block(const struct layout *layout, const struct leaves *leaves,
                               accel_context *context)
{
    if (!leaves->is_dense)
        return byte_tensor_new(context, layout->bytes);
    const accel_tensor *value = leaves->at[0].value;
    return tensor_new(device_here(context), layout->parts[0].kept, value->ndim, value->shape);
}

static accel_tensor *unfold_part(const struct part *part, const accel_tensor *like,
                                 const accel_tensor *block)
{
    accel_tensor *view = bytes_view(block, part->begin, part->kept, like->ndim, like->shape);
    if (!view || part->kept == part->given)
        return view;
    accel_tensor *narrowed = convert_dense(view, part->given);
    accel_tensor_release(view);
    return narrowed;
}

accel_tensor *layout_unfold(const struct layout *layout, struct leaves *leaves,
                            const accel_tensor *value, const accel_tensor *block)
{
    if (leaves->is_dense)
        return convert_dense(block, layout->parts[0].given);
    for (size_t i = 0; i < leaves->count; i++) {
        struct leaf *leaf = &leaves->at[i];
        accel_tensor_release(leaf->replacement);
        leaf->replacement = unfold_part(&layout->parts[i], leaf->value, block);
        if (!leaf->replacement)
            return NULL;
    }
    return leaves_rebuild(leaves, value, tensor_context(block));
}
