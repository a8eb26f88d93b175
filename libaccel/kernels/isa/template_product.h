/* Template: a matrix product for one floating-point type and any strides.
 *
 * A panel of b, two vectors wide, is packed where it will stay in the first-level cache. Each tile
 * of TILE_ROWS rows of c is then summed in twelve registers, reading a where it lies. */

typedef T TYPED(vector) __attribute__((vector_size(VECTOR_BYTES)));
#define VECTOR TYPED(vector)
#define LANES ((int64_t)(VECTOR_BYTES / sizeof(T)))

#define TILE_ROWS 6
#define PANEL_WIDTH (2 * LANES)
#define PANEL_DEPTH 256
#define BLOCK_ROWS                                                                                 \
    240 /* of a, so that the part that every panel reads stays in the second level                 \
         */

/* Pads with zeros past b's last column. */
static void TYPED(pack)(VECTOR (*panel)[2], const struct product *part)
{
    const T *b = part->b.data;
    const int64_t row_step = part->b.row_step, column_step = part->b.column_step;
    if (part->columns == PANEL_WIDTH && column_step == 1) {
        for (int64_t k = 0; k < part->depth; k++)
            memcpy(panel[k], b + k * row_step, sizeof panel[k]);
        return;
    }
    if (part->columns < PANEL_WIDTH)
        memset(panel, 0, (size_t)part->depth * sizeof *panel);
    T *packed = (T *)panel;
    for (int64_t k = 0; k < part->depth; k++)
        for (int64_t j = 0; j < part->columns; j++)
            packed[k * PANEL_WIDTH + j] = b[k * row_step + j * column_step];
}

/* Past a's last row it repeats that row, which costs less than a special case. */
static void TYPED(tile)(T (*tile)[PANEL_WIDTH], VECTOR (*panel)[2], const struct product *part,
                        int64_t first_row)
{
    const T *rows[TILE_ROWS];
    VECTOR left[TILE_ROWS], right[TILE_ROWS];
    unrolled_for (int i = 0; i < TILE_ROWS; i++) {
        rows[i] =
            (const T *)part->a.data + shorter(first_row + i, part->rows - 1) * part->a.row_step;
        left[i] = right[i] = (VECTOR){0};
    }
    const int64_t depth = part->depth, step = part->a.column_step;
    for (int64_t k = 0; k < depth; k++) {
        unrolled_for (int i = 0; i < TILE_ROWS; i++) {
            left[i] += rows[i][k * step] * panel[k][0];
            right[i] += rows[i][k * step] * panel[k][1];
        }
    }
    unrolled_for (int i = 0; i < TILE_ROWS; i++) {
        VECTOR pair[2] = {left[i], right[i]};
        memcpy(tile[i], pair, sizeof pair);
    }
}

/* Adds the product of a block of a and one panel of b to c, whose rows are c_step apart. */
static void TYPED(add_panel)(const struct product *part, int64_t c_step)
{
    VECTOR panel[PANEL_DEPTH][2];
    T tile[TILE_ROWS][PANEL_WIDTH];
    const int64_t columns = part->columns;
    TYPED(pack)(panel, part);
    for (int64_t row = 0; row < part->rows; row += TILE_ROWS) {
        TYPED(tile)(tile, panel, part, row);
        for (int64_t i = 0; i < shorter(TILE_ROWS, part->rows - row); i++) {
            T *c = (T *)part->c + (row + i) * c_step;
            simd_for (int64_t j = 0; j < columns; j++)
                c[j] += tile[i][j];
        }
    }
}

static const T *TYPED(element)(const struct matrix *matrix, int64_t row, int64_t column)
{
    return (const T *)matrix->data + row * matrix->row_step + column * matrix->column_step;
}

static void TYPED(multiply)(const struct product *whole)
{
    struct product part = *whole;
    memset(whole->c, 0, (size_t)(whole->rows * whole->columns) * sizeof(T));
    for (int64_t i = 0; i < whole->rows; i += BLOCK_ROWS) {
        part.rows = shorter(BLOCK_ROWS, whole->rows - i);
        for (int64_t k = 0; k < whole->depth; k += PANEL_DEPTH) {
            part.depth = shorter(PANEL_DEPTH, whole->depth - k);
            part.a.data = TYPED(element)(&whole->a, i, k);
            for (int64_t j = 0; j < whole->columns; j += PANEL_WIDTH) {
                part.columns = shorter(PANEL_WIDTH, whole->columns - j);
                part.b.data = TYPED(element)(&whole->b, k, j);
                part.c = (T *)whole->c + i * whole->columns + j;
                TYPED(add_panel)(&part, whole->columns);
            }
        }
    }
}

#undef T
#undef TYPED
