/* Shares elementwise work on strided arrays among a device's threads, in tiles that suit the cache.
 * The tiles follow from the layouts alone, so results do not depend on the number of threads. */
#ifndef ACCEL_KERNELS_TILES_H
#define ACCEL_KERNELS_TILES_H

#include "kernels/walk.h"

/* How many elements are worth a thread's while: of plain arithmetic, and of exponentials. */
enum { GRAIN_CHEAP = 32768, GRAIN_COSTLY = 8192 };

/* How many items, of that many elements each, make up a grain. */
static inline int64_t items_in_grain(int64_t grain, int64_t elements)
{
    return elements < grain ? grain / (elements > 0 ? elements : 1) : 1;
}

struct tile {
    struct row row; /* the first */
    int64_t rows;
    int64_t pitch_bytes[WALK_MAX_ARRAYS]; /* from one row to the next */
};

static inline char *tile_row(const struct tile *tile, int array, int64_t row)
{
    return (char *)tile->row.data[array] + row * tile->pitch_bytes[array];
}

/* It may run on a pool's thread; see parallel_fn. */
typedef void tile_fn(const void *argument, const struct tile *tile);

/* Covers the first array, which is the output, in any order. The others must broadcast to it. */
void tiles_run(const accel_device *device, int count, const struct array *arrays, int64_t grain,
               tile_fn *fn, const void *argument);

#endif
