/* Facts about dtypes. */
#ifndef ACCEL_TENSOR_DTYPE_H
#define ACCEL_TENSOR_DTYPE_H

#include <accel/tensor.h>

struct dtype_facts {
    const char *name;
    size_t size;
};

/* By dtype; entry 0 stands for every value that is none. */
extern const struct dtype_facts dtype_table[ACCEL_VARIANT + 1];

static inline const struct dtype_facts *dtype_facts(accel_dtype dtype)
{
    return &dtype_table[(unsigned)dtype <= ACCEL_VARIANT ? dtype : 0];
}

static inline size_t dtype_size(accel_dtype dtype)
{
    return dtype_facts(dtype)->size;
}

#endif
