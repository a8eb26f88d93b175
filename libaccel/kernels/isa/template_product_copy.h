/* Template: copies part of any matrix into dense rows of T. Each row of the copy is padded, with
 * harmless values, to a whole number of vectors. */

struct TYPED(copy) {
    T *to;
    int64_t step, rows, columns;
};

static ALWAYS_INLINE void TYPED(store)(T *to, VECTOR vector)
{
    memcpy(to, &vector, sizeof vector);
}

/* The part of one row from `first` on. */
static ALWAYS_INLINE void TYPED(copy_elements)(accel_dtype dtype, struct TYPED(copy) copy,
                                               struct matrix from, int64_t row, int64_t first)
{
    T *to = copy.to + row * copy.step;
    if (copy.columns % LANES != 0)
        TYPED(store)(to + copy.columns / LANES * LANES, (VECTOR){0});
    for (int64_t j = first; j < copy.columns; j++)
        to[j] = TYPED(element)(dtype, from.data, row * from.row_step + j * from.column_step);
}

static ALWAYS_INLINE void TYPED(copy_rows)(accel_dtype dtype, struct TYPED(copy) copy,
                                           struct matrix from)
{
    const int64_t whole = from.column_step == 1 ? copy.columns / LANES * LANES : 0;
    for (int64_t i = 0; i < copy.rows; i++) {
        for (int64_t j = 0; j < whole; j += LANES)
            TYPED(store)
        (copy.to + i * copy.step + j, TYPED(load)(dtype, from.data, i * from.row_step + j));
        TYPED(copy_elements)(dtype, copy, from, i, whole);
    }
}

#if VECTOR_BYTES == 32
/* Exchanges two quarters of the square, and then transposes all four where they lie. */
static ALWAYS_INLINE void TYPED(transpose)(VECTOR *square)
{
    enum { SIDE = LANES / 2 };
    VECTOR next[LANES];
    unrolled_for (int i = 0; i < SIDE; i++) {
        next[i] = SHUFFLE(JOIN, square[i], square[i + SIDE], 0);
        next[i + SIDE] = SHUFFLE(JOIN, square[i], square[i + SIDE], 1);
    }
    unrolled_for (int round = 0; round < __builtin_ctz(SIDE); round++) {
        unrolled_for (int i = 0; i < LANES / 2; i++) {
            const int from = i + i / (SIDE / 2) * (SIDE / 2);
            square[2 * i] = SHUFFLE(ZIP_WITHIN, next[from], next[from + SIDE / 2], 0);
            square[2 * i + 1] = SHUFFLE(ZIP_WITHIN, next[from], next[from + SIDE / 2], 1);
        }
        unrolled_for (int i = 0; i < LANES; i++)
            next[i] = square[i];
    }
}
#else
/* Each round of interleaving moves one bit of an element's row number into its column number. */
static ALWAYS_INLINE void TYPED(transpose)(VECTOR *square)
{
    unrolled_for (int round = 0; round < __builtin_ctz(LANES); round++) {
        VECTOR next[LANES];
        unrolled_for (int i = 0; i < LANES / 2; i++) {
            next[2 * i] = ZIP(square[i], square[i + LANES / 2], 0);
            next[2 * i + 1] = ZIP(square[i], square[i + LANES / 2], 1);
        }
        unrolled_for (int i = 0; i < LANES; i++)
            square[i] = next[i];
    }
}
#endif

/* For dense columns. Past the last it repeats that one. */
static ALWAYS_INLINE void TYPED(copy_columns)(accel_dtype dtype, struct TYPED(copy) copy,
                                              struct matrix from)
{
    const int64_t whole = copy.rows / LANES * LANES;
    for (int64_t j = 0; j < copy.columns; j += LANES) {
        for (int64_t i = 0; i < whole; i += LANES) {
            VECTOR square[LANES];
            unrolled_for (int lane = 0; lane < LANES; lane++)
                square[lane] = TYPED(load)(
                    dtype, from.data, i + shorter(j + lane, copy.columns - 1) * from.column_step);
            TYPED(transpose)(square);
            unrolled_for (int lane = 0; lane < LANES; lane++)
                TYPED(store)(copy.to + (i + lane) * copy.step + j, square[lane]);
        }
    }
    for (int64_t i = whole; i < copy.rows; i++)
        TYPED(copy_elements)(dtype, copy, from, i, 0);
}

static NOINLINE void TYPED(copy_matrix)(struct TYPED(copy) copy, const struct matrix *from)
{
    if (from->row_step == 1 && from->column_step != 1)
        SPECIALISED(TYPED(copy_columns), from->dtype, copy, *from);
    else
        SPECIALISED(TYPED(copy_rows), from->dtype, copy, *from);
}
