/* Describing strided arrays to kernels. */
#ifndef ACCEL_GPU_LAYOUT_H
#define ACCEL_GPU_LAYOUT_H

#include "gpu/parameters.h"

/* A layout starts as one position, and gets its axes from the fastest to the slowest. */
void layout_init(struct gpu_layout *layout);

/* The length is positive, and there are GPU_OPERANDS strides. The axis is dropped, or merged with
 * the one before, if it can be. */
void layout_add(struct gpu_layout *layout, int64_t length, const int64_t *strides);

/* Cuts up the fastest axis of rows->packs, which until now has been a layout of elements. */
void rows_pack(struct gpu_rows *rows);

/* How many pieces of that size it takes. */
static inline int64_t pieces_of(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

#endif
