/* Reductions on a GPU. The order of the terms follows from the layout alone, not from the GPU. */
#include <math.h>

#include "kernels/cuda/operands.h"

enum {
    BUSY_THREADS = 1024 * GPU_BLOCK, /* about what the largest GPUs run at once */
    TURNS_WORTH_A_SEGMENT = 16       /* for each thread, which pay for the second launch */
};

enum { OUT, TALLIES, POSITIONS, X, OPERANDS };

/* Given the layouts. */
static void form_teams(struct reduce_parameters *pass)
{
    pass->teams =
        teams_for(&pass->results, REDUCED_X, pass->terms.packs.count, pass->terms.steps[REDUCED_X]);
    pass->segments = 1;
    pass->packs_per_segment = pass->terms.packs.count;
}

static void describe(struct reduce_parameters *pass, const accel_tensor *x, unsigned axes)
{
    struct array kept, terms[2];
    array_init(&kept, x);
    terms[REDUCED_X] = kept;
    for (int axis = 0; axis < x->ndim; axis++)
        (axes >> axis & 1 ? &kept : &terms[REDUCED_X])->shape[axis] = 1;
    terms[REDUCED_POSITION] = terms[REDUCED_X];
    array_make_dense(&terms[REDUCED_POSITION]);
    layout_of(&pass->results, 1, &kept);
    rows_of(&pass->terms, 2, terms);
    form_teams(pass);
}

/* Too few results leave a GPU idle unless several teams share each. */
static void cut_into_segments(struct reduce_parameters *pass)
{
    const int64_t packs = pass->terms.packs.count;
    const int64_t segments = shorter(BUSY_THREADS / threads_for(pass->teams, pass->results.count),
                                     packs / pass->teams.size / TURNS_WORTH_A_SEGMENT);
    if (segments < 2)
        return;
    pass->packs_per_segment = pieces_of(packs, segments);
    pass->segments = pieces_of(packs, pass->packs_per_segment);
}

static accel_status launch(const struct gpu_work *work, const struct reduce_parameters *pass)
{
    return gpu_launch(
        work, dtype_in(pass->from, DTYPES_REAL) ? KERNEL_reduce_reals : KERNEL_reduce_integers,
        threads_for(pass->teams, pass->results.count * pass->segments), pass);
}

/* Has the segments leave their tallies, and makes `pass` the one that folds those. */
static accel_status queue_segments(const struct gpu_work *work, struct reduce_parameters *pass,
                                   const struct array *arrays)
{
    struct reduce_parameters first = *pass;
    pass->x = first.out = pointer_to(&arrays[TALLIES]);
    pass->x_positions = first.out_positions = pointer_to(&arrays[POSITIONS]);
    pass->from = first.to = arrays[TALLIES].dtype;
    first.divisor = 1;
    layout_init(&pass->results);
    layout_add(&pass->results, first.results.count, (int64_t[GPU_OPERANDS]){1});
    layout_init(&pass->terms.packs);
    layout_add(&pass->terms.packs, first.segments, (int64_t[GPU_OPERANDS]){first.results.count, 1});
    rows_pack(&pass->terms);
    form_teams(pass);
    return launch(work, &first);
}

static accel_status run_passes(struct reduce_parameters *pass, enum yield yield,
                               const accel_tensor *const *tensors)
{
    struct gpu_work work;
    struct array arrays[OPERANDS];
    if (operands_begin(&work, X, OPERANDS, tensors, arrays) != ACCEL_OK)
        return error_status();
    pass->x = pointer_to(&arrays[X]);
    *(yield == YIELD_POSITION ? &pass->out_positions : &pass->out) = pointer_to(&arrays[OUT]);
    const accel_status status = pass->segments > 1 ? queue_segments(&work, pass, arrays) : ACCEL_OK;
    return gpu_end(&work, status == ACCEL_OK ? launch(&work, pass) : status);
}

static accel_status run_in_segments(struct reduce_parameters *pass, enum yield yield,
                                    accel_tensor *out, const accel_tensor *x)
{
    const int64_t count = pass->segments * out->elements;
    const accel_dtype wide = dtype_in(x->dtype, DTYPES_REAL) ? ACCEL_FLOAT64 : ACCEL_INT64;
    const bool has_positions = yield == YIELD_POSITION;
    accel_tensor *tallies = tensor_new(out->device, wide, 1, &count);
    accel_tensor *positions =
        tallies && has_positions ? tensor_new(out->device, ACCEL_INT64, 1, &count) : NULL;
    const accel_status status =
        (has_positions ? positions : tallies)
            ? run_passes(pass, yield, (const accel_tensor *[]){out, tallies, positions, x})
            : error_status();
    accel_tensor_release(positions);
    accel_tensor_release(tallies);
    return status;
}

accel_status gpu_reduce(struct reduction reduction, accel_tensor *out, const accel_tensor *x,
                        unsigned axes)
{
    if (x->elements == 0)
        return gpu_convert_fill(out, reduction.yield == YIELD_MEAN ? NAN : 0);
    const int64_t terms = x->elements / out->elements;
    struct reduce_parameters pass = {.to = out->dtype,
                                     .from = x->dtype,
                                     .fold = reduction.fold,
                                     .divisor = reduction.yield == YIELD_MEAN ? (double)terms : 1};
    describe(&pass, x, axes);
    cut_into_segments(&pass);
    if (pass.segments > 1)
        return run_in_segments(&pass, reduction.yield, out, x);
    return run_passes(&pass, reduction.yield,
                      (const accel_tensor *[OPERANDS]){[OUT] = out, [X] = x});
}
