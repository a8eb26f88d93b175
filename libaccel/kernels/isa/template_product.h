/* Template: a matrix product that computes in T, whose dtype is DTYPE.
 *
 * c is made a block at a time, each in passes over part of the depth. What a pass needs of a stays
 * in the second-level cache. Whatever is not dense rows of T is copied into that form as it is
 * needed, except that the methods for few rows widen b in the registers. */

#define VECTOR TYPED(vector)
#define LANES ((int)(VECTOR_BYTES / sizeof(T)))
#define SPECIALISED TYPED(SPECIALISED)

/* Three quarters of the registers hold a tile. A panel is the columns of b that it needs. */
#define TILE_ROWS PRODUCT_ROW_UNIT
#define TILE_VECTORS (VECTOR_REGISTERS / 8)
#define PANEL_WIDTH (TILE_VECTORS * LANES)
#define PANEL_DEPTH (PANEL_COLUMN_BYTES / (int)sizeof(T))
#define PANEL_STEPS (256 / (TILE_VECTORS * VECTOR_BYTES)) /* enough to repay a fetcher's turn */
#define DOT_ROWS (VECTOR_REGISTERS / 8)
#define DOT_COLUMNS (LANES < 4 ? LANES : 4)

#include "kernels/isa/template_product_copy.h"
#include "kernels/isa/template_product_tile.h"

struct TYPED(scratch) {
    T panel[PANEL_DEPTH * PANEL_WIDTH];
    T bias[WIDEST_BLOCK];
    T a[PRODUCT_FEW_ROWS * FEW_ROWS_DEPTH];
    float sums[sizeof(T) == 4 ? BLOCK_ROWS * BLOCK_COLUMNS : 1]; /* of 16-bit results */
};

_Static_assert(sizeof(struct TYPED(scratch)) <= PRODUCT_SCRATCH_BYTES, "the scratch is too small");
_Static_assert(PANEL_DEPTH <= PRODUCT_FEW_ROWS * FEW_ROWS_DEPTH / BLOCK_ROWS, "a does not fit");
_Static_assert(PRODUCT_COLUMN_UNIT % PANEL_WIDTH == 0, "a cut would split a panel");

/* Narrows a pass to `count` columns, or to `count` of its depth. */
static struct TYPED(pass) TYPED(columns_of)(struct TYPED(pass) pass, int64_t first, int64_t count)
{
    pass.columns = shorter(count, pass.columns - first);
    pass.b = matrix_from(pass.b, 0, first);
    pass.start += first;
    pass.c += first;
    return pass;
}

static ALWAYS_INLINE struct TYPED(pass)
    TYPED(depth_of)(struct TYPED(pass) pass, int64_t first, int64_t count)
{
    pass.depth = shorter(count, pass.depth - first);
    pass.a += first;
    pass.b = matrix_from(pass.b, first, 0);
    if (first > 0) {
        pass.start = pass.c;
        pass.start_step = pass.c_step;
    }
    return pass;
}

/* How many tiles row_tiles() makes. */
static int64_t TYPED(tiles_in)(int64_t rows)
{
    return rows / TILE_ROWS + __builtin_popcount((unsigned)(rows % TILE_ROWS));
}

static ALWAYS_INLINE struct fetcher TYPED(next_panel)(const struct TYPED(pass) * pass)
{
    const struct matrix next = matrix_from(pass->b, 0, PANEL_WIDTH);
    const int64_t turns = TYPED(tiles_in)(pass->rows) * (pass->depth / PANEL_STEPS);
    return next.row_step == 1 ? fetcher_for(next, PANEL_WIDTH, pass->depth, next.column_step, turns)
                              : fetcher_for(next, pass->depth, PANEL_WIDTH, next.row_step, turns);
}

/* On its own, so that nothing else competes for the registers. */
static NOINLINE void TYPED(panel_tiles)(struct TYPED(pass) pass, void *panel)
{
    struct fetcher fetcher = TYPED(next_panel)(&pass);
    pass.b = (struct matrix){panel, PANEL_WIDTH, 1, DTYPE};
    TYPED(row_tiles)
    (DTYPE, &pass, 0, TILE_VECTORS, &fetcher, (struct turn){PANEL_STEPS, CACHE_LINE});
}

static NOINLINE void TYPED(add_panel)(struct TYPED(pass) pass, T *panel)
{
    const int64_t width = (pass.columns + LANES - 1) / LANES * LANES;
    TYPED(copy_matrix)((struct TYPED(copy)){panel, width, pass.depth, pass.columns}, &pass.b);
    if (pass.columns == PANEL_WIDTH && pass.depth >= PANEL_STEPS) {
        TYPED(panel_tiles)(pass, panel);
        return;
    }
    pass.b = (struct matrix){panel, width, 1, DTYPE};
    for (int64_t column = 0; column < pass.columns; column += LANES)
        TYPED(row_tiles)(DTYPE, &pass, column, 1, NULL, (struct turn){1, 0});
}

