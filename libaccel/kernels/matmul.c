#include "kernels/matmul.h"

#include <stdlib.h>

#include "kernels/matmul_batch.h"
#include "kernels/parallel.h"

enum { C, A, B, OPERANDS };

/* Each member of the batch is cut into a grid of parts, which are the items of a parallel loop. */
struct job {
    struct product product; /* of the first member */
    enum product_method method;
    struct walk batch;
    int64_t row_parts, column_parts;
    int64_t slices;      /* of the depth; with more than one, c has a set of rows for each */
    atomic_bool starved; /* relaxed: the end of the loop orders it */
};

/* Where a part starts, when `length` is shared out evenly in whole units. */
static int64_t boundary(int64_t length, int64_t unit, int64_t part, int64_t parts)
{
    return part == parts ? length : divide_up(length, unit) * part / parts * unit;
}

static void cut_out(const struct job *job, int64_t part, struct product *product)
{
    const int64_t i = part / job->column_parts, j = part % job->column_parts;
    const int64_t row = boundary(product->rows, PRODUCT_ROW_UNIT, i, job->row_parts);
    const int64_t column = boundary(product->columns, PRODUCT_COLUMN_UNIT, j, job->column_parts);
    product->rows = boundary(product->rows, PRODUCT_ROW_UNIT, i + 1, job->row_parts) - row;
    product->columns =
        boundary(product->columns, PRODUCT_COLUMN_UNIT, j + 1, job->column_parts) - column;
    product->a = matrix_from(product->a, row, 0);
    product->b = matrix_from(product->b, 0, column);
    product->bias = matrix_from(product->bias, 0, column);
    product->c = matrix_from(product->c, row, column);
}

static void take_slice(const struct job *job, int64_t slice, struct product *product)
{
    const int64_t first = boundary(product->depth, 1, slice, job->slices);
    product->depth = boundary(product->depth, 1, slice + 1, job->slices) - first;
    product->a = matrix_from(product->a, 0, first);
    product->b = matrix_from(product->b, first, 0);
    product->c = matrix_from(product->c, slice * product->rows, 0);
}

static void multiply_parts(void *argument, int64_t begin, int64_t end)
{
    struct job *job = argument;
    void *scratch = product_scratch();
    if (!scratch) {
        atomic_store_explicit(&job->starved, true, memory_order_relaxed);
        return;
    }
    const int64_t parts = job->row_parts * job->column_parts;
    for (int64_t item = begin; item < end; item++) {
        struct product product = job->product;
        if (job->slices > 1)
            take_slice(job, item / parts, &product);
        else
            batch_select(&job->batch, item / parts, OPERANDS,
                         (struct matrix *[]){[C] = &product.c, [A] = &product.a, [B] = &product.b});
        if (parts > 1)
            cut_out(job, item % parts, &product);
        product_run(&product, job->method, scratch);
    }
}

/* How many parts of each member keep the threads busy. More than one each lets a thread that is
 * held up be helped, but by rows a narrower part would read b in shorter runs. */
static int64_t parts_wanted(const struct job *job, const accel_device *device, int64_t members,
                            double cost)
{
    const double grains = cost / MULTIPLICATIONS_PER_GRAIN;
    const int64_t threads = grains < 2 ? 1 : (int64_t)accel_device_threads(device);
    if (threads == 1)
        return 1;
    int64_t each = job->method == PRODUCT_BY_COLUMNS || grains > 256.0 * (double)threads ? 8 : 2;
    if (job->method == PRODUCT_BY_ROWS)
        each = 1;
    const int64_t wanted = divide_up(threads * each, members);
    return (double)wanted < grains ? wanted : (int64_t)grains;
}

/* Squarish parts read the least. Cutting between rows also repeats the copying of b. */
static void choose_grid(struct job *job, int64_t wanted)
{
    const int64_t rows = job->product.rows, columns = job->product.columns;
    const int64_t most_row_parts = rows > PRODUCT_FEW_ROWS ? rows / (2 * PRODUCT_ROW_UNIT) : 1;
    const int64_t most_column_parts = divide_up(columns, PRODUCT_COLUMN_UNIT);
    job->row_parts = job->column_parts = 1;
    while (job->row_parts * job->column_parts < wanted) {
        const bool more_rows = job->row_parts < most_row_parts;
        const bool more_columns = job->column_parts < most_column_parts;
        if (more_columns && (!more_rows || 2 * columns / job->column_parts > rows / job->row_parts))
            job->column_parts++;
        else if (more_rows)
            job->row_parts++;
        else
            break;
    }
}

/* Members that share b, and whose rows follow each other evenly, are one taller product. */
static void stack_members(struct job *job)
{
    struct product *product = &job->product;
    struct walk_axis *fastest = &job->batch.axes[0];
    if (job->batch.axis_count == 0 || fastest->step_bytes[B] != 0)
        return;
    const int64_t step = fastest->step_bytes[A] / (int64_t)dtype_size(product->a.dtype);
    if (product->rows == 1)
        product->a.row_step = step;
    else if (step != product->rows * product->a.row_step)
        return;
    product->rows *= fastest->length;
    fastest->length = 1;
}

