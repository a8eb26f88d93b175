/* Template: wide sums and exponentials, for one floating-point type. */

static void TYPED(sum_wide)(const struct row *row)
{
    const T *x = row->data[0];
    double *totals = row->data[1];
    const int64_t count = row->count, x_step = row->step[0];
    if (row->step[1] == 0) {
        *totals += TYPED(total)(x, x_step, count);
    } else if (x_step == 1) {
        simd_for (int64_t i = 0; i < count; i++)
            totals[i] += x[i];
    } else {
        for (int64_t i = 0; i < count; i++)
            totals[i] += x[i * x_step];
    }
}

#if defined(__x86_64__) && defined(__GLIBC__)
VECTOR TYPED(vector_exp)(VECTOR x) __asm__(VECTOR_EXP);
#else
static VECTOR TYPED(vector_exp)(VECTOR x)
{
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = LIBM(exp)(x[lane]);
    return x;
}
#endif

/* data[0] = exp(data[1] - shift). Strided elements and the last few go through the vector function
 * too, so that a result does not depend on where its element lies. */
static void TYPED(shifted_exp)(const struct row *row, T shift)
{
    T *out = row->data[0];
    const T *x = row->data[1];
    const int64_t count = row->count, out_step = row->step[0], x_step = row->step[1];
    int64_t i = 0;
    for (; out_step == 1 && x_step == 1 && i + LANES <= count; i += LANES) {
        VECTOR values;
        memcpy(&values, x + i, sizeof values);
        values = TYPED(vector_exp)(values - shift);
        memcpy(out + i, &values, sizeof values);
    }
    for (; i < count; i += LANES) {
        const int64_t lanes = shorter(LANES, count - i);
        VECTOR values = {0};
        for (int64_t lane = 0; lane < lanes; lane++)
            values[lane] = x[(i + lane) * x_step] - shift;
        values = TYPED(vector_exp)(values);
        for (int64_t lane = 0; lane < lanes; lane++)
            out[(i + lane) * out_step] = values[lane];
    }
}

static void TYPED(exp)(const struct row *row)
{
    TYPED(shifted_exp)(row, 0);
}

/* Skips NaN, which reaches the results through the sum of exponentials instead. */
static T TYPED(largest)(const T *x, int64_t step, int64_t count)
{
    T parts[LANES];
    T largest = -INFINITY;
    int64_t i = 0;
    if (step == 1 && count >= 4 * LANES) {
        for (int lane = 0; lane < LANES; lane++)
            parts[lane] = largest;
        for (; i + LANES <= count; i += LANES) {
            simd_for (int lane = 0; lane < LANES; lane++)
                parts[lane] = x[i + lane] > parts[lane] ? x[i + lane] : parts[lane];
        }
        for (int lane = 0; lane < LANES; lane++)
            largest = parts[lane] > largest ? parts[lane] : largest;
    }
    for (; i < count; i++)
        largest = x[i * step] > largest ? x[i * step] : largest;
    return largest;
}

/* log(sum(exp(data[1] - shift))). */
static T TYPED(log_sum_exp)(const struct row *row, T shift)
{
    enum { CHUNK = 256 };
    T terms[CHUNK];
    T *x = row->data[1];
    double total = 0;
    for (int64_t i = 0; i < row->count; i += CHUNK) {
        struct row chunk = {
            shorter(CHUNK, row->count - i), {terms, x + i * row->step[1]}, {1, row->step[1]}};
        TYPED(shifted_exp)(&chunk, shift);
        total += TYPED(total)(terms, 1, chunk.count);
    }
    return (T)log(total);
}

static void TYPED(softmax)(const struct row *row)
{
    T *out = row->data[0];
    TYPED(shifted_exp)(row, TYPED(largest)(row->data[1], row->step[1], row->count));
    T scale = (T)(1 / TYPED(total)(out, row->step[0], row->count));
    TYPED(mul)(&(struct row){row->count, {out, out, &scale}, {row->step[0], row->step[0], 0}});
}

/* Two subtractions, since adding the logarithm to a large maximum would round it away. */
static void TYPED(log_softmax)(const struct row *row)
{
    T *out = row->data[0], *x = row->data[1];
    T largest = TYPED(largest)(x, row->step[1], row->count);
    T log_total = TYPED(log_sum_exp)(row, largest);
    TYPED(sub)(&(struct row){row->count, {out, x, &largest}, {row->step[0], row->step[1], 0}});
    TYPED(sub)(&(struct row){row->count, {out, out, &log_total}, {row->step[0], row->step[0], 0}});
}

static void TYPED(cross_entropy)(const struct row *row, int64_t label)
{
    T *loss = row->data[0];
    const T *x = row->data[1];
    T largest = TYPED(largest)(x, row->step[1], row->count);
    *loss = TYPED(log_sum_exp)(row, largest) - (x[label * row->step[1]] - largest);
}
