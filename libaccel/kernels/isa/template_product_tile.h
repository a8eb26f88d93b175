/* Template: the tiles of a product, each of which is summed in registers. */

/* c = scale a b + start, where a, start and c have dense rows of T. `start` may be c. */
struct TYPED(pass) {
    int64_t rows, columns, depth;
    T scale;
    const T *a, *start;
    T *c;
    int64_t a_step, start_step, c_step;
    struct matrix b;
};

static ALWAYS_INLINE void TYPED(finish)(T *c, const T *start, T scale, VECTOR sums, int64_t lanes)
{
    if (lanes == LANES) {
        TYPED(store)(c, scale * sums + TYPED(load)(DTYPE, start, 0));
        return;
    }
    T values[LANES];
    TYPED(store)(values, sums);
    for (int64_t lane = 0; lane < lanes; lane++)
        c[lane] = scale * values[lane] + start[lane];
}

/* A large c has left the caches since the last pass. */
static ALWAYS_INLINE void TYPED(fetch_tile)(const T *c, int64_t step)
{
    unrolled_for (int i = 0; i < TILE_ROWS; i++)
        unrolled_for (int j = 0; j < PANEL_WIDTH; j += CACHE_LINE / (int)sizeof(T))
            __builtin_prefetch(c + i * step + j, 1);
}

static ALWAYS_INLINE void TYPED(clear_tile)(VECTOR sums[][TILE_VECTORS], int rows, int vectors)
{
    unrolled_for (int i = 0; i < rows; i++)
        unrolled_for (int j = 0; j < vectors; j++)
            sums[i][j] = (VECTOR){0};
}

/* Adds row k of b, times each row's element of a. */
static ALWAYS_INLINE void TYPED(add_row)(accel_dtype dtype, const struct TYPED(pass) * pass,
                                         VECTOR sums[][TILE_VECTORS], const T *a, int64_t k,
                                         int64_t column, int rows, int vectors)
{
    VECTOR b[TILE_VECTORS];
    unrolled_for (int j = 0; j < vectors; j++)
        b[j] = TYPED(load)(dtype, pass->b.data, k * pass->b.row_step + column + j * LANES);
    unrolled_for (int i = 0; i < rows; i++)
        unrolled_for (int j = 0; j < vectors; j++)
            sums[i][j] += a[i * pass->a_step + k] * b[j];
}

static ALWAYS_INLINE void TYPED(finish_tile)(const struct TYPED(pass) * pass,
                                             VECTOR sums[][TILE_VECTORS], int64_t row,
                                             int64_t column, int rows, int vectors)
{
    const T scale = pass->scale;
    const int64_t lanes = vectors > 1 ? LANES : shorter(LANES, pass->columns - column);
    const int64_t start_step = pass->start_step, c_step = pass->c_step;
    const T *start = pass->start + row * start_step + column;
    T *c = pass->c + row * c_step + column;
    unrolled_for (int i = 0; i < rows; i++)
        unrolled_for (int j = 0; j < vectors; j++)
            TYPED(finish)
    (c + i * c_step + j * LANES, start + i * start_step + j * LANES, scale, sums[i][j], lanes);
}

/* Sums of rows of b. Past the last column, a tile of one vector reads b's padding. */
static ALWAYS_INLINE void TYPED(row_tile)(accel_dtype dtype, const struct TYPED(pass) * pass,
                                          int64_t row, int64_t column, int rows, int vectors,
                                          struct fetcher *fetcher, struct turn turn)
{
    VECTOR sums[TILE_ROWS][TILE_VECTORS];
    TYPED(clear_tile)(sums, rows, vectors);
    if (rows == TILE_ROWS && vectors == TILE_VECTORS)
        TYPED(fetch_tile)(pass->c + row * pass->c_step + column, pass->c_step);
    const T *a = pass->a + row * pass->a_step;
    const int64_t whole = pass->depth - pass->depth % turn.steps;
    for (int64_t k = 0; k < whole; k += turn.steps) {
        if (turn.bytes > 0)
            fetch(fetcher, turn.bytes);
        /* Not unrolled: gcc then runs out of registers. */
        for (int64_t step = k; step < k + turn.steps; step++)
            TYPED(add_row)(dtype, pass, sums, a, step, column, rows, vectors);
    }
    for (int64_t k = whole; k < pass->depth; k++)
        TYPED(add_row)(dtype, pass, sums, a, k, column, rows, vectors);
    TYPED(finish_tile)(pass, sums, row, column, rows, vectors);
}

