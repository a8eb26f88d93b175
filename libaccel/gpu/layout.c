#include "gpu/layout.h"

#include <string.h>

#include "base/util.h"

/* Granlund and Montgomery's method: with b bits in length - 1, the quotient of any n below 2^63 is
 * (n + (n * reciprocal >> 64)) >> b. A GPU has no instruction that divides. */
static void set_length(struct gpu_axis *axis, int64_t length)
{
    const uint64_t divisor = max_u64((uint64_t)length, 1);
    const int bits = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
    const unsigned __int128 excess = ((uint64_t)1 << bits) - divisor;
    axis->length = length;
    axis->reciprocal = (uint64_t)((excess << 64) / divisor) + 1;
}

void layout_init(struct gpu_layout *layout)
{
    layout->count = 1;
    layout->ndim = 0;
}

static bool continues(const struct gpu_axis *inner, const int64_t *strides)
{
    for (int i = 0; i < GPU_OPERANDS; i++)
        if (strides[i] != inner->strides[i] * inner->length)
            return false;
    return true;
}

void layout_add(struct gpu_layout *layout, int64_t length, const int64_t *strides)
{
    if (length == 1)
        return;
    layout->count *= length;
    struct gpu_axis *axis = layout->axes + layout->ndim;
    if (layout->ndim > 0 && continues(axis - 1, strides)) {
        set_length(axis - 1, axis[-1].length * length);
        return;
    }
    set_length(axis, length);
    memcpy(axis->strides, strides, sizeof axis->strides);
    layout->ndim++;
}

void rows_pack(struct gpu_rows *rows)
{
    struct gpu_layout *packs = &rows->packs;
    struct gpu_axis *fastest = packs->axes;
    if (packs->ndim == 0)
        *fastest = (struct gpu_axis){.length = 1};
    rows->length = fastest->length;
    set_length(fastest, pieces_of(rows->length, GPU_PACK));
    packs->count = packs->count / rows->length * fastest->length;
    for (int i = 0; i < GPU_OPERANDS; i++) {
        rows->steps[i] = fastest->strides[i];
        fastest->strides[i] *= GPU_PACK;
    }
}
