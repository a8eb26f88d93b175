/* Kernels that take axes away. */
#ifndef ACCEL_KERNELS_REDUCE_H
#define ACCEL_KERNELS_REDUCE_H

#include "kernels/dtypes.h"
#include "kernels/functions.h"
#include "kernels/isa.h"

/* Reduces numbers with any strides over the axes whose bits are set. `out` is dense. It may have
 * the reduced axes, with length 1, or lack them: the elements lie the same either way. */
void reduce(struct reduction reduction, accel_tensor *out, const accel_tensor *x, unsigned axes);

/* A result so far. A float32 total would stop growing after 2^24 equal terms. */
union tally {
    double real;
    int64_t integer;
};

/* Folds dense elements, which are not of half precision, into tallies. Where an extreme changes, so
 * does its entry in `positions`. */
typedef void fold_loop(union tally *tallies, int64_t *positions, const void *x, int64_t count,
                       int64_t position);

struct folds {
    fold_loop *along[FOLD_LIMIT];  /* all into one tally; they lie from `position` on */
    fold_loop *across[FOLD_LIMIT]; /* each into its own; they all lie at `position` */
};

struct fold_loops {
    const struct folds *of[DTYPE_LIMIT];
};

extern const struct fold_loops ISA_TABLES(fold_loops);

#endif
