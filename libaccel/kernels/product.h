/* One matrix product on one thread. */
#ifndef ACCEL_KERNELS_PRODUCT_H
#define ACCEL_KERNELS_PRODUCT_H

#include "kernels/dtypes.h"
#include "kernels/isa.h"
#include "tensor/dtype.h"

struct matrix {
    void *data;
    int64_t row_step, column_step; /* in elements */
    accel_dtype dtype;
};

/* What lies below and to the right of an element. */
static inline struct matrix matrix_from(struct matrix matrix, int64_t row, int64_t column)
{
    const int64_t offset = row * matrix.row_step + column * matrix.column_step;
    if (offset != 0)
        matrix.data = (char *)matrix.data + offset * (int64_t)dtype_size(matrix.dtype);
    return matrix;
}

static inline struct matrix matrix_transposed(struct matrix matrix)
{
    return (struct matrix){matrix.data, matrix.column_step, matrix.row_step, matrix.dtype};
}

/* c[rows, columns] = scale a[rows, depth] b[depth, columns] + bias[1, columns]
 *
 * The matrices are all float64, or any mixture of the other reals, which is summed in float32. The
 * rows of c are dense. The bias's row step is 0, and its data NULL if there is none. */
struct product {
    int64_t rows, columns, depth;
    double scale;
    struct matrix a, b, bias, c;
};

/* With few rows, the time goes on reading b, so b is read once, where it lies and in that order. */
enum product_method {
    PRODUCT_BY_PANELS,  /* copies b piece by piece into the order that suits the registers */
    PRODUCT_BY_ROWS,    /* for few rows, if those of b are dense */
    PRODUCT_BY_COLUMNS, /* for few rows, if the columns of b are dense */
};

enum {
    PRODUCT_FEW_ROWS = 16,
    /* A product that is cut at multiples of these, and keeps its method, gives the same bits. */
    PRODUCT_ROW_UNIT = 6,
    PRODUCT_COLUMN_UNIT = 64,
    PRODUCT_SCRATCH_BYTES = 2 << 20
};

static inline enum product_method product_method(const struct product *product)
{
    if (product->rows > PRODUCT_FEW_ROWS || product->depth == 0)
        return PRODUCT_BY_PANELS;
    if (product->b.row_step == 1)
        return PRODUCT_BY_COLUMNS;
    return product->b.column_step == 1 ? PRODUCT_BY_ROWS : PRODUCT_BY_PANELS;
}

/* This thread's working memory for products, which lasts as long as the thread. NULL, with no error
 * set, if there is none to be had. */
void *product_scratch(void);

typedef void product_loop(const struct product *product, enum product_method method, void *scratch);

struct product_loops {
    product_loop *in_float32, *in_float64;
};

extern const struct product_loops ISA_TABLES(product_loops);

static inline void product_run(const struct product *product, enum product_method method,
                               void *scratch)
{
    const struct product_loops *loops = ISA_BEST(product_loops);
    (product->c.dtype == ACCEL_FLOAT64 ? loops->in_float64 : loops->in_float32)(product, method,
                                                                                scratch);
}

#endif