static void swap_pair(int64_t *pair)
{
    const int64_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

/* A column of results lies in memory as a row would, and a row fills the vectors. */
static void turn_column_into_row(struct job *job)
{
    for (int axis = 0; axis < job->batch.axis_count; axis++)
        swap_pair(&job->batch.axes[axis].step_bytes[A]);
    struct product *product = &job->product;
    const struct matrix a = product->a;
    product->a = matrix_transposed(product->b);
    product->b = matrix_transposed(a);
    job->batch.row.data[A] = product->a.data;
    job->batch.row.data[B] = product->b.data;
    product->bias.column_step = 0;
    product->columns = product->c.row_step = product->rows;
    product->rows = 1;
}

static accel_status run(struct job *job, const accel_device *device)
{
    const struct product *product = &job->product;
    const int64_t members = batch_size(&job->batch) * job->slices;
    const double cost = product_cost(product->rows, product->columns, product->depth / job->slices);
    choose_grid(job, parts_wanted(job, device, members, cost));
    const int64_t parts = job->row_parts * job->column_parts;
    atomic_init(&job->starved, false);
    parallel_for(device, members * parts, parts > 1 ? 1 : grain_for(cost), multiply_parts, job);
    return atomic_load_explicit(&job->starved, memory_order_relaxed) ? fail_no_memory() : ACCEL_OK;
}

/* Threads that share b by rows read it fastest if each has whole rows, and so a slice of the depth.
 * That changes the rounding, so the shape alone decides. The sums of a slice are kept to about a
 * hundredth of its size. */
static int64_t slices_wanted(const struct job *job)
{
    enum { DEPTH_PER_ROW = 96, SMALLEST_SLICE = 1 << 16, MOST_SLICES = 16 };
    const struct product *product = &job->product;
    if (job->method != PRODUCT_BY_ROWS || batch_size(&job->batch) > 1)
        return 1;
    const int64_t depth = (int64_t)max_u64((uint64_t)(DEPTH_PER_ROW * product->rows),
                                           (uint64_t)(SMALLEST_SLICE / product->columns));
    int64_t slices = MOST_SLICES;
    while (slices > 1 && product->depth / slices < depth)
        slices /= 2;
    return slices;
}

/* Each row of c is a row of ones times the slices' sums. */
static void add_slices(const struct product *whole, struct matrix sums, int64_t slices,
                       void *scratch)
{
    static const double wide_one = 1;
    static const float one = 1;
    struct product total = *whole;
    total.rows = 1;
    total.depth = slices;
    total.a = (struct matrix){sums.dtype == ACCEL_FLOAT64 ? (void *)&wide_one : (void *)&one, 0, 0,
                              sums.dtype};
    for (int64_t row = 0; row < whole->rows; row++) {
        total.b = matrix_from(sums, row, 0);
        total.b.row_step *= whole->rows;
        total.c = matrix_from(whole->c, row, 0);
        product_run(&total, PRODUCT_BY_ROWS, scratch);
    }
}

static accel_status run_in_slices(struct job *job, const accel_device *device)
{
    const struct product whole = job->product;
    struct matrix sums = {NULL, divide_up(whole.columns, PRODUCT_COLUMN_UNIT) * PRODUCT_COLUMN_UNIT,
                          1, dtype_computed(whole.c.dtype)};
    void *scratch = product_scratch();
    if (scratch)
        sums.data =
            aligned_alloc(PRODUCT_COLUMN_UNIT, (size_t)(job->slices * whole.rows * sums.row_step) *
                                                   dtype_size(sums.dtype));
    if (!sums.data)
        return fail_no_memory();
    job->product.c = sums;
    job->product.bias = (struct matrix){0};
    const accel_status status = run(job, device);
    if (status == ACCEL_OK)
        add_slices(&whole, sums, job->slices, scratch);
    free(sums.data);
    return status;
}

static accel_status multiply(accel_tensor *out, struct array *arrays, const accel_tensor *bias)
{
    if (out->elements == 0)
        return ACCEL_OK;
    struct job job;
    struct product *product = &job.product;
    product->rows = arrays[A].shape[arrays[A].ndim - 2];
    product->depth = arrays[A].shape[arrays[A].ndim - 1];
    product->columns = arrays[B].shape[arrays[B].ndim - 1];
    product->scale = 1;
    product->a = take_matrix(&arrays[A], out->dtype);
    product->b = take_matrix(&arrays[B], out->dtype);
    product->c = (struct matrix){out->data, product->columns, 1, out->dtype};
    product->bias = (struct matrix){bias ? bias->data : NULL, 0,
                                    bias && bias->elements > 1 ? bias->strides[0] : 0, out->dtype};
    walk_elements(&job.batch, OPERANDS, arrays);
    stack_members(&job);
    if (product->columns == 1 && product->rows > 1)
        turn_column_into_row(&job);
    job.method = product_method(product);
    job.slices = slices_wanted(&job);
    return job.slices > 1 ? run_in_slices(&job, out->device) : run(&job, out->device);
}

/* Makes matrices of vectors, and leaves the result with only its batch. */
static void init_arrays(struct array *arrays, const accel_tensor *out, const accel_tensor *a,
                        const accel_tensor *b)
{
    array_init(&arrays[C], out);
    array_init(&arrays[A], a);
    array_init(&arrays[B], b);
    arrays[C].ndim -= (a->ndim > 1) + (b->ndim > 1);
    if (a->ndim == 1)
        array_splice(&arrays[A], 0, 0, 1);
    if (b->ndim == 1)
        array_splice(&arrays[B], 1, 0, 1);
}

accel_status matmul(accel_tensor *out, const accel_tensor *a, const accel_tensor *b)
{
    struct array arrays[OPERANDS];
    init_arrays(arrays, out, a, b);
    return multiply(out, arrays, NULL);
}

accel_status matmul_linear(accel_tensor *out, const accel_tensor *x, const accel_tensor *weight,
                           const accel_tensor *bias)
{
    struct array arrays[OPERANDS];
    init_arrays(arrays, out, x, weight);
    swap_pair(arrays[B].shape);
    swap_pair(arrays[B].strides);
    return multiply(out, arrays, bias);
}
