/* Strided copies within a GPU. */
#include "gpu/launch.h"

/* The axis along which the source is dense, if that is worth turning tiles for; otherwise 0. */
static int axis_to_turn(const struct move_parameters *move)
{
    const struct gpu_layout *layout = &move->rows.packs;
    const struct gpu_axis *axes = layout->axes;
    if (layout->ndim < 2 || move->data[MOVE_CONDITION] || move->size > (int)sizeof(uint64_t) ||
        axes->length < GPU_WARP / 2 || axes->strides[MOVE_TO] != 1 ||
        (axes->strides[MOVE_FROM] >= -1 && axes->strides[MOVE_FROM] <= 1))
        return 0;
    for (int axis = 1; axis < layout->ndim; axis++)
        if (axes[axis].strides[MOVE_FROM] == 1 && axes[axis].length >= GPU_WARP / 2)
            return axis;
    return 0;
}

static accel_status turn_tiles(const struct gpu_work *work, const struct move_parameters *move,
                               int turned)
{
    const struct gpu_axis *axes = move->rows.packs.axes;
    struct turn_parameters turn = {.to = move->data[MOVE_TO],
                                   .from = move->data[MOVE_FROM],
                                   .size = move->size,
                                   .rows = axes[turned].length,
                                   .columns = axes[0].length,
                                   .to_pitch = axes[turned].strides[MOVE_TO],
                                   .from_pitch = axes[0].strides[MOVE_FROM]};
    layout_init(&turn.tiles);
    for (int axis = 0; axis < move->rows.packs.ndim; axis++) {
        const int64_t side = axis == 0 || axis == turned ? GPU_WARP : 1;
        layout_add(&turn.tiles, pieces_of(axes[axis].length, side),
                   (int64_t[]){[TURN_TO] = side * axes[axis].strides[MOVE_TO],
                               [TURN_FROM] = side * axes[axis].strides[MOVE_FROM],
                               [TURN_ROW] = axis == turned ? side : 0,
                               [TURN_COLUMN] = axis == 0 ? side : 0});
    }
    return gpu_launch(work, KERNEL_turn, turn.tiles.count * GPU_BLOCK, &turn);
}

accel_status gpu_move(const struct gpu_work *work, struct move_parameters *move)
{
    const int turned = axis_to_turn(move);
    if (turned)
        return turn_tiles(work, move, turned);
    rows_pack(&move->rows);
    return gpu_launch(work, KERNEL_move, move->rows.packs.count, move);
}

accel_status gpu_gather(struct gpu_work *work, CUdeviceptr to, const int64_t *to_strides,
                        CUdeviceptr from, size_t size, int ndim, const int64_t *shape,
                        const int64_t *strides)
{
    struct move_parameters move = {.data = {to, from}, .size = (int)size};
    struct gpu_layout *layout = &move.rows.packs;
    layout_init(layout);
    for (int axis = ndim - 1; axis >= 0; axis--)
        layout_add(
            layout, shape[axis],
            (int64_t[GPU_OPERANDS]){to_strides ? to_strides[axis] : layout->count, strides[axis]});
    return gpu_move(work, &move);
}
