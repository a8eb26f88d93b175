/* The order in which terms are folded follows from the layout alone, never from the threads. */
#include "kernels/reduce.h"

#include <inttypes.h>
#include <math.h>

#include "kernels/parallel.h"
#include "kernels/stage.h"
#include "kernels/tiles.h"
#include "tensor/dtype.h"

enum {
    CHUNK = STAGE_BYTES / sizeof(double), /* elements that are staged, or tallied, at a time */
    SHORTEST_RUN = 16,                    /* for which folding along it pays */
    FEW_RESULTS = 8, /* too few to fill a vector, or to keep the threads busy */
    SEGMENTS = 32    /* into which each of a few long reductions is cut */
};

struct reducer {
    struct reduction reduction;
    accel_tensor *out;
    accel_dtype dtype, tally_dtype;
    const struct folds *folds;
    struct walk results; /* the kept axes: each result's first term */
    struct walk terms;   /* the reduced axes, in rows, from wherever its data is pointed */
    int64_t term_count;
    union tally start;
    struct {
        union tally tally;
        int64_t position;
    } segments[FEW_RESULTS * SEGMENTS];
};

/* Stores `count` results from `first` on. */
static void deliver(const struct reducer *reducer, int64_t first, union tally *tallies,
                    int64_t *positions, int64_t count)
{
    const accel_tensor *out = reducer->out;
    if (reducer->reduction.yield == YIELD_MEAN)
        for (int64_t i = 0; i < count; i++)
            tallies[i].real /= (double)reducer->term_count;
    char *place = (char *)out->data + first * (int64_t)dtype_size(out->dtype);
    convert_run((struct run){place, 1, out->dtype},
                reducer->reduction.yield == YIELD_POSITION
                    ? (struct run){positions, 1, ACCEL_INT64}
                    : (struct run){tallies, 1, reducer->tally_dtype},
                count);
}

static struct stage stage_for(const struct reducer *reducer, const struct walk *rows, void *buffer)
{
    return (struct stage){.stored = reducer->dtype,
                          .computed = dtype_computed(reducer->dtype),
                          .step = rows->row.step[0],
                          .buffer = buffer};
}

/* Folds terms [begin, end) into one tally. `terms` is at the row that holds `begin`, and comes to
 * the row that holds `end`. */
static void fold_along(const struct reducer *reducer, struct walk *terms, int64_t begin,
                       int64_t end, union tally *tally, int64_t *position)
{
    _Alignas(64) char buffer[STAGE_BYTES];
    struct stage stage = stage_for(reducer, terms, buffer);
    const int64_t step_bytes = stage.step * (int64_t)dtype_size(stage.stored);
    const int64_t chunk = stage_is_needed(&stage) ? CHUNK : 4 * CHUNK;
    *tally = reducer->start;
    *position = 0;
    for (int64_t column = begin ? begin % terms->row.count : 0; begin < end;) {
        const int64_t length = shorter(chunk, shorter(end - begin, terms->row.count - column));
        void *x = stage_input(&stage, (char *)terms->row.data[0] + column * step_bytes, length);
        reducer->folds->along[reducer->reduction.fold](tally, position, x, length, begin);
        begin += length;
        column += length;
        if (column == terms->row.count) {
            column = 0;
            walk_next(terms);
        }
    }
}

/* One result after another. */
static void reduce_along(void *argument, int64_t begin, int64_t end)
{
    const struct reducer *reducer = argument;
    struct walk results = reducer->results, terms = reducer->terms;
    union tally tallies[CHUNK];
    int64_t positions[CHUNK];
    walk_seek(&results, begin);
    for (; begin < end; begin += CHUNK) {
        const int64_t count = shorter(CHUNK, end - begin);
        for (int64_t i = 0; i < count; i++, walk_next(&results)) {
            terms.row.data[0] = results.row.data[0];
            fold_along(reducer, &terms, 0, reducer->term_count, &tallies[i], &positions[i]);
        }
        deliver(reducer, begin, tallies, positions, count);
    }
}

static void reduce_segments(void *argument, int64_t begin, int64_t end)
{
    struct reducer *reducer = argument;
    const int64_t share = reducer->term_count / SEGMENTS;
    for (int64_t n = begin; n < end; n++) {
        const int64_t first = n % SEGMENTS * share;
        const int64_t last = n % SEGMENTS == SEGMENTS - 1 ? reducer->term_count : first + share;
        struct walk results = reducer->results, terms = reducer->terms;
        walk_seek(&results, n / SEGMENTS);
        terms.row.data[0] = results.row.data[0];
        walk_seek(&terms, first / terms.row.count);
        fold_along(reducer, &terms, first, last, &reducer->segments[n].tally,
                   &reducer->segments[n].position);
    }
}