static void TYPED(by_panels)(const struct TYPED(pass) * pass, T *panel)
{
    for (int64_t column = 0; column < pass->columns; column += PANEL_WIDTH)
        TYPED(add_panel)(TYPED(columns_of)(*pass, column, PANEL_WIDTH), panel);
}

/* For whole panels. Each tile adds a few rows of b to c. */
static ALWAYS_INLINE void TYPED(stream_rows)(accel_dtype dtype, const struct TYPED(pass) * pass)
{
    const struct turn turn = {1, PANEL_WIDTH * stored_bytes(dtype)};
    const int64_t depth = rows_at_once(pass->rows, pass->b);
    const int64_t ahead = distance_ahead(depth, pass->columns * stored_bytes(dtype));
    const int64_t turns = TYPED(tiles_in)(pass->rows) * (pass->columns / PANEL_WIDTH);
    const struct fetcher first =
        fetcher_for(matrix_from(pass->b, ahead, 0), 1, pass->columns, pass->b.row_step, turns);
    for (int64_t k = 0; k < pass->depth; k += depth) {
        const struct TYPED(pass) part = TYPED(depth_of)(*pass, k, depth);
        struct fetcher fetcher = fetcher_skip(first, k);
        for (int64_t column = 0; column < part.columns; column += PANEL_WIDTH)
            TYPED(row_tiles)(dtype, &part, column, TILE_VECTORS, &fetcher, turn);
    }
}

/* Each tile adds one row from each of STREAMS equal shares of b. */
static ALWAYS_INLINE void TYPED(add_rows_apart)(accel_dtype dtype, struct TYPED(pass) pass,
                                                int rows)
{
    const int64_t share = pass.depth / STREAMS;
    for (int64_t k = 0; k < share; k++) {
        struct TYPED(pass) part = TYPED(depth_of)(pass, k, STREAMS);
        T a[2 * STREAMS];
        unrolled_for (int i = 0; i < rows * STREAMS; i++)
            a[i] = part.a[i / STREAMS * part.a_step + i % STREAMS * share];
        part.a_step = STREAMS;
        part.b.row_step *= share;
        for (int64_t column = 0; column < part.columns; column += PANEL_WIDTH) {
            VECTOR sums[TILE_ROWS][TILE_VECTORS];
            TYPED(clear_tile)(sums, rows, TILE_VECTORS);
            unrolled_for (int stream = 0; stream < STREAMS; stream++)
                TYPED(add_row)(dtype, &part, sums, a, stream, column, rows, TILE_VECTORS);
            TYPED(finish_tile)(&part, sums, 0, column, rows, TILE_VECTORS);
        }
    }
}

/* For whole panels. Returns how much of the depth it has done. */
static NOINLINE int64_t TYPED(by_rows_apart)(const struct TYPED(pass) * pass)
{
    if (pass->rows == 1)
        SPECIALISED(TYPED(add_rows_apart), pass->b.dtype, *pass, 1);
    else
        SPECIALISED(TYPED(add_rows_apart), pass->b.dtype, *pass, 2);
    return pass->depth / STREAMS * STREAMS;
}

static NOINLINE void TYPED(by_rows)(const struct TYPED(pass) * pass, T *panel)
{
    const int64_t whole = pass->columns / PANEL_WIDTH * PANEL_WIDTH;
    struct TYPED(pass) most = TYPED(columns_of)(*pass, 0, whole);
    if (whole > 0 && reads_apart(most.rows))
        most = TYPED(depth_of)(most, TYPED(by_rows_apart)(&most), most.depth);
    if (whole > 0)
        SPECIALISED(TYPED(stream_rows), pass->b.dtype, &most);
    if (whole == pass->columns)
        return;
    const struct TYPED(pass) rest = TYPED(columns_of)(*pass, whole, PANEL_WIDTH);
    for (int64_t k = 0; k < pass->depth; k += PANEL_DEPTH)
        TYPED(add_panel)(TYPED(depth_of)(rest, k, PANEL_DEPTH), panel);
}

static ALWAYS_INLINE void TYPED(stream_columns)(accel_dtype dtype, const struct TYPED(pass) * pass)
{
    const int64_t tiles = pass->rows / DOT_ROWS + pass->rows % DOT_ROWS;
    const int64_t ahead = distance_ahead(DOT_COLUMNS, pass->depth * stored_bytes(dtype));
    const struct fetcher first =
        fetcher_for(matrix_from(pass->b, 0, ahead), DOT_COLUMNS, pass->depth, pass->b.column_step,
                    tiles * (pass->depth / LANES) + (pass->depth < LANES));
    for (int64_t column = 0; column < pass->columns; column += DOT_COLUMNS) {
        struct fetcher fetcher = fetcher_skip(first, column);
        int64_t row = 0;
        for (; row + DOT_ROWS <= pass->rows; row += DOT_ROWS)
            TYPED(dot_tile)(dtype, pass, row, column, DOT_ROWS, 1, &fetcher);
        for (; row < pass->rows; row++)
            TYPED(dot_tile)(dtype, pass, row, column, 1, 1, &fetcher);
    }
}

