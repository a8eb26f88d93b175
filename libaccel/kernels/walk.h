/* Visits strided arrays in step, so that a kernel need only handle one row.
 *
 *     for (bool more = walk_rows(&walk, 2, arrays); more; more = walk_next(&walk))
 *         loop(&walk.row);
 */
#ifndef ACCEL_KERNELS_WALK_H
#define ACCEL_KERNELS_WALK_H

#include "tensor/tensor.h"

enum { WALK_MAX_ARRAYS = 4 };

/* A tensor's layout, which a kernel may reshape for its own use. It owns nothing. */
struct array {
    char *data;
    int64_t element_bytes;
    accel_dtype dtype;
    int ndim;
    int64_t shape[ACCEL_MAX_RANK];
    int64_t strides[ACCEL_MAX_RANK]; /* in elements */
};

void array_init(struct array *array, const accel_tensor *tensor);

/* Replaces `count` axes, from `axis` on, by `inserted` axes of length 1. */
void array_splice(struct array *array, int axis, int count, int inserted);

/* `count` elements of each array, `step` elements apart. */
struct row {
    int64_t count;
    void *data[WALK_MAX_ARRAYS];
    int64_t step[WALK_MAX_ARRAYS];
};

struct walk {
    struct row row;
    int array_count;
    int axis_count;
    struct walk_axis {
        int64_t length;
        int64_t position;
        int64_t step_bytes[WALK_MAX_ARRAYS];
    } axes[ACCEL_MAX_RANK]; /* the fastest first */
};

/* Starts a row-major walk over the first array's shape, to which the others must broadcast. Rows
 * are as long as the strides allow. False if there are no elements. */
bool walk_rows(struct walk *walk, int count, const struct array *arrays);

/* The same with rows of one element: for kernels that do a lane or a matrix at each position. */
bool walk_elements(struct walk *walk, int count, const struct array *arrays);

/* Moves on to the next row. After the last it goes back to the first, and is false. */
bool walk_next(struct walk *walk);

/* Moves from the first row to the one that `n` calls of walk_next() would reach. */
void walk_seek(struct walk *walk, int64_t n);

#endif