static void reduce_in_segments(struct reducer *reducer)
{
    const accel_tensor *out = reducer->out;
    parallel_for(out->device, out->elements * SEGMENTS,
                 items_in_grain(GRAIN_CHEAP, reducer->term_count / SEGMENTS), reduce_segments,
                 reducer);
    fold_loop *join =
        ISA_BEST(fold_loops)->of[reducer->tally_dtype]->across[reducer->reduction.fold];
    for (int64_t result = 0; result < out->elements; result++) {
        union tally tally = reducer->start;
        int64_t position = 0;
        for (int64_t n = result * SEGMENTS; n < (result + 1) * SEGMENTS; n++)
            join(&tally, &position, &reducer->segments[n].tally, 1, reducer->segments[n].position);
        deliver(reducer, result, &tally, &position, 1);
    }
}

/* Neighbouring results together, a term of each at a time. Here the results are walked in rows, and
 * the terms one by one. */
static void reduce_across(void *argument, int64_t begin, int64_t end)
{
    const struct reducer *reducer = argument;
    struct walk results = reducer->results, terms = reducer->terms;
    _Alignas(64) char buffer[STAGE_BYTES];
    _Alignas(64) union tally tallies[CHUNK];
    _Alignas(64) int64_t positions[CHUNK];
    struct stage stage = stage_for(reducer, &results, buffer);
    fold_loop *loop = reducer->folds->across[reducer->reduction.fold];
    walk_seek(&results, begin / results.row.count);
    while (begin < end) {
        const int64_t column = begin % results.row.count;
        const int64_t count = shorter(CHUNK, shorter(end - begin, results.row.count - column));
        for (int64_t i = 0; i < count; i++) {
            tallies[i] = reducer->start;
            positions[i] = 0;
        }
        terms.row.data[0] =
            (char *)results.row.data[0] + column * stage.step * (int64_t)dtype_size(stage.stored);
        for (int64_t term = 0; term < reducer->term_count; term++, walk_next(&terms))
            loop(tallies, positions, stage_input(&stage, terms.row.data[0], count), count, term);
        deliver(reducer, begin, tallies, positions, count);
        begin += count;
        if (column + count == results.row.count)
            walk_next(&results);
    }
}

/* Describes the axes of `x` whose bits are set. */
static void take_axes(struct array *array, const accel_tensor *x, unsigned axes)
{
    array_init(array, x);
    for (int axis = 0; axis < x->ndim; axis++)
        if (!(axes >> axis & 1))
            array->shape[axis] = 1;
}

static union tally starting_tally(enum fold fold, bool is_real)
{
    static const double reals[] = {[FOLD_LARGEST] = -INFINITY, [FOLD_SMALLEST] = INFINITY};
    static const int64_t integers[] = {[FOLD_LARGEST] = INT64_MIN, [FOLD_SMALLEST] = INT64_MAX};
    return is_real ? (union tally){.real = reals[fold]} : (union tally){.integer = integers[fold]};
}

static bool suits_across(const struct row *results, const struct row *terms)
{
    return results->count >= FEW_RESULTS &&
           (terms->count < SHORTEST_RUN || imaxabs(results->step[0]) < imaxabs(terms->step[0]));
}

void reduce(struct reduction reduction, accel_tensor *out, const accel_tensor *x, unsigned axes)
{
    if (x->elements == 0) {
        convert_fill(out, reduction.yield == YIELD_MEAN ? NAN : 0);
        return;
    }
    const bool is_real = dtype_in(x->dtype, DTYPES_REAL);
    struct reducer reducer; /* most of which is for segments, and so not worth clearing */
    reducer.reduction = reduction;
    reducer.out = out;
    reducer.dtype = x->dtype;
    reducer.tally_dtype = is_real ? ACCEL_FLOAT64 : ACCEL_INT64;
    reducer.folds = ISA_BEST(fold_loops)->of[dtype_computed(x->dtype)];
    reducer.term_count = x->elements / out->elements;
    reducer.start = starting_tally(reduction.fold, is_real);

    struct array kept, reduced;
    take_axes(&kept, x, ~axes);
    take_axes(&reduced, x, axes);
    walk_rows(&reducer.results, 1, &kept);
    walk_rows(&reducer.terms, 1, &reduced);
    const int64_t grain = items_in_grain(GRAIN_CHEAP, reducer.term_count);
    if (suits_across(&reducer.results.row, &reducer.terms.row)) {
        walk_elements(&reducer.terms, 1, &reduced);
        parallel_for(out->device, out->elements, (int64_t)align_up((uint64_t)grain, CHUNK / 2),
                     reduce_across, &reducer);
        return;
    }
    walk_elements(&reducer.results, 1, &kept);
    if (out->elements <= FEW_RESULTS && reducer.term_count >= 2 * GRAIN_CHEAP)
        reduce_in_segments(&reducer);
    else
        parallel_for(out->device, out->elements, grain, reduce_along, &reducer);
}
