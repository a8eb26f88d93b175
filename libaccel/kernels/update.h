/* The inner loops of the optimizers. */
#ifndef ACCEL_KERNELS_UPDATE_H
#define ACCEL_KERNELS_UPDATE_H

#include "kernels/dtypes.h"
#include "kernels/isa.h"
#include "kernels/walk.h"

/* One step's constants, with the bias corrections folded in. */
struct adam_step {
    double beta1, beta2;
    double step_size, epsilon;
    double retained; /* what weight decay leaves of a parameter */
};

/* For DTYPES_REAL. */
struct update_loops {
    /* The arrays are the parameter, its two moments and its gradient. */
    void (*adam[DTYPE_LIMIT])(const struct row *row, const struct adam_step *step);
};

extern const struct update_loops ISA_TABLES(update_loops);

#endif