/* The tiles of one panel, or of one vector, from top to bottom. The last eight rows go as two
 * fours, since a tile of two has too few sums to keep the multipliers busy. */
static ALWAYS_INLINE void TYPED(row_tiles)(accel_dtype dtype, const struct TYPED(pass) * pass,
                                           int64_t column, int vectors, struct fetcher *fetcher,
                                           struct turn turn)
{
    int64_t row = 0;
    for (; row + TILE_ROWS <= pass->rows && pass->rows - row != 8; row += TILE_ROWS)
        TYPED(row_tile)(dtype, pass, row, column, TILE_ROWS, vectors, fetcher, turn);
    for (; row + 4 <= pass->rows; row += 4)
        TYPED(row_tile)(dtype, pass, row, column, 4, vectors, fetcher, turn);
    if ((pass->rows - row) & 2) {
        TYPED(row_tile)(dtype, pass, row, column, 2, vectors, fetcher, turn);
        row += 2;
    }
    if (row < pass->rows)
        TYPED(row_tile)(dtype, pass, row, column, 1, vectors, fetcher, turn);
}

typedef T TYPED(dots) __attribute__((vector_size(DOT_COLUMNS * sizeof(T))));

/* Parts of the sum of a's lanes in the even lanes, and of b's in the odd. */
static ALWAYS_INLINE VECTOR TYPED(fold)(VECTOR a, VECTOR b)
{
    return ZIP(a, b, 0) + ZIP(a, b, 1);
}

/* Adds up each of DOT_COLUMNS vectors. */
static ALWAYS_INLINE TYPED(dots) TYPED(add_lanes)(const VECTOR *sums)
{
    VECTOR folded = TYPED(fold)(sums[0], sums[DOT_COLUMNS / 2]);
    if (DOT_COLUMNS == 4)
        folded = TYPED(fold)(folded, TYPED(fold)(sums[1], sums[DOT_COLUMNS - 1]));
    /* The lanes now belong to the totals in turns. */
    const union {
        VECTOR whole;
        TYPED(dots) parts[LANES / DOT_COLUMNS];
    } lanes = {folded};
    TYPED(dots) total = lanes.parts[0];
    unrolled_for (int i = 1; i < LANES / DOT_COLUMNS; i++)
        total += lanes.parts[i];
    return total;
}

/* Dot products with dense columns of b, which are `apart` apart. Past the last it repeats the
 * first. The fetcher may be NULL. */
static ALWAYS_INLINE void TYPED(dot_tile)(accel_dtype dtype, const struct TYPED(pass) * pass,
                                          int64_t row, int64_t column, int rows, int64_t apart,
                                          struct fetcher *fetcher)
{
    const int64_t left = pass->columns - column;
    const T *a = pass->a + row * pass->a_step;
    int64_t firsts[DOT_COLUMNS];
    VECTOR sums[DOT_ROWS][DOT_COLUMNS];
    unrolled_for (int j = 0; j < DOT_COLUMNS; j++) {
        firsts[j] = (column + (j * apart < left ? j * apart : 0)) * pass->b.column_step;
        unrolled_for (int i = 0; i < rows; i++)
            sums[i][j] = (VECTOR){0};
    }
    const int64_t whole = pass->depth / LANES * LANES;
    for (int64_t k = 0; k < whole; k += LANES) {
        if (fetcher)
            fetch(fetcher, DOT_COLUMNS * LANES * stored_bytes(dtype));
        unrolled_for (int j = 0; j < DOT_COLUMNS; j++) {
            const VECTOR b = TYPED(load)(dtype, pass->b.data, firsts[j] + k);
            unrolled_for (int i = 0; i < rows; i++)
                sums[i][j] += TYPED(load)(DTYPE, a, i * pass->a_step + k) * b;
        }
    }
    unrolled_for (int i = 0; i < rows; i++) {
        TYPED(dots) totals = TYPED(add_lanes)(sums[i]);
        for (int64_t k = whole; k < pass->depth; k++)
            unrolled_for (int j = 0; j < DOT_COLUMNS; j++)
                totals[j] +=
                    a[i * pass->a_step + k] * TYPED(element)(dtype, pass->b.data, firsts[j] + k);
        const T *start = pass->start + (row + i) * pass->start_step + column;
        T *c = pass->c + (row + i) * pass->c_step + column;
        unrolled_for (int j = 0; j < DOT_COLUMNS; j++)
            if (j * apart < left)
                c[j * apart] = pass->scale * totals[j] + start[j * apart];
    }
}
