#include "kernels/tiles.h"

#include <inttypes.h>

#include "kernels/parallel.h"

enum {
    SHORTEST_ROW = 8, /* below this, starting a row costs more than striding down a column */
    CROSSED_SIDE = 64 /* of a tile, when an array's columns are denser than its rows */
};

struct tiling {
    struct walk walk; /* over the tiles: across a row of them, then down, then the other axes */
    struct tile whole;
    int64_t columns, rows; /* of all the tiles together */
    tile_fn *fn;
    const void *argument;
};

static void run_tiles(void *argument, int64_t begin, int64_t end)
{
    const struct tiling *tiling = argument;
    struct walk walk = tiling->walk;
    struct tile tile = tiling->whole;
    const int64_t width = tile.row.count, height = tile.rows;
    walk_seek(&walk, begin);
    for (int64_t n = begin; n < end; n++, walk_next(&walk)) {
        tile.row.count = shorter(width, tiling->columns - walk.axes[0].position * width);
        tile.rows = shorter(height, tiling->rows - walk.axes[1].position * height);
        for (int i = 0; i < walk.array_count; i++)
            tile.row.data[i] = walk.row.data[i];
        tiling->fn(tiling->argument, &tile);
    }
}

static void swap_axes(struct walk *walk, int a, int b)
{
    const struct walk_axis first = walk->axes[a];
    walk->axes[a] = walk->axes[b];
    walk->axes[b] = first;
}

/* An axis along which some array is denser than along its rows, or else 0. */
static int find_denser_axis(const struct walk *walk)
{
    for (int i = 0; i < walk->array_count; i++) {
        int densest = 0;
        for (int axis = 1; axis < walk->axis_count; axis++) {
            const int64_t step = imaxabs(walk->axes[axis].step_bytes[i]);
            if (step != 0 && step < imaxabs(walk->axes[densest].step_bytes[i]))
                densest = axis;
        }
        if (densest > 0)
            return densest;
    }
    return 0;
}

/* Brings the two axes that a tile should span to the front, and gives the tile's width. */
static int64_t choose_plane(struct walk *walk, int64_t grain)
{
    while (walk->axis_count < 2)
        walk->axes[walk->axis_count++] = (struct walk_axis){.length = 1};
    if (walk->axes[0].length < SHORTEST_ROW && walk->axes[1].length >= SHORTEST_ROW) {
        swap_axes(walk, 0, 1);
        return CROSSED_SIDE * CROSSED_SIDE / SHORTEST_ROW;
    }
    const int denser = find_denser_axis(walk);
    if (denser == 0)
        return grain;
    swap_axes(walk, 1, denser);
    return CROSSED_SIDE;
}

/* Makes the axis count in steps of `side`. */
static void coarsen(struct walk_axis *axis, int64_t side)
{
    axis->length = (axis->length - 1) / side + 1;
    for (int i = 0; i < WALK_MAX_ARRAYS; i++)
        axis->step_bytes[i] *= side;
}

void tiles_run(const accel_device *device, int count, const struct array *arrays, int64_t grain,
               tile_fn *fn, const void *argument)
{
    struct tiling tiling;
    struct walk *walk = &tiling.walk;
    if (!walk_elements(walk, count, arrays))
        return;
    const int64_t widest = choose_plane(walk, grain);
    struct tile *whole = &tiling.whole;
    tiling.columns = walk->axes[0].length;
    tiling.rows = walk->axes[1].length;
    whole->row = walk->row;
    whole->row.count = shorter(widest, tiling.columns);
    whole->rows = shorter(grain / whole->row.count, tiling.rows);
    for (int i = 0; i < count; i++) {
        whole->row.step[i] = walk->axes[0].step_bytes[i] / arrays[i].element_bytes;
        whole->pitch_bytes[i] = walk->axes[1].step_bytes[i];
    }
    if (walk->axis_count == 2 && whole->row.count == tiling.columns && whole->rows == tiling.rows) {
        fn(argument, whole);
        return;
    }

    coarsen(&walk->axes[0], whole->row.count);
    coarsen(&walk->axes[1], whole->rows);
    int64_t tiles = 1, elements = tiling.columns * tiling.rows;
    for (int axis = 0; axis < walk->axis_count; axis++) {
        tiles *= walk->axes[axis].length;
        elements *= axis < 2 ? 1 : walk->axes[axis].length;
    }
    tiling.fn = fn;
    tiling.argument = argument;
    parallel_for(device, tiles, (grain - 1) / (elements / tiles) + 1, run_tiles, &tiling);
}
