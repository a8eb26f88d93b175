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

/* Sums of rows of b. Past the last column, a tile of one vector reads b's padding. With `ahead`, it
 * fetches the elements of b that lie that far on. */
static ALWAYS_INLINE void TYPED(row_tile)(accel_dtype dtype, const struct TYPED(pass) * pass,
                                          int64_t row, int64_t column, int rows, int vectors,
                                          int64_t ahead)
{
    VECTOR sums[TILE_ROWS][TILE_VECTORS];
    unrolled_for (int i = 0; i < rows; i++)
        unrolled_for (int j = 0; j < vectors; j++)
            sums[i][j] = (VECTOR){0};

    const T *a = pass->a + row * pass->a_step;
    for (int64_t k = 0; k < pass->depth; k++) {
        VECTOR b[TILE_VECTORS];
        unrolled_for (int j = 0; j < vectors; j++) {
            const int64_t index = k * pass->b.row_step + column + j * LANES;
            b[j] = TYPED(load)(dtype, pass->b.data, index);
            if (ahead && j * LANES * stored_bytes(dtype) % CACHE_LINE == 0)
                prefetch_element(dtype, pass->b.data, index + ahead);
        }
        unrolled_for (int i = 0; i < rows; i++)
            unrolled_for (int j = 0; j < vectors; j++)
                sums[i][j] += a[i * pass->a_step + k] * b[j];
    }

    const T scale = pass->scale;
    const int64_t lanes = vectors > 1 ? LANES : shorter(LANES, pass->columns - column);
    const int64_t start_step = pass->start_step, c_step = pass->c_step;
    const T *start = pass->start + row * start_step + column;
    T *c = pass->c + row * c_step + column;
    unrolled_for (int i = 0; i < rows; i++)
        unrolled_for (int j = 0; j < vectors; j++)
            TYPED(finish)
            (c + i * c_step + j * LANES, start + i * start_step + j * LANES, scale, sums[i][j],
             lanes);
}

/* The tiles of one panel, or of one vector, from top to bottom. Only the first fetches ahead. */
static ALWAYS_INLINE void TYPED(row_tiles)(accel_dtype dtype, const struct TYPED(pass) * pass,
                                           int64_t column, int vectors, int64_t ahead)
{
    int64_t row = 0;
    for (; row + TILE_ROWS <= pass->rows; row += TILE_ROWS)
        TYPED(row_tile)(dtype, pass, row, column, TILE_ROWS, vectors, ahead);
    if ((pass->rows - row) & 4) {
        TYPED(row_tile)(dtype, pass, row, column, 4, vectors, ahead);
        row += 4;
    }
    if ((pass->rows - row) & 2) {
        TYPED(row_tile)(dtype, pass, row, column, 2, vectors, ahead);
        row += 2;
    }
    if (row < pass->rows)
        TYPED(row_tile)(dtype, pass, row, column, 1, vectors, ahead);
}

/* Adds up each of DOT_COLUMNS vectors, which it spoils. */
static ALWAYS_INLINE void TYPED(add_lanes)(T *totals, VECTOR *sums)
{
    unrolled_for (int count = DOT_COLUMNS / 2; count > 0; count /= 2)
        unrolled_for (int j = 0; j < count; j++)
            sums[j] = ZIP(sums[j], sums[j + count], 0) + ZIP(sums[j], sums[j + count], 1);
    /* The lanes now belong to the totals in turns. */
    typedef T part __attribute__((vector_size(DOT_COLUMNS * sizeof(T))));
    const union {
        VECTOR whole;
        part parts[LANES / DOT_COLUMNS];
    } lanes = {sums[0]};
    part total = lanes.parts[0];
    unrolled_for (int i = 1; i < LANES / DOT_COLUMNS; i++)
        total += lanes.parts[i];
    memcpy(totals, &total, sizeof total);
}

/* Dot products with dense columns of b. Past the last it repeats that one. */
static ALWAYS_INLINE void TYPED(dot_tile)(accel_dtype dtype, const struct TYPED(pass) * pass,
                                          int64_t row, int64_t column, int rows)
{
    const int64_t columns = shorter(DOT_COLUMNS, pass->columns - column);
    const int64_t ahead = DOT_AHEAD * pass->b.column_step;
    const T *a = pass->a + row * pass->a_step;
    int64_t firsts[DOT_COLUMNS];
    VECTOR sums[DOT_ROWS][DOT_COLUMNS];
    unrolled_for (int j = 0; j < DOT_COLUMNS; j++) {
        firsts[j] = (column + shorter(j, columns - 1)) * pass->b.column_step;
        unrolled_for (int i = 0; i < rows; i++)
            sums[i][j] = (VECTOR){0};
    }
    const int64_t whole = pass->depth / LANES * LANES;
    for (int64_t k = 0; k < whole; k += LANES) {
        unrolled_for (int j = 0; j < DOT_COLUMNS; j++) {
            const VECTOR b = TYPED(load)(dtype, pass->b.data, firsts[j] + k);
            prefetch_element(dtype, pass->b.data, firsts[j] + k + ahead);
            unrolled_for (int i = 0; i < rows; i++)
                sums[i][j] += TYPED(load)(DTYPE, a, i * pass->a_step + k) * b;
        }
    }
    T totals[DOT_ROWS][DOT_COLUMNS];
    unrolled_for (int i = 0; i < rows; i++)
        TYPED(add_lanes)(totals[i], sums[i]);
    for (int i = 0; i < rows; i++) {
        const T *start = pass->start + (row + i) * pass->start_step + column;
        T *c = pass->c + (row + i) * pass->c_step + column;
        for (int j = 0; j < columns; j++) {
            for (int64_t k = whole; k < pass->depth; k++)
                totals[i][j] +=
                    a[i * pass->a_step + k] * TYPED(element)(dtype, pass->b.data, firsts[j] + k);
            c[j] = pass->scale * totals[i][j] + start[j];
        }
    }
}