/* Each tile takes one column from each of DOT_COLUMNS shares of b. */
static ALWAYS_INLINE void TYPED(dot_columns_apart)(accel_dtype dtype,
                                                   const struct TYPED(pass) * pass)
{
    const int64_t share = (pass->columns + DOT_COLUMNS - 1) / DOT_COLUMNS;
    for (int64_t column = 0; column < share; column++) {
        if (pass->rows == 1)
            TYPED(dot_tile)(dtype, pass, 0, column, 1, share, NULL);
        else
            TYPED(dot_tile)(dtype, pass, 0, column, 2, share, NULL);
    }
}

static NOINLINE void TYPED(by_columns)(struct TYPED(pass) pass)
{
    if (reads_apart(pass.rows))
        SPECIALISED(TYPED(dot_columns_apart), pass.b.dtype, &pass);
    else
        SPECIALISED(TYPED(stream_columns), pass.b.dtype, &pass);
}

/* Points the pass at its part of a, or at a copy of that. Many panels repay a copy even of dense
 * rows, which compete for a few of the cache's sets if they lie a power of two apart. */
static void TYPED(provide_a)(struct TYPED(pass) * pass, struct matrix a, T *room)
{
    const bool is_read_often = pass->rows > PRODUCT_FEW_ROWS && pass->columns > MANY_COLUMNS;
    if (a.dtype == DTYPE && a.column_step == 1 && !is_read_often) {
        pass->a = a.data;
        pass->a_step = a.row_step;
        return;
    }
    pass->a = room;
    pass->a_step = (pass->depth + LANES - 1) / LANES * LANES;
    TYPED(copy_matrix)((struct TYPED(copy)){room, pass->a_step, pass->rows, pass->depth}, &a);
}

static const T *TYPED(provide_bias)(const struct product *block, T *room)
{
    if (!block->bias.data)
        return memset(room, 0, (size_t)block->columns * sizeof(T));
    if (block->bias.dtype == DTYPE && block->bias.column_step == 1)
        return block->bias.data;
    TYPED(copy_matrix)((struct TYPED(copy)){room, 0, 1, block->columns}, &block->bias);
    return room;
}

/* Passes of nearly equal depth, so that the last is not too short to pay for itself. */
static int64_t TYPED(depth_of_passes)(const struct product *block, enum product_method method)
{
    const int64_t depth = block->depth, most = depth_at_once(block->rows, sizeof(T), method);
    if (depth <= most)
        return most;
    const int64_t passes = (depth + most - 1) / most;
    return ((depth + passes - 1) / passes + LANES - 1) / LANES * LANES;
}

static void TYPED(multiply_block)(const struct product *block, enum product_method method,
                                  struct TYPED(scratch) * scratch)
{
    const bool narrows = block->c.dtype != DTYPE;
    struct TYPED(pass) pass = {.rows = block->rows,
                               .columns = block->columns,
                               .scale = (T)block->scale,
                               .start = TYPED(provide_bias)(block, scratch->bias),
                               .c = narrows ? (void *)scratch->sums : block->c.data,
                               .c_step = narrows ? block->columns : block->c.row_step};
    const int64_t step = TYPED(depth_of_passes)(block, method);
    for (int64_t k = 0; k == 0 || k < block->depth; k += step) {
        pass.depth = shorter(step, block->depth - k);
        pass.b = matrix_from(block->b, k, 0);
        TYPED(provide_a)(&pass, matrix_from(block->a, 0, k), scratch->a);
        if (method == PRODUCT_BY_PANELS)
            TYPED(by_panels)(&pass, scratch->panel);
        else if (method == PRODUCT_BY_ROWS)
            TYPED(by_rows)(&pass, scratch->panel);
        else
            TYPED(by_columns)(pass);
        pass.start = pass.c;
        pass.start_step = pass.c_step;
    }
    for (int64_t i = 0; narrows && i < block->rows; i++)
        narrow_row(block->c.dtype, matrix_from(block->c, i, 0).data,
                   scratch->sums + i * block->columns, block->columns);
}

static void TYPED(multiply)(const struct product *whole, enum product_method method, void *scratch)
{
    const int64_t width = columns_at_once(whole->rows, method);
    struct product block = *whole;
    for (int64_t j = 0; j < whole->columns; j += width) {
        block.columns = shorter(width, whole->columns - j);
        block.b = matrix_from(whole->b, 0, j);
        block.bias = matrix_from(whole->bias, 0, j);
        for (int64_t i = 0; i < whole->rows; i += BLOCK_ROWS) {
            block.rows = shorter(BLOCK_ROWS, whole->rows - i);
            block.a = matrix_from(whole->a, i, 0);
            block.c = matrix_from(whole->c, i, j);
            TYPED(multiply_block)(&block, method, scratch);
        }
    }
}

#undef T
#undef DTYPE
#undef TYPED
