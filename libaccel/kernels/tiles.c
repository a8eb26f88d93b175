#include "kernels/tiles.h"

#include <inttypes.h>

#include "kernels/conversions.h"
#include "kernels/parallel.h"

enum {
    SHORTEST_ROW = 8,     /* below this, starting a row costs more than striding down a column */
    TALL_WIDTH = 512,     /* of a tile whose rows are really such columns */
    CROSSED_WIDTH = 64,   /* of a tile in which an array's columns are denser than its rows */
    CROSSED_BYTES = 16384 /* for copies of such inputs, within the first-level cache */
};

struct tiling {
    struct walk walk; /* over the tiles: across a row of them, then down, then the other axes */
    struct tile whole;
    int64_t columns, rows; /* of all the tiles together */
    const struct array *arrays;
    unsigned crossed; /* the inputs to copy by columns, one bit each */
    tile_fn *fn;
    const void *argument;
};

static void copy_by_columns(char *copy, const struct tile *tile, int array, int64_t bytes)
{
    const struct conversion_loops *loops = ISA_BEST(conversion_loops);
    const char *x = tile->row.data[array];
    const int64_t across = tile->row.step[array], down = tile->pitch_bytes[array] / bytes;
    int64_t column = 0;
    if (bytes == 4 && down == 1 && tile->rows % 4 == 0) {
        column = tile->row.count / 4 * 4;
        loops->turn(copy, CROSSED_WIDTH, x, across, tile->rows, column);
    }
    for (; column < tile->row.count; column++)
        loops->copy[bytes](copy + column * bytes, CROSSED_WIDTH, x + column * across * bytes, down,
                           tile->rows);
}

/* Reading a transposed input by rows would fetch each cache line many times over, since lines a
 * power of two apart evict one another. So the function gets a row-major copy. */
static NOINLINE void run_crossed(const struct tiling *tiling, struct tile tile)
{
    _Alignas(64) char buffer[CROSSED_BYTES];
    char *copy = buffer;
    for (int i = 1; i < tiling->walk.array_count; i++) {
        if (!(tiling->crossed >> i & 1))
            continue;
        const int64_t bytes = tiling->arrays[i].element_bytes;
        copy_by_columns(copy, &tile, i, bytes);
        tile.row.data[i] = copy;
        tile.row.step[i] = 1;
        tile.pitch_bytes[i] = CROSSED_WIDTH * bytes;
        copy += tile.rows * tile.pitch_bytes[i];
    }
    tiling->fn(tiling->argument, &tile);
}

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
        if (tiling->crossed)
            run_crossed(tiling, tile);
        else
            tiling->fn(tiling->argument, &tile);
    }
}

static void swap_axes(struct walk *walk, int a, int b)
{
    const struct walk_axis first = walk->axes[a];
    walk->axes[a] = walk->axes[b];
    walk->axes[b] = first;
}

static bool is_denser(const struct walk *walk, int array, int axis, int other)
{
    const int64_t step = imaxabs(walk->axes[axis].step_bytes[array]);
    return step != 0 && step < imaxabs(walk->axes[other].step_bytes[array]);
}

/* A long axis along which some input is denser than along its rows, or else 0. */
static int find_crossing_axis(const struct walk *walk)
{
    int densest = 0;
    for (int i = 1; i < walk->array_count && densest == 0; i++)
        for (int axis = 1; axis < walk->axis_count; axis++)
            if (walk->axes[axis].length >= SHORTEST_ROW && is_denser(walk, i, axis, densest))
                densest = axis;
    return densest;
}

/* Brings the two axes that a tile should span to the front, and sets the size of a whole one. */
static void choose_tile(struct tiling *tiling, int64_t grain)
{
    struct walk *walk = &tiling->walk;
    while (walk->axis_count < 2)
        walk->axes[walk->axis_count++] = (struct walk_axis){.length = 1};
    int64_t width = grain, crossed_bytes = 0;
    const int crossing = find_crossing_axis(walk);
    tiling->crossed = 0;
    if (walk->axes[0].length < SHORTEST_ROW && walk->axes[1].length >= SHORTEST_ROW) {
        swap_axes(walk, 0, 1);
        width = TALL_WIDTH;
    } else if (crossing > 0) {
        swap_axes(walk, 1, crossing);
        width = CROSSED_WIDTH;
        for (int i = 1; i < walk->array_count; i++) {
            if (is_denser(walk, i, 1, 0)) {
                tiling->crossed |= 1U << i;
                crossed_bytes += tiling->arrays[i].element_bytes;
            }
        }
    }
    tiling->columns = walk->axes[0].length;
    tiling->rows = walk->axes[1].length;
    tiling->whole.row.count = shorter(width, tiling->columns);
    const int64_t height = crossed_bytes ? CROSSED_BYTES / CROSSED_WIDTH / crossed_bytes
                                         : grain / tiling->whole.row.count;
    tiling->whole.rows = shorter(height, tiling->rows);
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
    struct tile *whole = &tiling.whole;
    whole->row = walk->row;
    tiling.arrays = arrays;
    choose_tile(&tiling, grain);
    for (int i = 0; i < count; i++) {
        whole->row.step[i] = walk->axes[0].step_bytes[i] / arrays[i].element_bytes;
        whole->pitch_bytes[i] = walk->axes[1].step_bytes[i];
    }
    if (walk->axis_count == 2 && !tiling.crossed && whole->row.count == tiling.columns &&
        whole->rows == tiling.rows) {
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
