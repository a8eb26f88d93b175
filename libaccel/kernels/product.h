/* The inner loops of matrix products. */
#ifndef ACCEL_KERNELS_PRODUCT_H
#define ACCEL_KERNELS_PRODUCT_H

#include "kernels/dtypes.h"
#include "kernels/isa.h"

/* c[rows, columns] = a[rows, depth] b[depth, columns], where c is dense and no size is 0. */
struct product {
    int64_t rows, columns, depth;
    struct matrix {
        const void *data;
        int64_t row_step, column_step;
    } a, b;
    void *c;
};

struct product_loops {
    void (*multiply[DTYPE_LIMIT])(const struct product *product); /* for DTYPES_REAL */
};

extern const struct product_loops ISA_TABLES(product_loops);

#endif
