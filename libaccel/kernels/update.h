/* The optimizers' passes over a parameter. */
#ifndef ACCEL_KERNELS_UPDATE_H
#define ACCEL_KERNELS_UPDATE_H

#include "kernels/dtypes.h"
#include "kernels/functions.h"
#include "kernels/isa.h"

/* The tensors are dense, and overlap only in that `to` may be `from`. */
struct update_step {
    enum update_rule rule;
    const accel_tensor *to, *from, *gradient;        /* of one of DTYPES_REAL */
    const accel_tensor *moments[UPDATE_MAX_MOMENTS]; /* of dtype_computed(), or NULL */
    struct update_constants constants;
};

/* Subnormal float32 and float64 count as zero. */
void update_run(const struct update_step *step);

/* The same as the inner loops see it. */
struct update_pass {
    enum update_rule rule;
    accel_dtype dtype;
    void *to;
    const void *from, *gradient;
    void *moments[UPDATE_MAX_MOMENTS];
    struct update_constants constants;
};

struct update_loops {
    void (*run[DTYPE_LIMIT])(const struct update_pass *pass, int64_t begin, int64_t end);
};

extern const struct update_loops ISA_TABLES(update_loops);

#endif
